package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

type deleteFlags struct{ force, purge bool }

func (a *app) newDelete() *cobra.Command {
	var f deleteFlags
	cmd := &cobra.Command{
		Use:   "delete BRANCH",
		Short: "Remove a sandbox, and keep its files for seven days",
		Long: `Remove a sandbox. Its files and settings stay for seven days, in which "cage restore"
brings it back. It refuses when the sandbox has uncommitted changes, stashes or unpushed
commits, or when it cannot look. The branch on the git host stays.
With --purge the files go at once; so do those of a sandbox that is deleted already.`,
		Example: "  cage delete fix-login\n  cage delete fix-login --purge",
		Args:    needs("BRANCH"),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, s, err := a.findOwn(cmd.Context(), args[0])
			if f.purge && errors.Is(err, errNoSandbox) {
				return a.purge(cmd.Context(), c, args[0], err)
			} else if err != nil {
				return err
			}
			return a.delete(cmd.Context(), c, s, f)
		},
	}
	cmd.Flags().BoolVar(&f.force, "force", false, "do not look for work that exists nowhere else")
	cmd.Flags().BoolVar(&f.purge, "purge", false, "free its space at once; this cannot be undone")
	return cmd
}

func (a *app) delete(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, f deleteFlags) error {
	volume, err := c.HeldWorkspace(ctx, s)
	if err != nil {
		return err
	}
	if volume != "" && !f.force {
		if err := a.checkSaved(ctx, c, s); err != nil {
			return err
		}
	}
	if volume == "" || f.purge {
		if err := a.discard(ctx, c, s, volume); err != nil {
			return err
		}
		a.say("Sandbox %q of %s is deleted for good.", s.Branch(), s.Repo)
		return nil
	}
	if err := c.KeepTmp(ctx, s); err != nil && !f.force {
		return hint.With(err, "add --force to delete it all the same")
	}
	expires, err := c.SetAside(ctx, s, volume)
	if err != nil {
		return err
	}
	a.say("Sandbox %q of %s is deleted. Until %s, this brings it back: %s",
		s.Branch(), s.Repo, expires.Local().Format(time.DateTime), a.lineFor(ctx, s)("restore", s.Branch()))
	return nil
}

// discard removes s and, if one is named, its workspace volume.
func (a *app) discard(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, volume string) error {
	if err := c.Remove(ctx, s); err != nil || volume == "" {
		return err
	}
	return c.RemoveWorkspace(ctx, volume)
}

// checkSaved returns nil if s holds no work that exists nowhere else.
func (a *app) checkSaved(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
	var work []string
	look := func() (err error) {
		work, err = a.unsaved(ctx, c, s)
		return err
	}
	var err error
	if s.Stopped() {
		err = a.awake(ctx, c, s, look)
	} else {
		err = look() // One that is still cloning is not waited for.
	}
	if err != nil {
		return hint.With(fmt.Errorf("cannot look for unsaved work in sandbox %q: %w", s.Branch(), err), "try again once it can run, or add --force")
	}
	for _, item := range work {
		a.say("%s", item)
	}
	if len(work) > 0 {
		return hint.With(fmt.Errorf("sandbox %q of %s has work that exists nowhere else", s.Branch(), s.Repo), "push it, or add --force")
	}
	return nil
}

// unsaved lists the work that would go with a sandbox. With no forge, that includes what it has pushed and nobody has pulled.
func (a *app) unsaved(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) ([]string, error) {
	work, err := c.Unsaved(ctx, s)
	if err != nil || !s.Repo.IsLocal() {
		return work.Items, err
	}
	tip, err := pushedTip(ctx, c, s)
	if here, _ := a.checkout(ctx); tip != "" && (!here.Is(s.Repo) || !here.Holds(ctx, tip)) {
		work.Items = append(work.Items, fmt.Sprintf("not pulled into this folder: %.12s (%s)", tip, a.line("pull", s.Branch())))
	}
	return work.Items, err
}

// purge frees the space of the sandboxes that were deleted from a branch. Without one, it returns missing.
func (a *app) purge(ctx context.Context, c *cluster.Cluster, branch string, missing error) error {
	copies, err := a.findDeleted(ctx, c, branch, missing)
	for _, d := range copies {
		if err := c.RemoveWorkspace(ctx, d.Workspace.Name); err != nil {
			return err
		}
		a.say("Sandbox %q of %s, deleted %s, is gone for good.", d.Branch(), d.Repo, d.At.Local().Format(time.DateTime))
	}
	return err
}
