package command

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/spec"
)

func newStop(e *env) *cobra.Command {
	return onSeveral(e, stop, &cobra.Command{
		Use:        "stop BRANCH...",
		Short:      "End sandboxes' processes, and keep their files",
		Example:    "  cage stop fix-login\n  cage stop --all",
		SuggestFor: []string{"kill", "pause", "suspend"},
	})
}

// onSeveral makes cmd call do for each sandbox that it names, or for all.
func onSeveral(e *env, do func(context.Context, *env, sandbox.Sandbox) error, cmd *cobra.Command) *cobra.Command {
	takesAll(cmd, "every sandbox; --repo narrows that")
	cmd.RunE = e.onService(func(ctx context.Context, svc *sandbox.Service, args []string) error {
		found, err := svc.FindAll(ctx, args, false)
		if err != nil {
			return err
		}
		return sandbox.Each(found, func(s sandbox.Sandbox) error { return do(ctx, e, s) })
	})
	return cmd
}

func stop(ctx context.Context, e *env, s sandbox.Sandbox) error {
	return e.done(s.Stop(ctx), "Sandbox %q of %s is stopped, and its files are kept.", s.Branch(), s.Repo)
}

func newStart(e *env) *cobra.Command {
	start := func(ctx context.Context, e *env, s sandbox.Sandbox) error {
		return e.done(s.Start(ctx), "Sandbox %q of %s is ready.", s.Branch(), s.Repo)
	}
	return onSeveral(e, start, &cobra.Command{
		Use:        "start BRANCH...",
		Short:      "Start stopped sandboxes",
		Example:    "  cage start fix-login docs",
		SuggestFor: []string{"resume", "restart"},
	})
}

func newResize(e *env) *cobra.Command {
	var size *resource.Quantity
	return &cobra.Command{
		Use:     "resize BRANCH SIZE",
		Short:   "Give a sandbox more disk",
		Long:    `Grow the volume that holds /workspace, the home folder and /tmp. The agent goes on running.`,
		Example: "  cage resize fix-login 40Gi",
		Args: cobra.MatchAll(needs("BRANCH", "SIZE"), func(_ *cobra.Command, args []string) (err error) {
			size, err = spec.DiskSize(args[1])
			return err
		}),
		RunE: e.onOwnSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
			err := s.Resize(ctx, *size)
			return e.done(err, "The disk of sandbox %q has %s.", s.Branch(), s.Status.WorkspaceSize)
		}),
	}
}

func newSetup(e *env) *cobra.Command {
	var again bool
	cmd := &cobra.Command{
		Use:   "setup BRANCH",
		Short: "Show the output of a sandbox's setup script, or run it again",
		Long: `Show the output of a sandbox's setup script, and wait for it to end. It runs the script
if this version has not run yet, and fails if the script did.`,
		Example: "  cage setup fix-login\n  cage setup fix-login --again",
		RunE:    e.onSandbox(func(ctx context.Context, s sandbox.Sandbox) error { return s.Setup(ctx, e.Out, again) }),
	}
	cmd.Flags().BoolVar(&again, "again", false, "run it even if it has run")
	return cmd
}
