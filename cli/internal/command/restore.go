package command

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

func (a *app) newRestore() *cobra.Command {
	var volume string
	cmd := &cobra.Command{
		Use:   "restore BRANCH",
		Short: "Bring back a deleted sandbox",
		Long: `Bring back the sandbox that was last deleted from a branch, with its files, conversations,
log and rules, and start it. "cage workspaces --deleted" lists those that are kept.`,
		Example:           "  cage restore fix-login",
		Args:              needs("BRANCH"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.restore(cmd.Context(), args[0], volume) },
	}
	cmd.Flags().StringVar(&volume, "volume", "", "restore the one on this `volume`, and not the last")
	return cmd
}

func (a *app) restore(ctx context.Context, branch, volume string) error {
	c, live, err := a.sandboxes(ctx)
	if err != nil {
		return err
	}
	missing := hint.With(fmt.Errorf("no deleted sandbox of branch %q is kept", branch), "see those that are with: %s", a.line("workspaces", "--deleted"))
	copies, err := a.findDeleted(ctx, c, branch, missing)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(copies, func(d cluster.Deleted) bool { return volume == "" || d.Workspace.Name == volume })
	if i < 0 {
		return fmt.Errorf("on volume %q, %w", volume, missing)
	}
	d := copies[i]
	left, err := c.LeftWorkspace(ctx, d.Sandbox)
	if err != nil {
		return err
	}
	again := a.lineFor(ctx, d.Sandbox)("restore", d.Branch(), "--volume", d.Workspace.Name)
	switch remove := a.lineFor(ctx, d.Sandbox)("delete", d.Branch()); {
	case slices.ContainsFunc(live, d.SameBranch):
		return hint.With(fmt.Errorf("branch %q of %s has a sandbox", d.Branch(), d.Repo), "delete that one, which is kept too, and restore this one: %s && %s", remove, again)
	case left != "" && left != d.Workspace.Name:
		return hint.With(fmt.Errorf("branch %q of %s has a workspace that another sandbox left", d.Branch(), d.Repo),
			"set that one aside, and restore this one: %s && %s && %s", a.lineFor(ctx, d.Sandbox)("create", d.Branch()), remove, again)
	}
	if err := c.Restore(ctx, d); err != nil {
		return fmt.Errorf("restore sandbox %q: %w", d.Branch(), err)
	}
	if err := a.awaitReady(ctx, c, d.Sandbox, defaultPatience); err != nil {
		return fmt.Errorf("it is restored, but %w", err)
	}
	fmt.Fprintln(a.Out, plain.Line(fmt.Sprintf("Sandbox %q of %s is restored and ready. Network mode: %s.", d.Branch(), d.Repo, d.Mode())))
	return nil
}

// deleted lists the deleted sandboxes that --repo leaves, the last one first.
func (a *app) deleted(ctx context.Context, c *cluster.Cluster) ([]cluster.Deleted, error) {
	only, err := a.chosenRepo(ctx)
	if err != nil {
		return nil, err
	}
	all, err := c.Deleted(ctx)
	return slices.DeleteFunc(all, func(d cluster.Deleted) bool { return only != repo.Repo{} && d.Repo != only }), err
}

// findDeleted is findOwn among the deleted. It returns every copy of the branch, or else missing.
func (a *app) findDeleted(ctx context.Context, c *cluster.Cluster, name string, missing error) ([]cluster.Deleted, error) {
	all, err := a.deleted(ctx, c)
	if err != nil {
		return nil, err
	}
	var branches []cluster.Sandbox
	for _, d := range all {
		if !slices.ContainsFunc(branches, d.SameBranch) {
			branches = append(branches, d.Sandbox)
		}
	}
	matches := a.matching(ctx, branches, name)
	if len(matches) == 0 {
		return nil, missing
	}
	s, err := a.only(ctx, matches, true)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(d cluster.Deleted) bool { return !d.SameBranch(s) }), nil
}
