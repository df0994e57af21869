package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/cli/internal/carry"
	"cage.dev/cage/cli/internal/hint"
)

// ErrSetup marks a failure that leaves the sandbox usable.
var ErrSetup = errors.New("is not set up")

// Setup copies the setup script's output to out until it ends. It runs the script if this version has not run, or again.
func (s Sandbox) Setup(ctx context.Context, out io.Writer, again bool) error {
	if s.Spec.Setup == "" {
		return hint.With(fmt.Errorf("sandbox %q has no setup script", s.Branch()), "add one to .cage.yaml, then run: %s", s.svc.Cage("config", "apply", s.Branch()))
	}
	var args []string
	if again {
		args = []string{agentcmd.Again}
	}
	return s.whileRunning(ctx, func() error { return s.followSetup(ctx, out, args...) })
}

func (s Sandbox) followSetup(ctx context.Context, out io.Writer, args ...string) error {
	if err := s.show(ctx, out, agentcmd.SetupFollow, args...); err != nil {
		return hint.With(fmt.Errorf("sandbox %q %w: %w", s.Branch(), ErrSetup, err),
			"the sandbox is there: look with %q, and try again with %q", s.cage("shell"), s.cage("setup", "--again"))
	}
	return nil
}

// copyIdentity makes the sandbox's commits the user's. It copies those two settings and no other.
func (s Sandbox) copyIdentity(ctx context.Context) error {
	const script = `[ -z "$1" ] || git config --global user.name "$1"; [ -z "$2" ] || git config --global user.email "$2"`
	name, email := s.svc.Place.Identity(ctx)
	if name == "" && email == "" {
		return nil
	}
	return s.call(ctx, layout.AgentContainer, nil, nil, agentcmd.Exec, "sh", "-ec", script, "-", name, email)
}

// carry copies what the agent's profile lists from the user's home folder. The
// list is that of own or of a built-in profile, and never comes from the cluster.
func (s Sandbox) carry(ctx context.Context, own *profile.Profile) error {
	p := cmp.Or(own, profile.BuiltIn(string(s.Spec.Agent.Name)))
	if p == nil {
		return nil
	}
	staging, err := os.MkdirTemp("", "cage-carry")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	count, err := carry.Stage(s.svc.Home, p.Carry, staging, func(name, why string) { s.svc.User.Warn("left out ~/%s: %s", name, why) })
	if err == nil {
		err = s.copyIn(ctx, staging+"/.", "~", true)
	}
	if err != nil {
		return fmt.Errorf("copy your agent's configuration in: %w", err)
	}
	s.svc.User.Say("Copied in %d file(s) of yours.", count)
	return nil
}
