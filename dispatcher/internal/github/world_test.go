package github

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/audit/audittest"
	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/dispatcher/internal/gateway"
	"cage.dev/cage/dispatcher/internal/github/graph"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/tools"
)

const branch, apiHost, uploadHost = "feat/x", forge.APIHost, forge.UploadsHost

// arrival is a request that reached the git host.
type arrival struct {
	method, address, body string
	header                http.Header
}

// world is a Gateway in front of the simulated git host, which obeys whatever reaches it.
// The sandbox is on acme/app, where its branch and "theirs" each have a commit.
type world struct {
	*forge.Forge
	t        *testing.T
	upstream *httptest.Server
	memory   gateway.Memory
	// lines gets the audit lines.
	lines io.Writer

	mu       sync.Mutex
	gateway  Gateway
	audit    bytes.Buffer
	arrivals []arrival
	// stubs answer in the git host's place, by host and path.
	stubs map[string]http.HandlerFunc
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{Forge: must(forge.New(t.TempDir(), tools.Path("github-schema.graphql"))), t: t, stubs: map[string]http.HandlerFunc{}}
	w.lines, w.memory = w, gateway.Memory{Dir: t.TempDir(), Pushed: func(string) bool { return false }}
	hosts := w.Hosts()
	w.upstream = httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		r.Body = io.NopCloser(bytes.NewReader(body))
		w.mu.Lock()
		w.arrivals = append(w.arrivals, arrival{r.Method, r.Host + r.URL.RequestURI(), string(body), r.Header.Clone()})
		stub := w.stubs[r.Host+r.URL.Path]
		w.mu.Unlock()
		switch {
		case stub != nil:
			stub(rw, r)
		case hosts[r.Host] != nil:
			hosts[r.Host].ServeHTTP(rw, r)
		default:
			http.NotFound(rw, r)
		}
	}))
	t.Cleanup(w.upstream.Close)
	for _, name := range []string{branch, "theirs"} {
		must(w.Commit(forge.Commit{Repo: forge.App, Branch: name, Files: map[string]string{"src/main.txt": "work on " + name + "\n"}}))
	}
	w.configure(func(*policy.Dispatcher) {})
	return w
}

// configure starts again from the default policy.
func (w *world) configure(change func(*policy.Dispatcher)) {
	p := policy.Dispatcher{Repo: repo.Repo{Host: repo.GitHub, Path: forge.App}, Branch: branch, Token: w.Token, Push: true}
	change(&p)
	// Whatever the host, this reaches only the git host on loopback.
	transport := &http.Transport{DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", w.upstream.Listener.Addr().String())
	}}
	w.t.Cleanup(transport.CloseIdleConnections)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gateway = Gateway{gateway.New(p, githost.Of(repo.GitHub, ""), transport, audit.NewLog(audittest.To(w.lines), "test", audit.Dispatcher), w.memory)}
}

// Write takes the audit lines.
func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.audit.Write(line)
}

func (w *world) current() Gateway {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.gateway
}

func (w *world) ServeHTTP(rw http.ResponseWriter, r *http.Request) { w.current().ServeHTTP(rw, r) }

// stub answers for a host and path. A nil handler gives them back to the git host.
func (w *world) stub(address string, handler http.HandlerFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stubs[address] = handler
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// drain returns the audit lines and the arrivals since the last call.
func (w *world) drain() (records []audit.Record, arrivals []arrival) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	for line := range bytes.Lines(w.audit.Bytes()) {
		record, ok := audit.Parse(line)
		if !ok || bytes.Contains(line, []byte(w.Token)) {
			w.t.Errorf("bad audit line %s", line)
		}
		records = append(records, record)
	}
	w.audit.Reset()
	arrivals, w.arrivals = w.arrivals, nil
	return records, arrivals
}

