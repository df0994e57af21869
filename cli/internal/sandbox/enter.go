package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/remotecommand"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

// Session hands the user's streams to run, once the sandbox is ready for them.
type Session func(ctx context.Context, run func(context.Context, remotecommand.StreamOptions) error) error

// Attach joins the agent's terminal, and starts a stopped sandbox.
func (s Sandbox) Attach(ctx context.Context, session Session) error {
	if err := s.ensureStarted(ctx); err != nil {
		return err
	}
	if s.svc.Cluster.LacksKey(ctx, s.Sandbox) {
		model := s.Profile().Model
		s.svc.User.Say("This sandbox has no %s key for %s. Add one with: %s", model, s.Spec.Agent.Name, s.svc.Cage("auth", "set", model))
	}
	return s.Enter(ctx, session, agentcmd.Attach)
}

// Enter runs a verb on the user's streams. Its status, unless 0, comes back as an exec.CodeExitError.
func (s Sandbox) Enter(ctx context.Context, session Session, verb agentcmd.Verb, args ...string) error {
	if err := s.AwaitUsable(ctx); err != nil {
		return err
	}
	return session(ctx, func(ctx context.Context, streams remotecommand.StreamOptions) error {
		return s.svc.Cluster.Exec(ctx, s.Sandbox, layout.AgentContainer, streams, verb, args...)
	})
}

// Ports are a local port, which is 0 for any, and a port in the sandbox.
type Ports struct{ Local, Remote uint16 }

// Forward listens on the address bind, tells listening of each port, and serves until ctx ends.
func (s Sandbox) Forward(ctx context.Context, bind string, ports []Ports, listening func(local net.Addr, remote uint16)) error {
	if err := s.AwaitUsable(ctx); err != nil {
		return err
	}
	listeners := make([]net.Listener, len(ports))
	for i, p := range ports {
		listener, err := net.Listen("tcp", net.JoinHostPort(bind, strconv.Itoa(int(p.Local))))
		if err != nil {
			return hint.With(err, "choose another local port, as in 0:%d", p.Remote)
		}
		defer listener.Close()
		listeners[i] = listener
	}
	group, serving := errgroup.WithContext(ctx)
	presence := s.svc.Cluster.Dial(serving, s.Sandbox, agentcmd.SSH) // While it is open, the sandbox is not idle.
	defer presence.Close()
	go func() { _, _ = io.Copy(io.Discard, presence) }()
	for i, listener := range listeners {
		listening(listener.Addr(), ports[i].Remote)
		context.AfterFunc(serving, func() { _ = listener.Close() })
		group.Go(func() error { return s.serve(serving, listener, ports[i].Remote) })
	}
	return group.Wait()
}

func (s Sandbox) serve(ctx context.Context, listener net.Listener, port uint16) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			if err := s.svc.Cluster.Forward(ctx, s.Sandbox, port, conn); err != nil {
				s.svc.User.Warn("%v", err)
			}
		}()
	}
}

// hostLabel is a branch that ssh, scp and editors all leave as it is.
var hostLabel = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// Host is a sandbox under a name that means it alone, from any folder.
type Host struct {
	Name    string
	Sandbox cluster.Sandbox
}

// Hosts names the sandboxes that --repo leaves. Another repository's sandbox can make a branch ambiguous.
func (svc *Service) Hosts(ctx context.Context) ([]Host, error) {
	all, err := svc.all(ctx)
	return slices.DeleteFunc(hosts(all), func(h Host) bool { return svc.Place.Excludes(h.Sandbox.Repo) }), err
}

func hosts(all []cluster.Sandbox) []Host {
	named := make([]Host, len(all))
	for i, s := range all {
		named[i] = Host{s.Name, s}
		if hostLabel.MatchString(s.Branch()) && len(pick(all, s.Branch(), checkout.Checkout{})) == 1 {
			named[i].Name = s.Branch()
		}
	}
	return named
}

// DialSSH connects to the ssh server of the sandbox that name stands for.
// It starts none that the user has stopped: an editor reconnects by itself, and must not undo "cage stop".
func (svc *Service) DialSSH(ctx context.Context, name string) (net.Conn, error) {
	all, err := svc.List(ctx)
	if err != nil {
		return nil, err
	}
	matches := pick(all, name, svc.Place.Checkout)
	if len(matches) != 1 {
		err = fmt.Errorf("%w named %q", ErrNotFound, name)
		if len(matches) > 1 {
			err = fmt.Errorf("%d sandboxes are on branch %q", len(matches), name)
		}
		return nil, hint.With(err, "choose a host from: %s", svc.Cage("ssh-config", "--hosts")) // A host name has no --repo.
	}
	if err := (Sandbox{matches[0], svc}).AwaitUsable(ctx); err != nil {
		return nil, err
	}
	return svc.Cluster.Dial(ctx, matches[0], agentcmd.SSH), nil
}
