package server

import (
	"context"
	"log/slog"
	"net/http"
	"reflect"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/protected"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/dispatcher/internal/gateway"
	"cage.dev/cage/dispatcher/internal/gitea"
	"cage.dev/cage/dispatcher/internal/github"
	"cage.dev/cage/dispatcher/internal/probe"
	"cage.dev/cage/dispatcher/internal/push"
	"cage.dev/cage/dispatcher/internal/relay"
	"cage.dev/cage/dispatcher/internal/rules"
	"cage.dev/cage/dispatcher/internal/standin"
	"cage.dev/cage/dispatcher/internal/upstream"
	"cage.dev/cage/dispatcher/internal/wire"
	"cage.dev/cage/egress/scan"
	"cage.dev/cage/internal/hostapi"
	"cage.dev/cage/internal/uplink"
)

// api is the gateway to a git host's API.
type api interface {
	// Serves reports whether a request is one for it.
	Serves(r *http.Request) bool
	http.Handler
	// CheckPush returns an error unless it is known that a push of these commits amounts to no merge.
	CheckPush(ctx context.Context, added []wire.ID) error
	// Rewindable reports whether the git host lets the branch lose commits.
	Rewindable(ctx context.Context) (bool, error)
}

// generation is all that one policy document gives rise to. It does not change once in force.
type generation struct {
	digest string
	// rejected says why the document is unusable. Then none of the rest is set.
	rejected string

	policy policy.Dispatcher
	// base is for the sandbox's own git host, and so is own, which is nil if that has no API.
	base *gateway.Base
	own  api
	// apis are own and github.com's.
	apis   []api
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
	s.openGateways(g, p.transport)
	g.prober = probe.New(forge, p.policy.Branch, g.lacks)
	g.pusher = &push.Pusher{
		Policy: p.policy, Protected: p.protected, Limits: s.config.Limits, Forge: forge, Gate: s.config.Gate, Names: p.names,
		Store: s.store, Log: s.log,
		Confirm: func(ctx context.Context, added []wire.ID) error { return s.confirm(ctx, g, added) },
		Denied:  g.prober.Doubt,
	}
	g.relay = relay.New(p.policy, s.config.StateDir, forge, transport, g.prober.Doubt, g.pusher.CheckLFS)
	if g.own != nil {
		g.pusher.Rewindable = g.own.Rewindable
	}
	ctx, cancel := context.WithCancel(s.life)
	g.stop = func() {
		cancel()
		p.transport.CloseIdleConnections()
	}
	go g.prober.Run(ctx, func() { go s.catchUp(ctx, g) })
	return nil
}

func (s *Server) openGateways(g *generation, transport http.RoundTripper) {
	on := func(host githost.Host) *gateway.Base {
		return gateway.New(g.policy, host, transport, s.log, gateway.Memory{Dir: s.config.StateDir, Pushed: s.store.Pushed})
	}
	switch g.base = on(g.policy.Host()); g.policy.Host().Kind {
	case githost.GitHub:
		g.own = github.Gateway{Base: g.base}
	case githost.Gitea:
		g.own = gitea.Gateway{Base: g.base}
	}
	if g.own != nil {
		g.apis = append(g.apis, g.own)
	}
	if !g.policy.Repo.OnGitHub() {
		g.apis = append(g.apis, github.Gateway{Base: on(githost.Of(repo.GitHub, githost.GitHub))})
	}
}

// lacks says what the token cannot do, of all that the sandbox may.
func (g *generation) lacks(ctx context.Context) ([]string, error) {
	if g.policy.Token == "" || g.policy.Repo.IsLocal() {
		return nil, nil
	}
	return g.base.Client.Lacks(ctx, hostapi.Needs{Repo: g.policy.Repo, Home: g.policy.Home(), Write: g.policy.Push})
}

// catchUp does what needs a reachable repository, and that nobody waits for.
func (s *Server) catchUp(ctx context.Context, g *generation) {
	if g.own != nil && g.policy.Token != "" {
		if _, err := g.base.AskAboutBranch(ctx); err != nil && ctx.Err() == nil {
			slog.Error("look for the pull request", "error", err)
		}
	}
	if g.policy.Push && g.policy.Token != "" {
		if err := s.store.Prepare(ctx, g.pusher.Forge); err != nil && ctx.Err() == nil {
			slog.Error("prepare for pushes", "error", err)
		}
	}
}

// confirm makes the checks whose answers can change while a push is scanned.
func (s *Server) confirm(ctx context.Context, g *generation, added []wire.ID) error {
	if g.own != nil {
		if err := g.own.CheckPush(ctx, added); err != nil {
			return err
		}
	}
	if now := s.current.Load(); now != g && !now.renews(g) {
		return &refusal.Error{Rule: rules.PolicyChanged, Why: "the sandbox's policy changed during the push", Hint: "push again"}
	}
	return nil
}

// renews reports whether g differs from earlier only by a newer token of the same App. The older one outlasts any push.
func (g *generation) renews(earlier *generation) bool {
	p := g.policy
	p.Token = earlier.policy.Token
	return p.App != 0 && g.policy.Token != "" && reflect.DeepEqual(p, earlier.policy)
}
