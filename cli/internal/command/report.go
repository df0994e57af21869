package command

import (
	"bytes"
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/sandbox"
)

func newReport(e *env) *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "report BRANCH",
		Short: "Write one HTML page on what a sandbox did",
		Long: `Write one HTML page for a reviewer or a client: the task, the policy, a timeline, commits, hosts,
refusals, approvals and the last "cage verify". It loads nothing, and prints well.`,
		Example: "  cage report fix-login\n  cage report fix-login -o ~/review.html",
		RunE: e.onSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
			d, err := s.Dossier(ctx)
			if err != nil {
				return err
			}
			if file == "-" {
				return d.Write(e.Out)
			}
			var page bytes.Buffer
			if err := d.Write(&page); err != nil {
				return err
			}
			file = cmp.Or(file, "cage-report-"+repo.Label(s.Branch())+".html")
			return e.done(os.WriteFile(file, page.Bytes(), 0o644), "Wrote %s.", file)
		}),
	}
	cmd.Flags().StringVarP(&file, "output", "o", "", "the `file` to write, or - for stdout (default: cage-report-BRANCH.html)")
	return cmd
}
