package command

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

func (a *app) newAttach() *cobra.Command {
	return &cobra.Command{
		Use:   "attach [BRANCH]",
		Short: "Work with the agent on a terminal",
		Long: `Join the agent's terminal, a tmux session. It starts the sandbox if that is stopped,
and the agent, in its last conversation, if that is not running. Detach with Ctrl-b d:
the agent goes on.`,
		Example: "  cage attach fix-login",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, s, err := a.find(cmd.Context(), append(args, "")[0])
			if err != nil {
				return err
			}
			return a.attach(cmd.Context(), c, s)
		},
	}
}

func (a *app) attach(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
	if _, ok := a.terminal(); !ok {
		return a.needsTerminal(s.Branch())
	}
	if err := a.wake(ctx, c, s); err != nil {
		return err
	}
	if c.LacksKey(ctx, s) {
		model := s.Profile().Model
		a.say("This sandbox has no %s key for %s. Add one with: %s", model, s.Spec.Agent.Name, a.line("auth", "set", model))
	}
	return a.runIn(ctx, c, s, "attach")
}

func (a *app) needsTerminal(branch string) error {
	return hint.With(errors.New("attaching needs a terminal"), "from a script, use: %s", a.line("exec", branch, "--", "CMD"))
}

func (a *app) newShell() *cobra.Command {
	return &cobra.Command{
		Use:     "shell [BRANCH]",
		Short:   "Open a shell of your own in a sandbox",
		Example: "  cage shell fix-login",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.enter(cmd.Context(), append(args, "")[0], "shell")
		},
	}
}

func (a *app) newExec() *cobra.Command {
	return &cobra.Command{
		Use:   "exec BRANCH -- CMD...",
		Short: "Run a command in a sandbox",
		Long: `Run a command in /workspace with the agent's environment. It gets stdin, and a
terminal if you have one, and cage exits with its status.`,
		Example: "  cage exec fix-login -- git status\n  cage exec fix-login -- sh -c 'cat > notes.md' < notes.md",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 || args[0] == "" || !slices.Contains([]int{-1, 1}, cmd.ArgsLenAtDash()) {
				return errors.New("expected BRANCH -- CMD")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.enter(cmd.Context(), args[0], append([]string{"exec"}, args[1:]...)...)
		},
	}
}

func (a *app) enter(ctx context.Context, name string, args ...string) error {
	find := a.find
	if input, err := a.In.Stat(); err == nil && input.Mode().IsRegular() && input.Size() > 0 {
		find = a.findOwn // It copies a file in.
	}
	c, s, err := find(ctx, name)
	if err == nil {
		err = a.usable(ctx, c, s)
	}
	if err != nil {
		return err
	}
	return a.runIn(ctx, c, s, args...)
}
