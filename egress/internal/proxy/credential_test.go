package proxy_test

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/scan/scantest"
)

const (
	placeholder = "cage-placeholder-npm"
	messages    = "https://model.test/v1/messages"
)

func withToken(value string) func(*policy.Egress) {
	return func(p *policy.Egress) {
		p.Credentials = []policy.Credential{{
			Name: "npm", Placeholder: placeholder, Value: value, Header: "authorization", Hosts: []string{"registry.test"},
			Routes: []policy.Route{{Methods: []string{"GET", "HEAD"}}}, ExpiresAt: time.Now().Add(time.Hour),
		}}
	}
}

func withModel(p *policy.Egress) {
	p.ModelAPIs = []policy.ModelAPI{{Provider: policy.Anthropic, Host: "model.test"}}
	p.Credentials = []policy.Credential{{
		Name: "anthropic", Placeholder: "cage-placeholder-anthropic", Value: scantest.AnthropicKey(), Header: "X-Api-Key",
		Hosts: []string{"model.test"}, Routes: []policy.Route{{PathPrefix: "/v1/messages"}},
	}}
}

func TestThePlaceholderIsSwappedOnlyInScope(t *testing.T) {
	value, bearer := rand.Text(), []string{"Authorization", "Bearer " + placeholder}
	eachWay(t, func(w *world, client *http.Client) {
		a := w.allowed(w.do(client, w.get("https://registry.test/"+placeholder, append(bearer, "X-Note", placeholder, "Cookie", "session=1")...)), rules.OpenMode)
		if a.Header.Get("Authorization") != "Bearer "+value || strings.Count(fmt.Sprint(a), value) != 1 || a.Header.Get("Cookie") != "" {
			w.Errorf("arrived as %+v", a)
		}
		for _, r := range []*http.Request{w.get("https://echo.test/", bearer...), w.get("https://registry.test/")} {
			if a := w.allowed(w.do(client, r), rules.OpenMode); strings.Contains(fmt.Sprint(a), value) {
				w.Errorf("%s got the value", r.URL)
			}
		}
		w.refused(w.do(client, w.get("http://registry.test/", bearer...)), rules.CredentialScope, value)
		w.refused(w.do(client, w.post("https://registry.test/", "package", bearer...)), rules.CredentialScope, value)
		w.refused(w.do(client, w.post("https://registry.test/", "package", "Authorization", "Bearer someone-else")), rules.ForeignKey, "someone-else")
		w.refused(w.do(client, w.post("https://echo.test/", base64.StdEncoding.EncodeToString([]byte("a"+value)))), rules.SecretFound, value)
	}, withToken(value))
}

func TestACredentialChangesLive(t *testing.T) {
	w, next := newWorld(t, withToken(rand.Text())), rand.Text()
	client := w.client(way{})
	ask := func() *http.Request { return w.get("https://registry.test/", "Authorization", placeholder) }
	rest, _ := w.stream(client, ask(), "", nil)
	w.apply(withToken(next))
	w.ended(rest, rules.CredentialExpired)
	w.handle(nil)
	sent := func() string { return w.allowed(w.do(client, ask()), rules.OpenMode).Header.Get("Authorization") }
	if sent() != next {
		t.Error("the old value went out")
	}
	w.skew.Store(int64(2 * time.Hour))
	w.refused(w.do(client, ask()), rules.CredentialExpired, next)
	if w.apply(func(p *policy.Egress) { p.Credentials = nil }); sent() != placeholder {
		t.Error("a removed value went out")
	}
}

func TestAnEchoedValueIsMasked(t *testing.T) {
	value := rand.Text()
	eachWay(t, func(w *world, client *http.Client) {
		w.handle(func(rw http.ResponseWriter, r *http.Request) {
			key, coding := r.Header.Get("Authorization"), r.URL.RawQuery
			rw.Header().Set("X-Echo", key)
			rw.Header().Set("Trailer", "X-Late")
			if coding != "" {
				rw.Header().Set("Content-Encoding", coding)
			}
			for _, b := range []byte(compress(coding, "you sent "+key+".")) {
				_, _ = rw.Write([]byte{b})
				rw.(http.Flusher).Flush()
			}
			rw.Header().Set("X-Late", key)
		})
		blank := strings.Repeat("*", len(value))
		for _, coding := range []string{"", "gzip", "deflate", "br", "zstd"} {
			got := w.do(client, w.get("https://registry.test/?"+coding, "Authorization", placeholder))
			if got.body != "you sent "+blank+"." || got.Header.Get("X-Echo") != blank || strings.Contains(fmt.Sprint(got.Trailer), value) || got.Header.Get("Content-Encoding") != "" {
				w.Errorf("%q: body %q, header %v, trailer %v", coding, got.body, got.Header, got.Trailer)
			}
		}
		if got := w.do(client, w.get("https://registry.test/?unknown", "Authorization", placeholder)); got.StatusCode != http.StatusBadGateway || strings.Contains(fmt.Sprint(got.Header, got.body), value) {
			w.Errorf("an unknown coding: status %d, %q", got.StatusCode, got.body)
		}
	}, withToken(value))
}

