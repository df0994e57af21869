// Package sandbox has the use cases of sandboxes. They return values, and reach the user only through a dialog.User.
package sandbox

import (
	"context"
	"errors"
	"io"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/plan"
)

// Service has the use cases of a namespace.
type Service struct {
	Cluster *cluster.Cluster
	plan.Planner
	Cage hint.Cage
	// Image returns the agent's image with more Debian packages, and builds it if need be.
	Image func(ctx context.Context, packages []string) (string, error)
	Home  string
}

// Sandbox has the use cases of one sandbox. They keep its object current.
type Sandbox struct {
	cluster.Sandbox
	svc *Service
}

// Command formats "cage VERB BRANCH ARGS...", with --repo where that may be needed to reach s.
func (s Sandbox) Command(verb string, args ...string) string {
	if place := s.svc.Place; place.Named != (repo.Repo{}) || place.Foreign(s.Repo) {
		args = append(args, "--repo", s.Repo.URL())
	}
	return s.cage(verb, args...)
}

// cage is Command for the verbs that reach any repository's sandbox.
func (s Sandbox) cage(verb string, args ...string) string {
	return s.svc.Cage(append([]string{verb, s.Branch()}, args...)...)
}

func (s Sandbox) restartCommand() string { return s.cage("stop") + " && " + s.cage("start") }

func (s Sandbox) edit(ctx context.Context, change func(*v1alpha1.AgentSandboxSpec) error) error {
	return s.svc.Cluster.Edit(ctx, s.Sandbox, change)
}

func (s Sandbox) await(ctx context.Context, done func() (bool, error)) error {
	return s.svc.Cluster.Await(ctx, s.Sandbox, done)
}

// call runs a verb in one of the containers. in and out may be nil.
func (s Sandbox) call(ctx context.Context, container string, in io.Reader, out io.Writer, verb agentcmd.Verb, args ...string) error {
	return s.withRestartHint(s.svc.Cluster.Call(ctx, s.Sandbox, container, in, out, verb, args...))
}

func (s Sandbox) withRestartHint(err error) error {
	if errors.Is(err, agentcmd.ErrUnknown) {
		return hint.With(err, "restart it, and try again: %s", s.restartCommand())
	}
	return err
}

// show is call for a verb of cage-agent's whose output is text for the user.
func (s Sandbox) show(ctx context.Context, out io.Writer, verb agentcmd.Verb, args ...string) error {
	text := &plain.Writer{Out: out}
	err := s.call(ctx, layout.AgentContainer, nil, text, verb, args...)
	return errors.Join(err, text.Close())
}
