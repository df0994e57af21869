package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/hint"
)

// ErrSetup marks a failure that leaves the sandbox usable.
var ErrSetup = errors.New("is not set up")

// Setup copies the setup's output to out until it ends. It runs the setup if this version has not run, or again.
func (s Sandbox) Setup(ctx context.Context, out io.Writer, again bool) error {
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

// setUp waits for a new sandbox's setup. What only the project's files ask for may fail with a warning: the user has asked for nothing.
func (c *creation) setUp(ctx context.Context) error {
	asked := c.Spec.Setup != "" || len(c.Spec.Tools) > 0
	if c.Spec.Setup != "" {
		c.svc.User.Say("Running the setup script.")
	} else if !asked && c.Status.Agent != nil && c.Condition(v1alpha1.ConditionSetUp).Reason == "" {
		return nil // It has said that it has nothing to do.
	}
	err := c.followSetup(ctx, c.svc.User.Log(), agentcmd.IfAny)
	if err != nil && !asked && ctx.Err() == nil {
		c.svc.User.Warn("%v; %s", err, hint.Of(err))
		return nil
	}
	return err
}
