package command

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"cage.dev/cage/cli/internal/dash"
	"cage.dev/cage/cli/internal/hint"
)

func newDash(e *env) *cobra.Command {
	var quiet bool
	cmd := &cobra.Command{
		Use:   "dash",
		Short: "Watch and steer all sandboxes on one screen",
		Long: `Watch and steer all sandboxes on one screen, those that need you first. A bare "cage" opens it
too. When one needs you, it rings the bell, and tells the desktop. Press ? for the keys.`,
		Example:    "  cage dash\n  cage dash --repo acme/app --quiet",
		SuggestFor: []string{"ui", "tui", "top", "dashboard"},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !e.Interactive() || e.Out.Width() == 0 {
				return hint.With(errors.New("the dashboard needs a terminal"), "from a script, use: %s", e.cage("list", "--watch", "--json"))
			}
			return dashboard(cmd.Context(), e, quiet)
		},
	}
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "no bell, and no desktop notification")
	return cmd
}

func dashboard(ctx context.Context, e *env, quiet bool) error {
	svc, err := e.connect(ctx)
	if err != nil {
		return err
	}
	return dash.Run(ctx, *svc, dash.Options{In: e.In, Out: e.deps.Out, Quiet: quiet, Cage: func(args ...string) *exec.Cmd {
		args = append([]string{"--instance", e.selection().Name, "--namespace", svc.Cluster.Namespace}, args...)
		return exec.Command(filepath.Join(e.deps.BinDir, e.deps.Program), args...)
	}})
}
