package command

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/cluster"
)

func (a *app) newDiff() *cobra.Command {
	var stat bool
	cmd := a.onSandbox(&cobra.Command{
		Use:   "diff BRANCH",
		Short: "Show all that a sandbox has changed since its base",
		Long: `Show all that a sandbox has changed since its base: commits, uncommitted changes and
new files. Into a file or a pipe it writes an exact patch, for "git apply".`,
		Example: "  cage diff fix-login --stat\n  cage diff fix-login > fix.patch",
	}, func(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
		return a.awake(ctx, c, s, func() error { return a.diff(ctx, c, s, stat) })
	})
	cmd.Flags().BoolVar(&stat, "stat", false, "show only how much each file has changed")
	return cmd
}

func (a *app) diff(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, stat bool) error {
	if !stat && !isTerminal(a.Out) {
		return c.Call(ctx, s, layout.AgentContainer, nil, a.Out, "diff", "--binary")
	}
	args := []string{"diff"}
	if stat {
		args = append(args, "--stat")
	}
	out := &plain.Writer{Out: a.Out, Style: func(line string) string {
		if i := strings.IndexByte("+-@", (line + " ")[0]); i >= 0 {
			return a.paint(a.Out, []colour{green, red, cyan}[i], line)
		}
		return line
	}}
	return errors.Join(c.Call(ctx, s, layout.AgentContainer, nil, out, args...), out.Close())
}
