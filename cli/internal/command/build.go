package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

// build makes the sandbox, prints a line to ready, copies the user's git identity and runs the setup script.
func (a *app) build(ctx context.Context, c *cluster.Cluster, p *plan, patience time.Duration, ready io.Writer) error {
	if err := a.launch(ctx, c, p, patience); err != nil {
		return err
	}
	fmt.Fprintf(ready, "Sandbox %q of %s is ready. Network mode: %s.\n", p.Branch(), p.Repo, p.Mode())
	if leftOut := p.LeftOut(); leftOut != "" {
		a.say("cage: warning: it runs without %s", leftOut)
	} else if p.flags.Network != "" && p.Spec.Network.Mode != p.Mode() { // The operator does not count the default as asked for.
		a.say("cage: warning: the administrator's floor allows nothing looser than %s", p.Mode())
	}
	if unreadable := p.Condition(v1alpha1.ConditionCredentialsReadable).Message; unreadable != "" {
		a.say("cage: warning: %s", unreadable)
	}
	if p.reused {
		a.say("It has the workspace that an earlier sandbox left on this branch.")
	}
	if deleted, _ := c.Deleted(ctx); slices.ContainsFunc(deleted, func(d cluster.Deleted) bool { return d.SameBranch(p.Sandbox) }) {
		a.say("The sandbox that was deleted from this branch is still kept: %s", a.line("workspaces", "--deleted"))
	}
	a.sayLeftBehind(ctx, p)
	var disk sync.WaitGroup
	disk.Go(func() { a.checkDisk(ctx, c, p.Sandbox) })
	err := a.carryIdentity(ctx, c, p.Sandbox, p.here)
	if disk.Wait(); err != nil {
		a.say("cage: warning: your git name and email did not carry over: %v", err)
	}
	if p.flags.carry {
		if err := a.carryConfig(ctx, c, p.Sandbox, p.ownAgent(p.Sandbox)); err != nil {
			return err
		}
	}
	if p.Spec.Setup == "" {
		return nil
	}
	a.say("Running the setup script.")
	return a.followSetup(ctx, c, p.Sandbox, a.Err, false)
}

// launch creates the sandbox and waits for it. If it is known not to start, or is not what the
// user meant, launch removes all that it made, and never a workspace that was there before.
func (a *app) launch(ctx context.Context, c *cluster.Cluster, p *plan, patience time.Duration) error {
	if err := a.submit(ctx, c, p); err != nil {
		return err
	}
	err := a.awaitReady(ctx, c, p.Sandbox, patience)
	if err != nil && !errors.Is(err, errCannotStart) && !errors.Is(err, cluster.ErrNoOperator) {
		return err
	}
	again := false
	if err == nil {
		if again, err = a.checkClone(ctx, c, p); err == nil && !again {
			return nil
		}
	}
	undoing := context.WithoutCancel(ctx) // Ctrl-C at a question is a no.
	volume, undo := c.HeldWorkspace(undoing, p.Sandbox)
	if p.reused {
		volume = ""
	}
	if undo = errors.Join(undo, a.discard(undoing, c, p.Sandbox, volume)); undo != nil {
		a.say("cage: warning: the failed sandbox may remain: %v", undo)
	}
	if !again {
		return err
	}
	a.say("Starting again, with that file.")
	if err := a.readFlags(p); err != nil {
		return err
	}
	if err := a.configure(ctx, p, true); err != nil {
		return err
	}
	return a.launch(ctx, c, p, patience)
}

// submit stores the AgentSandbox, after the checks that need no clone.
func (a *app) submit(ctx context.Context, c *cluster.Cluster, p *plan) error {
	s := p.Sandbox
	exists := hint.With(fmt.Errorf("branch %q of %s already has a sandbox", s.Branch(), s.Repo), "enter it with: %s", a.line("attach", s.Branch()))
	others, err := c.Sandboxes(ctx)
	if err != nil {
		return hint.With(err, "check the instance with: %s", a.line("status"))
	}
	if slices.ContainsFunc(others, s.SameBranch) {
		return exists
	}
	if err := c.CheckFit(ctx, s.Spec.Pod.Resources.Limits); err != nil {
		return hint.With(fmt.Errorf("sandbox %q %w: %w", s.Branch(), errCannotStart, err), "ask for less with --cpu and --memory")
	}
	left, err := c.LeftWorkspace(ctx, s)
	if err != nil {
		return err
	}
	if p.reused = left != ""; p.reused && p.flags.Base != "" && !p.flags.adopt {
		return hint.With(fmt.Errorf("--base cannot apply: branch %q has the workspace that an earlier sandbox left", s.Branch()),
			"choose another branch, or add --adopt to go on in that workspace")
	}
	if err := a.equip(ctx, c, *p); err != nil {
		return err
	}
	s.Namespace = c.Namespace
	switch err := c.Create(ctx, s.AgentSandbox); {
	case apierrors.IsAlreadyExists(err):
		return exists
	case err != nil:
		return hint.With(fmt.Errorf("create sandbox %q: %w", s.Branch(), err), "mend that, and try again")
	}
	return nil
}
