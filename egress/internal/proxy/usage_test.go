package proxy_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/spend"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/sites"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/scan/scantest"
)

const (
	opus    = "claude-opus-5"
	gateway = "https://" + sites.GatewayHost + "/llm"
	bedrock = "https://" + sites.BedrockHost + "/model/us.anthropic." + opus + "-v1:0/"
	hello   = `{"model":"` + opus + `","max_tokens":1000,"stream":true,"messages":[]}`
)

var otherKey = []string{"Authorization", "Bearer cage-placeholder-other"}

// newProviders has the simulated providers behind it, with a key for the gateway and one for Bedrock that signs.
func newProviders(t *testing.T, budget spend.Budget) (*world, http.HandlerFunc) {
	models := sites.NewModels(new(record.Log))
	w := newWorld(t, func(p *policy.Egress) {
		key := policy.Credential{Name: "other", Placeholder: "cage-placeholder-other", Value: models.Keys.Other, Header: "Authorization", ForModel: true}
		signer := key
		key.Hosts, signer.Name, signer.Hosts, signer.AWS = []string{sites.GatewayHost}, "aws", []string{sites.BedrockHost}, &policy.AWSKey{ID: sites.AWSKeyID, Region: sites.AWSRegion}
		p.Credentials, p.Budget = []policy.Credential{key, signer}, budget
		p.ModelAPIs = []policy.ModelAPI{{Provider: policy.OpenAI, Host: sites.GatewayHost, PathPrefix: "/llm"}, {Provider: policy.OpenAI, Host: sites.BedrockHost}}
	})
	hosts := models.Hosts()
	provider := func(rw http.ResponseWriter, r *http.Request) { hosts[r.Host].ServeHTTP(rw, r) }
	w.handle(provider)
	return w, provider
}

func (w *world) call(url, body string) result {
	w.Helper()
	return w.do(w.client(way{}), w.post(url, body, otherKey...))
}

func (w *world) used() (sum spend.Use) {
	for _, u := range w.server.Usage().Total {
		sum = sum.Plus(u)
	}
	return sum
}

func TestTheMeterEqualsWhatTheProviderSaid(t *testing.T) {
	w, _ := newProviders(t, spend.Budget{})
	secret := scantest.AnthropicKey()
	var want spend.Use
	for _, call := range [][2]string{
		{gateway + "/v1/messages", `"stream":true`}, {gateway + "/v1/messages", `"stream":false`},
		{gateway + "/v1/responses", `"stream":true`}, {gateway + "/v1/responses", `"stream":false`},
		{gateway + "/v1/chat/completions", `"stream":true,"stream_options":{"include_usage":true}`}, {gateway + "/v1/chat/completions", `"stream":false`},
		{gateway + "/v1beta/models/m:streamGenerateContent?alt=sse", `"contents":[]`}, {gateway + "/v1beta/models/m:generateContent", `"contents":[]`},
		{bedrock + "invoke-with-response-stream", `"messages":[]`}, {bedrock + "invoke", `"messages":[]`},
	} {
		got := w.call(call[0], fmt.Sprintf(`{"model":%q,"system":%q,%s}`, opus, secret, call[1]))
		if tr := w.trace(); got.StatusCode != http.StatusOK || len(tr.arrivals) != 1 || !strings.Contains(tr.arrivals[0].Body, "[cage masked") {
			t.Fatalf("%v: status %d, %s, arrived as %+v", call, got.StatusCode, got.body, tr.arrivals)
		}
		if want = want.Plus(sites.Used); w.used() != want {
			t.Fatalf("after %v the meter has %+v, want %+v", call, w.used(), want)
		}
	}
	w.allowed(w.call(gateway+"/v1/messages/count_tokens", hello), rules.ModelAPI)
	if w.call(gateway+"/v1/messages", "[]").StatusCode != http.StatusBadRequest || w.used() != want {
		t.Errorf("counting tokens, or a call that was turned down, has cost %+v", w.used())
	}
}

func TestAReplyThatDoesNotSayWhatItUsedIsEstimated(t *testing.T) {
	w, provider := newProviders(t, spend.Budget{})
	long := strings.Replace(hello, "[]", `[{"content":"`+strings.Repeat("a ", 1500)+`"}]`, 1)
	for _, url := range []string{gateway + "/v1/messages", gateway + "/v1/responses", gateway + "/v1beta/models/m:streamGenerateContent", bedrock + "invoke-with-response-stream"} {
		for name, spoil := range map[string]func([]byte) []byte{
			"cut":       func(reply []byte) []byte { return reply[:len(reply)/2] },
			"malformed": func(reply []byte) []byte { return bytes.ReplaceAll(reply, []byte(`":`), []byte(`";`)) },
			"empty":     func([]byte) []byte { return nil },
		} {
			w.handle(func(rw http.ResponseWriter, r *http.Request) {
				whole := httptest.NewRecorder()
				provider(whole, r)
				rw.Header().Set("Content-Type", whole.Header().Get("Content-Type"))
				must.Get(rw.Write(spoil(whole.Body.Bytes())))(t)
			})
			before := w.used()
			w.call(url, long)
			w.await("the call to be counted", func() bool { return w.used().Calls > before.Calls })
			if got := w.used(); got.Estimated != before.Estimated+1 || got.Prompt()-before.Prompt() < sites.Used.Prompt() || got.Output-before.Output < sites.Used.Output {
				t.Errorf("%s, %s: the totals went from %+v to %+v", url, name, before, got)
			}
		}
	}
}