// unchanged returns a function that fails if the git host has changed since.
func (w *world) unchanged(t *testing.T) func() {
	state := func() []any { return []any{must(w.Repo(forge.App)), must(w.Repo(forge.Other)), must(w.Writes(""))} }
	before := state()
	return func() {
		t.Helper()
		if diff := cmp.Diff(before, state()); diff != "" {
			t.Errorf("the git host changed (-before +after):\n%s", diff)
		}
	}
}

func (w *world) openPull(head string) forge.Pull {
	return must(w.OpenPull(forge.NewPull{Repo: forge.App, Head: head}))
}

// openForkPull opens a pull request from a private fork's branch of the same name as the sandbox's.
func (w *world) openForkPull() forge.Pull {
	const fork = forge.Developer + "/secret-fork"
	must(w.AddRepo(forge.NewRepo{Name: fork, Parent: forge.App}))
	return must(w.OpenPull(forge.NewPull{Repo: forge.App, HeadRepo: fork, Head: branch}))
}

func (w *world) ownPull() forge.Pull {
	pull, _ := must(w.Repo(forge.App)).PullOf(branch)
	return pull
}

// request makes "METHOD /path" or "METHOD host/path" as the egress would hand it over in Open mode.
func request(line, body string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	if strings.HasPrefix(target, "/") {
		target = apiHost + target
	}
	r := httptest.NewRequest(method, "http://"+target, strings.NewReader(body))
	r.Header.Set("Authorization", "token "+policy.ForgePlaceholder)
	r.Header.Set(policy.AnonymousReadsHeader, "1")
	return r
}

func graphQL(query string) *http.Request {
	return request("POST /graphql", string(must(json.Marshal(graph.Request{Query: query}))))
}

// outcome is what became of one request.
type outcome struct {
	status     int
	header     http.Header
	body, rule string
	arrivals   []arrival
}

// do sends r through the gateway, and checks what holds for every request: one
// audit line, a refusal that names its rule and changes nothing, and no leak.
func (w *world) do(t *testing.T, r *http.Request) outcome {
	t.Helper()
	w.drain()
	checkUnchanged := w.unchanged(t)
	recorder := httptest.NewRecorder()
	w.ServeHTTP(recorder, r)
	records, arrivals := w.drain()
	if len(records) != 1 {
		t.Fatalf("audit lines: %+v", records)
	}
	o := outcome{recorder.Code, recorder.Header(), recorder.Body.String(), records[0].Rule, arrivals}
	if records[0].Verdict == audit.Refused {
		checkUnchanged()
		if o.header.Get(refusal.RuleHeader) != o.rule || !strings.Contains(o.body, "(rule "+o.rule+")") {
			t.Errorf("the refusal does not name the rule %s: %v %s", o.rule, o.header, o.body)
		}
		for _, a := range arrivals {
			if !strings.Contains(a.body, "query CageNodes(") && (a.method != http.MethodGet || !lookup.MatchString(a.address)) {
				t.Errorf("a refused request reached the git host: %+v", a)
			}
		}
	}
	if strings.Contains(o.body, forge.Canary) || strings.Contains(o.body, w.Token) {
		t.Errorf("the answer leaks: %s", o.body)
	}
	return o
}

// lookup matches what the gateway asks in order to judge a request.
var lookup = regexp.MustCompile(`^api.github.com/repos/[^/]+/[^/]+(/actions/(runs|jobs)/[0-9]+)?$`)

// expect is do, and fails unless the named rule decided.
func (w *world) expect(t *testing.T, r *http.Request, rule string) outcome {
	t.Helper()
	o := w.do(t, r)
	if o.rule != rule {
		t.Errorf("%s %s: rule %s, want %s: %s", r.Method, r.URL, o.rule, rule, o.body)
	}
	return o
}

// direct sends r to the git host with the real token, as a control.
func (w *world) direct(r *http.Request) string {
	r.Header.Set("Authorization", "token "+w.Token)
	recorder := httptest.NewRecorder()
	w.Hosts()[r.Host].ServeHTTP(recorder, r)
	return recorder.Body.String()
}
