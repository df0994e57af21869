package command

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/sandbox"
)

func newAttach(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "attach [BRANCH]",
		Short: "Work with the agent on a terminal",
		Long: `Join the agent's terminal, a tmux session. It starts the sandbox if that is stopped,
and the agent, in its last conversation, if that is not running. Detach with Ctrl-b d:
the agent goes on.`,
		Example: "  cage attach fix-login",
		RunE: e.onSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
			if !e.Interactive() {
				return errNeedsTerminal(e, s.Branch())
			}
			return s.Attach(ctx, e.Session)
		}),
	}
}

func errNeedsTerminal(e *env, branch string) error {
	return hint.With(errors.New("attaching needs a terminal"), "from a script, use: %s", e.cage("exec", branch, "--", "CMD"))
}

func newShell(e *env) *cobra.Command {
	return &cobra.Command{
		Use:        "shell [BRANCH]",
		Short:      "Open a shell of your own in a sandbox",
		Example:    "  cage shell fix-login",
		SuggestFor: []string{"sh", "bash", "ssh", "enter"},
		RunE:       enter(e, agentcmd.Shell),
	}
}

func newExec(e *env) *cobra.Command {
	cmd := &cobra.Command{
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
		RunE: enter(e, agentcmd.Exec),
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return hint.With(err, "put -- before a command that has flags, as in: %s", e.cage("exec", "BRANCH", "--", "ls", "-la"))
	})
	return cmd
}

// enter runs a verb in the sandbox that the first argument names, with the other arguments.
func enter(e *env, verb agentcmd.Verb) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		on := e.onSandbox
		if input, err := e.In.Stat(); err == nil && input.Mode().IsRegular() && input.Size() > 0 {
			on = e.onOwnSandbox // It copies a file in.
		}
		return on(func(ctx context.Context, s sandbox.Sandbox) error {
			return s.Enter(ctx, e.Session, verb, args[min(len(args), 1):]...)
		})(cmd, args)
	}
}
