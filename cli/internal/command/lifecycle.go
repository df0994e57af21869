package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
)

type sandboxAction func(context.Context, *cluster.Cluster, cluster.Sandbox) error

// onSandbox makes cmd run on the sandbox that its first argument names.
func (a *app) onSandbox(cmd *cobra.Command, run sandboxAction) *cobra.Command {
	return runOn(a.find, cmd, run)
}

// onOwnSandbox is onSandbox by findOwn.
func (a *app) onOwnSandbox(cmd *cobra.Command, run sandboxAction) *cobra.Command {
	return runOn(a.findOwn, cmd, run)
}

func runOn(find func(context.Context, string) (*cluster.Cluster, cluster.Sandbox, error), cmd *cobra.Command, run sandboxAction) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = needs("BRANCH")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, s, err := find(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, s)
	}
	return cmd
}

func (a *app) newStop() *cobra.Command {
	return a.onSandbox(&cobra.Command{
		Use:     "stop BRANCH",
		Short:   "End a sandbox's processes, and keep its files",
		Example: "  cage stop fix-login",
	}, a.stop)
}

func (a *app) newStart() *cobra.Command {
	return a.onSandbox(&cobra.Command{
		Use:     "start BRANCH",
		Short:   "Start a stopped sandbox",
		Example: "  cage start fix-login",
	}, func(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
		if err := a.start(ctx, c, s); err != nil {
			return err
		}
		a.say("Sandbox %q of %s is ready.", s.Branch(), s.Repo)
		return nil
	})
}

func (a *app) stop(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
	if err := c.KeepTmp(ctx, s); err != nil { // Stopping is also the brake, so nothing may hold it up.
		a.say("cage: warning: %v", err)
	}
	if err := c.Edit(ctx, s, suspend(true)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	err := c.Await(ctx, s, func() (bool, error) {
		return s.Status.Phase == v1alpha1.PhaseSuspended || (s.Status.Phase == v1alpha1.PhaseFailed && s.Status.PodName == ""), nil
	})
	if err != nil {
		return fmt.Errorf("wait for sandbox %q to stop: %w", s.Branch(), err)
	}
	a.say("Sandbox %q of %s is stopped, and its files are kept.", s.Branch(), s.Repo)
	return nil
}

func (a *app) start(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
	if err := c.Edit(ctx, s, suspend(false)); err != nil {
		return err
	}
	return a.awaitReady(ctx, c, s, defaultPatience)
}

// wake returns when commands can run in s, which it starts if need be.
func (a *app) wake(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
	if s.Stopped() {
		return a.start(ctx, c, s)
	}
	return a.usable(ctx, c, s)
}

// awake runs do with s running. A stopped sandbox stops again, unless someone has started it meanwhile.
func (a *app) awake(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, do func() error) (err error) {
	if !s.Stopped() {
		if err := a.usable(ctx, c, s); err != nil {
			return err
		}
		return do()
	}
	a.say("Sandbox %q is stopped; starting it for a moment.", s.Branch())
	release, err := c.Lease(ctx, s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	if err := a.awaitReady(ctx, c, s, defaultPatience); err != nil {
		// One that has failed may still run commands, so that its work can be rescued.
		if agent, _ := c.Agent(ctx, s); agent != cluster.AgentReady {
			return err
		}
	}
	return do()
}

func suspend(suspended bool) func(*v1alpha1.AgentSandboxSpec) error {
	return func(spec *v1alpha1.AgentSandboxSpec) error {
		if spec.Suspended, spec.Agent.StopAfterRun = suspended, ""; suspended {
			spec.Leases = nil
		}
		return nil
	}
}
