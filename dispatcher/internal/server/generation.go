package server

import (
	"context"
	"log/slog"
	"net/http"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/protected"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/github"
	"cage.dev/cage/dispatcher/internal/probe"
	"cage.dev/cage/dispatcher/internal/push"
	"cage.dev/cage/dispatcher/internal/relay"
	"cage.dev/cage/dispatcher/internal/rules"
	"cage.dev/cage/dispatcher/internal/standin"
	"cage.dev/cage/dispatcher/internal/upstream"
	"cage.dev/cage/dispatcher/internal/wire"
	"cage.dev/cage/egress/scan"
	"cage.dev/cage/internal/uplink"
)

// generation is all that one policy document gives rise to. It does not change once in force.
type generation struct {
	digest string
	// rejected says why the document is unusable. Then none of the rest is set.
	rejected string

	policy policy.Dispatcher
	api    *github.Gateway
	relay  *relay.Relay
	pusher *push.Pusher
	prober *probe.Prober
	stop   func()
}

// Check reports whether Apply would put document in force.
func Check(document []byte) error {
	_, err := prepare(document)
	return err
}

// parts are what can go wrong in a policy.
type parts struct {
	policy    policy.Dispatcher
	protected protected.Paths
	transport *http.Transport
	names     *scan.Scanner
}

func prepare(document []byte) (p parts, err error) {
	if p.policy, err = policy.DecodeDispatcher(document); err != nil {
		return parts{}, err
	}
	if p.protected, err = protected.New(p.policy.ProtectedPaths, p.policy.UnprotectedPaths); err != nil {
		return parts{}, err
	}
	if p.transport, err = uplink.Transport(p.policy.Uplink); err != nil {
		return parts{}, err
	}
	p.names, err = push.NewNames(p.policy)
	return p, err
}

// start fills g from document and starts its probe.
func (s *Server) start(g *generation, document []byte) error {
	p, err := prepare(document)
	if err != nil {
		return err
	}
	transport := upstream.WithStallTimeout(p.transport, upstream.StallTimeout)
	var standInDir string
	if p.policy.Repo.IsLocal() {
		standIn := standin.New(s.config.StateDir)
		transport, standInDir = standIn.Transport(p.policy.Repo, transport), standIn.Dir()
	}
	forge := upstream.New(p.policy, transport)
	forge.StandInDir = standInDir
	g.policy = p.policy
	g.api = github.New(p.policy, p.transport, s.log, github.Memory{Dir: s.config.StateDir, Pushed: s.store.Pushed})
	g.prober = probe.New(forge, p.policy.Branch)
	g.relay = relay.New(p.policy.Repo, s.config.StateDir, forge, transport, g.prober.Doubt)
	g.pusher = &push.Pusher{
		Policy: p.policy, Protected: p.protected, Limits: s.config.Limits, Forge: forge, Gate: s.config.Gate, Names: p.names,
		Store: s.store, Log: s.log,
		Confirm: func(ctx context.Context, added []wire.ID) error { return s.confirm(ctx, g, added) },
		Denied:  g.prober.Doubt,
	}
	if p.policy.Repo.OnGitHub() {
		g.pusher.Rewindable = g.api.Rewindable
	}
	ctx, cancel := context.WithCancel(s.life)
	g.stop = func() {
		cancel()
		p.transport.CloseIdleConnections()
	}
	go g.api.Watch(ctx)
	go g.prober.Run(ctx, func() { go s.catchUp(ctx, g) })
	return nil
}

// catchUp does what needs a reachable repository, and that nobody waits for.
func (s *Server) catchUp(ctx context.Context, g *generation) {
	if _, err := g.api.OwnPullRequest(ctx); err != nil && ctx.Err() == nil {
		slog.Error("look for the pull request", "error", err)
	}
	if g.policy.Push && g.policy.Token != "" {
		if err := s.store.Prepare(ctx, g.pusher.Forge); err != nil && ctx.Err() == nil {
			slog.Error("prepare for pushes", "error", err)
		}
	}
}

// confirm makes the checks whose answers can change while a push is scanned.
func (s *Server) confirm(ctx context.Context, g *generation, added []wire.ID) error {
	if g.policy.Repo.OnGitHub() {
		if err := g.api.CheckPush(ctx, added); err != nil {
			return err
		}
	}
	if s.current.Load() != g {
		return &refusal.Error{Rule: rules.PolicyChanged, Why: "the sandbox's policy changed during the push", Hint: "push again"}
	}
	return nil
}
