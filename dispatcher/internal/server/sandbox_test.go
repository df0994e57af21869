package server_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/audit/audittest"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/push"
	"cage.dev/cage/dispatcher/internal/server"
	"cage.dev/cage/e2e/world/forge"
)

const (
	branch = "fix"
	ownRef = "refs/heads/" + branch
)

// sandbox is a dispatcher between an agent and its own repository on the simulated git host.
type sandbox struct {
	t testing.TB
	// name is the repository's name on the git host.
	name   string
	policy policy.Dispatcher
	config server.Config
	server atomic.Pointer[server.Server]
	// egress is the agent's proxy. It hands all requests to git hosts to dispatch.
	egress   string
	dispatch http.HandlerFunc
	// allowlist makes it withhold the header that allows anonymous reads.
	allowlist atomic.Bool

	mu    sync.Mutex
	audit bytes.Buffer
	// arrived is all that reached the git host. hook, if set, sees it first and reports whether it has answered.
	arrived []*http.Request
	hook    func(http.ResponseWriter, *http.Request) bool
}

// prepare makes a sandbox on a new repository, without starting its dispatcher.
func prepare(t testing.TB, spec forge.NewRepo) *sandbox {
	s := &sandbox{t: t, name: spec.Name + "/app-" + strings.ToLower(rand.Text()[:8])}
	spec.Name = s.name
	must(world.forge.AddRepo(spec))
	address, token := "github.com/"+s.name, world.forge.Token
	if strings.HasPrefix(s.name, forge.PlainHost) {
		address, token = s.name, world.forge.PlainToken
	}
	s.policy = policy.Dispatcher{
		Header: policy.Header{Version: policy.Version, Sandbox: "test"},
		Repo:   must(repo.Parse("https://" + address)), Branch: branch, Token: token,
		Push: true, ForcePush: policy.ForceOwn, ProtectedPaths: policy.ProtectedGlobs(policy.DefaultProtectedPaths()...),
		Uplink: policy.Uplink{ExtraCAs: world.caPEM, Proxy: tunnel(t, s.serveUpstream)},
	}
	s.config = server.Config{StateDir: t.TempDir(), Limits: push.DefaultLimits(), Audit: audittest.To(s), Gate: realGate(t)}
	s.dispatch = func(w http.ResponseWriter, r *http.Request) { s.server.Load().ServeForge(w, r) }
	s.egress = tunnel(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Host == forge.ObjectsHost && !s.allowlist.Load() {
			s.serveUpstream(w, r)
			return
		}
		if !s.allowlist.Load() {
			r.Header.Set(policy.AnonymousReadsHeader, "1")
		}
		s.dispatch(w, r)
	})
	t.Cleanup(s.stop)
	return s
}

// start runs a dispatcher on a private GitHub repository, after the changes to its set-up.
func start(t testing.TB, changes ...func(*sandbox)) *sandbox {
	s := prepare(t, forge.NewRepo{Name: "acme"})
	for _, change := range changes {
		change(s)
	}
	return s.restart()
}

func (s *sandbox) restart() *sandbox {
	s.stop()
	s.server.Store(server.New(s.config))
	s.apply()
	return s
}

func (s *sandbox) stop() {
	if old := s.server.Swap(nil); old != nil {
		old.Close()
	}
}

func (s *sandbox) apply() { s.server.Load().Apply(must(json.Marshal(s.policy)), nil) }

func (s *sandbox) serveUpstream(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.arrived = append(s.arrived, r.Clone(r.Context()))
	hook := s.hook
	s.mu.Unlock()
	if hook == nil || !hook(w, r) {
		world.forge.Hosts()[r.Host].ServeHTTP(w, r)
	}
}

func (s *sandbox) intercept(hook func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// arrivals returns the requests that reached the git host and whose host and path hold part.
func (s *sandbox) arrivals(part string) []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.arrived), func(r *http.Request) bool { return !strings.Contains(r.Host+r.URL.Path, part) })
}

// Write takes the audit log.
func (s *sandbox) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.audit.Write(line)
}

func (s *sandbox) auditText() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.audit.String()
}

// logged counts the audit lines with that verdict and rule.
func (s *sandbox) logged(verdict audit.Verdict, rule string) (count int) {
	for line := range strings.Lines(s.auditText()) {
		if r, ok := audit.Parse([]byte(line)); ok && r.Verdict == verdict && r.Rule == rule && r.Component == audit.Dispatcher && r.Sandbox == "test" {
			count++
		}
	}
	return count
}

func (s *sandbox) upstream() forge.Repo { return must(world.forge.Repo(s.name)) }

// colleague commits files to a branch on the git host.
func (s *sandbox) colleague(to string, files map[string]string) string {
	return must(world.forge.Commit(forge.Commit{Repo: s.name, Branch: to, Files: files}))
}

func (s *sandbox) report() (state report.Dispatcher) {
	w := httptest.NewRecorder()
	s.server.Load().ServeReport(w, httptest.NewRequest(http.MethodGet, report.Path, nil))
	check(s.t, json.NewDecoder(w.Body).Decode(&state))
	return state
}

// await polls, as the operator does, until done holds.
func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	tick, giveUp := time.Tick(10*time.Millisecond), time.After(2*time.Minute)
	for !done() {
		select {
		case <-tick:
		case <-giveUp:
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// reply is an answer that the agent got.
type reply struct {
	status int
	header http.Header
	body   string
}

// send makes a request as an agent that uses no git. headers alternate names and values.
func (s *sandbox) send(method, url, body string, headers ...string) reply {
	s.t.Helper()
	request := must(http.NewRequestWithContext(s.t.Context(), method, url, strings.NewReader(body)))
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := s.agentTransport().RoundTrip(request)
	check(s.t, err)
	defer response.Body.Close()
	return reply{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}