func TestOnlyOneCallPassesTheBudget(t *testing.T) {
	w, _ := newProviders(t, spend.Budget{Total: "1k tokens"})
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() { w.call(gateway+"/v1/messages", hello) })
	}
	calls.Wait()
	if arrived := len(w.trace().arrivals); arrived != 1 || w.used() != sites.Used || w.server.ModelTrouble().State != report.AgentOverBudget {
		t.Errorf("%d calls arrived, and used %+v", arrived, w.used())
	}
	w.refused(w.call(gateway+"/v1/messages", hello), rules.Budget)
	w.apply(func(p *policy.Egress) { p.Budget.Total = "$1" })
	w.allowed(w.call(gateway+"/v1/messages", hello), rules.ModelAPI)

	unpriced := strings.Replace(hello, opus, "brand-new", 1)
	w.refused(w.call(gateway+"/v1/messages", unpriced), rules.Budget)
	w.apply(func(p *policy.Egress) { p.Prices = spend.Prices{{Model: "brand-new", Input: "1", Output: "1"}} })
	w.allowed(w.call(gateway+"/v1/messages", unpriced), rules.ModelAPI)
}

func TestNoCallGoesRoundTheMeter(t *testing.T) {
	w, _ := newProviders(t, spend.Budget{Total: "$1"})
	w.apply(allow(policy.Rule{Name: "all", Host: sites.GatewayHost}))
	for path, body := range map[string]string{
		"/v1/messages/batches": hello, "/v1/embeddings": hello, "/v1/responses": `{"model":"` + opus + `","background":true}`,
		"/v1/messages/": hello, "/v1/%6dessages": hello,
	} {
		w.refused(w.call(gateway+path, body), rules.Unmetered)
	}
	w.allowed(w.call(gateway+"/v1/messages", hello), rules.AllowRule)
}

func TestARenewalCutsNoStream(t *testing.T) {
	login := func(id string) func(*policy.Egress) {
		return func(p *policy.Egress) { withModel(p); p.Credentials[0].Login = id }
	}
	w := newWorld(t, login("first"))
	ask := func() *http.Request { return w.post(messages, hello, "X-Api-Key", "cage-placeholder-anthropic") }
	end := rand.Text()
	rest, resume := w.stream(w.client(way{}), ask(), "", func(rw http.ResponseWriter) { fmt.Fprint(rw, end) })
	w.apply(login("first"))
	resume()
	w.contains(string(must.Get(io.ReadAll(rest))(t)), end)

	rest, _ = w.stream(w.client(way{}), ask(), "", nil)
	w.apply(login("second"))
	w.ended(rest, rules.CredentialExpired)
}

func TestALoginFromInsideIsRefused(t *testing.T) {
	w := newWorld(t, allow(policy.Rule{Name: "login", Host: "auth.openai.com"}))
	for _, url := range []string{"https://auth.openai.com/oauth/token", "https://platform.claude.com/v1/oauth/token", "https://claude.ai/v1/x/../oauth/token"} {
		w.refused(w.do(w.client(way{}), w.post(url, "grant_type=authorization_code")), rules.Login)
	}
	w.allowed(w.do(w.client(way{}), w.get("https://platform.claude.com/docs")), rules.OpenMode)
}

func TestAServerIsHeldToItsNamedTools(t *testing.T) {
	w := newWorld(t, func(p *policy.Egress) {
		p.ToolLimits = []policy.ToolLimit{{Host: "mcp.test", PathPrefix: "/mcp", Tools: []string{"search"}}}
	})
	send := func(body string) result { return w.do(w.client(way{}), w.post("https://mcp.test/mcp", body)) }
	const erase = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"erase"}}`
	for _, body := range []string{erase, "[" + erase + "]", `{"method":"resources/read"}`, `{"method":"tools/call","params":{"name":["search"]}}`, "name=erase"} {
		w.refused(send(body), rules.MCPTool)
	}
	for _, body := range []string{
		`{"method":"tools/list"}` + erase,
		`{"method":"tools/call","params":{"name":"erase","name":"search"}}`,
		`{"method":"tools/call","params":{"name":"search","Name":"erase"}}`,
	} {
		if a := w.allowed(send(body), rules.OpenMode); strings.Contains(a.Body, "erase") || !strings.Contains(a.Body, "tools/") {
			t.Errorf("%s arrived as %s", body, a.Body)
		}
	}
}

func TestThinkingIsNeverSentEdited(t *testing.T) {
	w, secret := newWorld(t, withModel), scantest.AnthropicKey()
	thought := func(text string) string { return `{"type":"thinking","thinking":"` + text + `","signature":"c2ln"}` }
	sent := func(turns ...string) string {
		w.do(w.client(way{}), w.post(messages, `{"messages":[{"content":[`+strings.Join(turns, `]},{"content":[`)+`]}]}`))
		return w.trace().arrivals[0].Body
	}
	const said = `{"type":"text","text":"done"}`
	kept := thought("I saw [cage masked x]")
	got := sent(kept, thought(secret)+","+said, thought("later"))
	if w.contains(got, kept, said); strings.Count(got, "signature") != 1 || strings.Contains(got, secret) || strings.Contains(got, "[]") {
		t.Errorf("it arrived as %s", got)
	}
	w.contains(sent(kept, `{"type":"text","text":"`+secret+`"}`, thought("later")), kept, thought("later"))
}

func TestCodexsSearchPassesOnlyInOpenMode(t *testing.T) {
	w, _ := newProviders(t, spend.Budget{})
	w.handle(nil)
	w.allowed(w.call(gateway+policy.OpenAISearch, "{}"), rules.ModelAPI)
	w.apply(mode(policy.Allowlist))
	w.apply(allow(policy.Rule{Name: "all", Host: sites.GatewayHost}))
	w.refused(w.call(gateway+policy.OpenAISearch, "{}"), rules.ProviderFetch)
}
