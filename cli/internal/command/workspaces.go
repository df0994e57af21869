package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

func (a *app) newWorkspaces() *cobra.Command {
	var asJSON, deleted, force bool
	cmd := &cobra.Command{
		Use:   "workspaces",
		Short: "List the workspaces that outlived their sandboxes",
		Long: `List the workspaces that "kubectl delete" left. A new sandbox on the same branch gets its
workspace back. With --deleted, list those that "cage delete" keeps for "cage restore".`,
		Example: "  cage workspaces\n  cage workspaces --deleted",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.listWorkspaces(cmd.Context(), asJSON, deleted) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().BoolVar(&deleted, "deleted", false, "list those of deleted sandboxes, which can be restored")
	remove := &cobra.Command{
		Use:     "remove BRANCH",
		Aliases: []string{"delete", "rm"},
		Short:   "Remove such a workspace, with whatever work is in it",
		Long:    "Remove such a workspace, with whatever work is in it. The name of a volume can stand for BRANCH.",
		Example: "  cage workspaces remove fix-login --force",
		Args:    needs("BRANCH"),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.removeWorkspace(cmd.Context(), args[0], force) },
	}
	remove.Flags().BoolVar(&force, "force", false, "remove it, though cage cannot look inside")
	cmd.AddCommand(remove)
	return cmd
}

// workspaces lists those that were left, and those of deleted sandboxes.
func (a *app) workspaces(ctx context.Context) (c *cluster.Cluster, left, deleted []cluster.Workspace, err error) {
	c, only, err := a.connectTo(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	left, leftErr := c.LeftWorkspaces(ctx)
	left = slices.DeleteFunc(left, func(w cluster.Workspace) bool { return only != repo.Repo{} && w.Repo != only.URL() })
	kept, err := a.deleted(ctx, c)
	deleted = []cluster.Workspace{}
	for _, d := range kept {
		deleted = append(deleted, d.Workspace)
	}
	return c, left, deleted, cmp.Or(leftErr, err)
}

func (a *app) listWorkspaces(ctx context.Context, asJSON, ofDeleted bool) error {
	_, shown, deleted, err := a.workspaces(ctx)
	none, last := "No workspace is without its sandbox.", "AGE"
	if ofDeleted {
		shown, none, last = deleted, "No deleted sandbox is kept.", "KEPT UNTIL"
	} else if len(deleted) > 0 && !asJSON {
		defer a.say("See the %s that can be restored with: %s", counted(len(deleted), "deleted one"), a.line("workspaces", "--deleted"))
	}
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(a.Out, shown)
	case len(shown) == 0:
		a.say("%s", none)
		return nil
	}
	rows := [][]string{{"BRANCH", "REPOSITORY", "VOLUME", last}}
	for _, w := range shown {
		when := duration.HumanDuration(time.Since(w.Created))
		if ofDeleted && w.Expires.IsZero() {
			when = "removed"
		} else if ofDeleted {
			when = w.Expires.Local().Format(time.DateTime)
		}
		rows = append(rows, []string{w.Branch, w.Repo, w.Name, when})
	}
	return printTable(a.Out, rows)
}

func (a *app) removeWorkspace(ctx context.Context, name string, force bool) error {
	c, left, deleted, err := a.workspaces(ctx)
	if err != nil {
		return err
	}
	left = slices.DeleteFunc(left, func(w cluster.Workspace) bool { return w.Branch != name && w.Name != name })
	if i := slices.IndexFunc(deleted, func(w cluster.Workspace) bool { return w.Name == name }); i >= 0 && len(left) == 0 {
		left, force = deleted[i:i+1], true // Its sandbox has been looked at and deleted.
	}
	switch {
	case len(left) == 0:
		return hint.With(fmt.Errorf("no workspace of branch %q is without its sandbox", name), "see them all with: %s", a.line("workspaces"))
	case len(left) > 1:
		return hint.With(fmt.Errorf("%d workspaces are on a branch %q", len(left), name), "add --repo URL")
	}
	w := left[0]
	switch r, _ := repo.Parse(w.Repo); {
	case w.Name != name && a.foreign(ctx, cluster.Sandbox{Repo: r}):
		return hint.With(fmt.Errorf("workspace %q is of %s, and this checkout is not", name, r), "if you mean that one, add --repo %s", w.Repo)
	case !force:
		return hint.With(fmt.Errorf("cannot look for unsaved work in workspace %q, which has no sandbox", name),
			"look with %s, or add --force to lose whatever is there", a.line("create", w.Branch, "--repo", w.Repo))
	}
	if err := c.RemoveWorkspace(ctx, w.Name); err != nil {
		return err
	}
	a.say("Workspace %q of %s is removed.", w.Branch, w.Repo)
	return nil
}