func TestAModelCallIsMaskedAndGoesOn(t *testing.T) {
	w, key := newWorld(t, withModel, mode(policy.Allowlist)), scantest.GitHubToken()
	client := w.client(way{h2: true})
	call := func(body, coding string) result {
		return w.do(client, w.post(messages, compress(coding, body), "X-Api-Key", "cage-placeholder-anthropic", "Content-Encoding", coding))
	}
	signature := base64.StdEncoding.EncodeToString([]byte(strings.Repeat(rand.Text(), 200)))
	chat := `{"messages": [{"role":"assistant","content":[{"type":"thinking","signature":"` + signature + `"},{"type":"text","text":"redis://localhost:6379\n%s"}]}]}`
	if clean := fmt.Sprintf(chat, ""); w.allowed(call(clean, "gzip"), rules.ModelAPI).Body != compress("gzip", clean) {
		t.Error("a clean call changed")
	}
	want := fmt.Sprintf(chat, "[cage masked github-token "+policy.Fingerprint("github-token", []byte(key))+"]")
	for _, coding := range []string{"identity", "gzip", "zstd"} {
		a := w.allowed(call(fmt.Sprintf(chat, key), coding), rules.SecretMasked)
		if a.Body != want || a.Header.Get("Content-Encoding") != "" || a.Header.Get("X-Api-Key") != w.policy.Credentials[0].Value {
			t.Errorf("%s: arrived with header %v, ending in %q", coding, a.Header, a.Body[len(a.Body)-80:])
		}
	}
	w.refused(call("not JSON "+key, "identity"), rules.SecretFound, key)
	npm := "npm_" + (rand.Text() + strings.ToLower(rand.Text()))[8:44]
	w.refused(call(`C:\`+npm, ""), rules.SecretFound, npm) // Only in JSON would its first letter be part of an escape.
	w.refused(w.do(client, w.post(messages+"?q="+key, "{}")), rules.SecretFound, key)
	w.stream(client, w.post(messages, "{}", "X-Api-Key", "cage-placeholder-anthropic"), "", nil)
}

func TestAResentCallIsMaskedWhereverItChangedAndOnceAWaiverEnds(t *testing.T) {
	const none = 8
	w, key := newWorld(t, withModel), scantest.GitHubToken()
	client, plain := w.client(way{}), `{"role":"user","content":"`+strings.Repeat("some words ", 500)+`"}`
	call := func(withKey int, rule rules.Rule) {
		t.Helper()
		chat := slices.Insert(slices.Repeat([]string{plain}, none), withKey, `"`+key+`"`)
		body := `{"messages":[` + strings.Join(chat[:none], ",") + "]}"
		if got := w.allowed(w.do(client, w.post(messages, body, "X-Api-Key", "cage-placeholder-anthropic")), rule); strings.Contains(got.Body, key) && rule == rules.SecretMasked {
			t.Errorf("the key in message %d arrived", withKey)
		}
	}
	for withKey := range none {
		call(none, rules.ModelAPI)
		call(withKey, rules.SecretMasked)
		call(withKey, rules.SecretMasked)
	}
	w.apply(func(p *policy.Egress) { p.Secrets.Waivers = []string{policy.Fingerprint("github-token", []byte(key))} })
	call(1, rules.ModelAPI)
	w.apply(func(p *policy.Egress) { p.Secrets.Waivers = nil })
	call(1, rules.SecretMasked)
}

func TestModelAPIRefusals(t *testing.T) {
	w := newWorld(t, withModel)
	client := w.client(way{})
	fetch := func() result {
		return w.do(client, w.post(messages, compress("gzip", `{"tools":[{"type":"web_fetch_20250910"}]}`), "Content-Encoding", "gzip"))
	}
	w.allowed(fetch(), rules.ModelAPI)
	w.apply(mode(policy.RestrictWrites))
	got := fetch()
	w.refused(got, rules.ProviderFetch)
	var body struct {
		Error struct{ Type, Message string }
	}
	must.Do(t, json.Unmarshal([]byte(got.body), &body))
	w.contains(body.Error.Type+body.Error.Message, "permission_error", "fetch a URL")
	w.refused(w.do(client, w.post(messages, "{'tools':[]}")), rules.BadRequest)
	w.refused(w.do(client, w.post(messages, "{}", "Authorization", "Bearer theirs")), rules.ForeignKey)

	socket := w.do(client, w.get(messages, "Connection", "Upgrade", "Upgrade", "websocket"))
	w.refused(socket, rules.Upgrade)
	settings := w.do(client, w.get("https://model.test/api/claude_code/settings", "X-Api-Key", "cage-placeholder-anthropic"))
	w.refused(settings, rules.CredentialScope)
	if socket.StatusCode != http.StatusUpgradeRequired || settings.StatusCode != http.StatusNotFound {
		t.Errorf("statuses %d and %d", socket.StatusCode, settings.StatusCode)
	}
}
