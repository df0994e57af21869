package proxy_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/scan/scantest"
)

func TestARefusalNamesTheNarrowestRuleThatLiftsIt(t *testing.T) {
	waived := scantest.GitHubToken()
	w := newWorld(t, mode(policy.Allowlist), deny(policy.Rule{Name: "no", Host: "denied.test"}), func(p *policy.Egress) {
		p.Secrets.Waivers = []string{policy.Fingerprint("github-token", []byte(waived))}
	})
	client := w.client(way{})
	for _, tt := range []struct {
		method, url, body string
		rule              rules.Rule
		want              string
	}{
		{"GET", "https://Docs.test./a?b", "", rules.NotAllowed, "docs.test --method GET,HEAD"},
		{"PUT", "https://up.test/a/b;$(c)?d", "data", rules.NotAllowed, "up.test --method PUT --path /a/b;$(c)"},
		{"GET", "http://up.test/a", "data", rules.NotAllowed, "up.test --method GET,POST --path /a"},
		{"GET", "http://" + privateAddr, "", rules.BareIP, privateAddr + " --method GET,HEAD --private"},
		{"POST", "https://up.test/a/%2e%2e/b", "data", rules.NotAllowed, ""},
		{"POST", "https://up.test/*", "data", rules.NotAllowed, ""},
		{"POST", "https://up.test/" + waived, "data", rules.NotAllowed, ""},
		{"GET", "https://a.denied.test/", "", rules.DenyRule, ""},
		{"GET", "https://paste.test/", "", rules.Blocklist, ""},
		{"POST", "https://api.githubcopilot.com/mcp/", "{}", rules.ForgeMCP, ""},
	} {
		w.apply(allow())
		got := w.do(client, w.request(tt.method, tt.url, tt.body))
		r := w.refused(got, tt.rule, waived)
		args := r.AllowCommand("it's")
		if r.Host == "" || r.Port == 0 || strings.TrimPrefix(strings.Join(args, " "), "allow it's ") != tt.want || strings.Contains(got.body, "cage allow") != (args != nil) {
			t.Errorf("%s %s: %q from %+v, and %s", tt.method, tt.url, args, r, got.body)
		}
		if args != nil {
			w.contains(got.body, "cage "+plain.Command(args...))
			w.apply(allow(policy.Rule{Name: "a", Host: r.Host, Methods: r.Needs.Methods, PathPrefix: r.Needs.PathPrefix, Private: r.Needs.Private}))
			w.allowed(w.do(client, w.request(tt.method, tt.url, tt.body)), rules.AllowRule)
		}
	}
	for address, want := range map[string]string{"db.test:5432": "allow b db.test:5432 --tcp", "github.com:22": "", "api.githubcopilot.com:443": ""} {
		conn := w.open(way{}, address)
		must.Get(conn.Write([]byte{0}))(t)
		must.Get(io.ReadAll(conn))(t)
		if records := w.trace().records; len(records) != 1 || strings.Join(records[0].AllowCommand("b"), " ") != want {
			t.Errorf("%s: %+v", address, records)
		}
	}
}

func TestARecordHasEveryFinding(t *testing.T) {
	w := newWorld(t, withModel)
	client := w.client(way{})
	var keys, prints []string
	var want []audit.Finding
	for range 12 {
		key := scantest.GitHubToken()
		id := policy.Fingerprint("github-token", []byte(key))
		keys, prints, want = append(keys, key, key), append(prints, id), append(want, audit.Finding{Fingerprint: id, Rule: "github-token", Where: "the body"})
	}
	body := `{"text":"` + strings.Join(keys, " ") + `"}`
	got := w.do(client, w.post("https://echo.test/", body))
	if diff := cmp.Diff(want, w.refused(got, rules.SecretFound, keys...).Findings); diff != "" {
		t.Error(diff)
	}
	w.contains(got.body, `cage allow-secret 'it'"'"'s' `+strings.Join(prints, " "))
	w.do(client, w.post(messages, body))
	if r := w.trace().records[0]; r.Verdict != audit.Masked || r.Host != "model.test" || r.Port != 443 || !cmp.Equal(want, r.Findings) {
		t.Errorf("a masked call: %+v", r)
	}
	r := w.refused(w.do(client, w.get("http://"+keys[0]+".test/", "X-Note", keys[2])), rules.SecretFound, keys...)
	if r.Host != "" || r.Port != 0 || len(r.Findings) < 2 || r.Findings[0].Where != "the URL" || r.Findings[len(r.Findings)-1].Where != "a header" {
		t.Errorf("a secret in the host and another in a header: %+v", r)
	}
}

func TestASuspendedDenialEndsAStreamWhenItStarts(t *testing.T) {
	eachWay(t, func(w *world, client *http.Client) {
		rest, _ := w.stream(client, w.get("https://api.echo.test/"), "", nil)
		w.skew.Store(int64(2 * time.Hour))
		w.ended(rest, rules.DenyRule)
	}, deny(policy.Rule{Name: "no", Host: "echo.test", StartsAt: time.Now().Add(time.Hour)}))
}
