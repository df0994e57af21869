// Package server is the dispatcher: it holds the policy in force, routes the
// agent's requests to git hosts, and reports to the egress.
package server

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/answer"
	"cage.dev/cage/dispatcher/internal/mirror"
	"cage.dev/cage/dispatcher/internal/push"
	"cage.dev/cage/dispatcher/internal/rules"
)

// maxPolicyError bounds the reason why a policy was rejected.
const maxPolicyError = 512

// Config is all that the policy does not say.
type Config struct {
	// StateDir outlives the pod.
	StateDir string
	Limits   mirror.Limits
	Audit    audit.Keeper
	Gate     push.Gate
}

// Server is safe for concurrent use, once Apply has been called.
type Server struct {
	config Config
	life   context.Context
	end    context.CancelFunc
	store  *push.Store
	// log is made by the first Apply, which knows the sandbox's name.
	log     *audit.Log
	current atomic.Pointer[generation]
}

// New returns a Server whose background work lasts until Close.
func New(config Config) *Server {
	life, end := context.WithCancel(context.Background())
	return &Server{config: config, life: life, end: end, store: push.NewStore(life, config.StateDir)}
}

// Close ends the background work, and returns when nothing writes to the state folder.
func (s *Server) Close() {
	s.end()
	s.store.Wait()
}

// Apply puts a policy document in force. If it cannot be read (readErr) or
// understood, everything is refused until the next. Calls must not overlap.
func (s *Server) Apply(document []byte, readErr error) {
	if s.log == nil {
		var header policy.Header
		_ = json.Unmarshal(document, &header) // Even a rejected policy's refusals are logged, under its name if it has one.
		s.log = audit.NewLog(s.config.Audit, header.Sandbox, audit.Dispatcher)
	}
	next, err := &generation{digest: policy.Digest(document)}, readErr
	if err == nil {
		err = s.start(next, document)
	}
	if err != nil {
		next.rejected = plain.Clip(err.Error(), maxPolicyError)
		slog.Error("refusing everything", "error", next.rejected)
	}
	if last := s.current.Swap(next); last != nil && last.rejected == "" {
		last.stop()
	}
}

// ServeForge answers a request that the agent sent to a git host.
func (s *Server) ServeForge(w http.ResponseWriter, r *http.Request) {
	g := s.current.Load()
	call := answer.Call{W: w, R: r, Action: r.Method, Log: s.log}
	if g.rejected != "" {
		call.Refuse(http.StatusForbidden, &refusal.Error{Rule: rules.BadPolicy, What: r.Method + " " + call.Target(),
			Why: "the sandbox's policy cannot be read", Hint: "tell the user: the sandbox's status gives the cause"})
		return
	}
	if i := slices.IndexFunc(g.apis, func(a api) bool { return a.Serves(r) }); i >= 0 {
		g.apis[i].ServeHTTP(w, r)
		return
	}
	request := rules.Request{Method: r.Method, Host: r.Host, Path: r.URL.EscapedPath(), Query: r.URL.RawQuery}
	route, refused := rules.DecideRoute(g.policy, request, r.Header.Get(policy.AnonymousReadsHeader) == "1")
	switch route.Kind {
	case rules.Fetch, rules.Clone:
		call.Action = "fetch"
	case rules.PushRefs, rules.Push:
		call.Action = "push"
	}
	switch {
	case refused != nil && answer.AskEgress(w, r, refused):
	case refused != nil && route.Kind == rules.LFSLocks:
		call.Refuse(http.StatusNotFound, refused) // git-lfs then carries on without locks.
	case refused != nil && refused.Rule == rules.NoAnonymousReads:
		call.RefuseRead(refused, g.policy.Branch, rules.ReadPath(request.Path))
	case refused != nil:
		call.Refuse(http.StatusForbidden, refused)
	case route.Kind == rules.PushRefs:
		g.pusher.Advertise(call)
	case route.Kind == rules.Push:
		g.pusher.Receive(call)
	case route.Kind == rules.Clone && route.Rule == rules.OwnRepo:
		g.pusher.ServeClone(call)
	case route.Kind == rules.PushSoon && route.Rule == rules.OwnRepo: // Nothing goes out, so there is nothing to record.
		if w.WriteHeader(http.StatusNoContent); g.policy.Push {
			s.config.Gate.Warm()
		}
	default:
		g.relay.Serve(call, route)
	}
}

// ServeReport answers the egress with a report.Dispatcher, for which it never waits for the git host.
func (s *Server) ServeReport(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet && r.URL.Path == diffPath {
		s.serveDiff(w, r)
		return
	}
	if r.Method != http.MethodGet || r.URL.Path != report.Path {
		http.NotFound(w, r)
		return
	}
	g := s.current.Load()
	state := report.Dispatcher{
		Sidecar:  report.Sidecar{PolicyDigest: g.digest, PolicyError: g.rejected, Refusals: s.log.Refusals(), Requests: s.log.Requests()},
		LastPush: s.store.LastPush(),
	}
	if g.rejected == "" {
		state.Repository, state.PullRequest = g.prober.Repository(), g.base.LastPullRequest()
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(state) // It fails only if the egress has gone.
}
