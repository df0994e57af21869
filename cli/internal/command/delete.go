package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/dialog"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/summary"
	"cage.dev/cage/cli/internal/ui"
)

func newDelete(e *env) *cobra.Command {
	var force, purge bool
	cmd := &cobra.Command{
		Use:   "delete BRANCH...",
		Short: "Remove sandboxes, and keep their files for seven days",
		Long: `Remove a sandbox. Its files and settings stay for seven days, in which "cage restore"
brings it back. It refuses when the sandbox has uncommitted changes, stashes or unpushed
commits, or when it cannot look. The branch on the git host stays.
With --purge the files go at once; so do those of a sandbox that is deleted already.`,
		Example: "  cage delete fix-login\n  cage delete fix-login --purge",
		Aliases: []string{"rm", "remove"},
		RunE: e.onService(func(ctx context.Context, svc *sandbox.Service, args []string) error {
			found, err := svc.FindAll(ctx, args, true)
			if purge && len(args) == 1 && errors.Is(err, sandbox.ErrNotFound) {
				return purgeDeleted(ctx, e, svc, args[0], err)
			}
			if err == nil && len(args) == 0 {
				err = confirmDeletion(ctx, e, found)
			}
			if err != nil {
				return err
			}
			return deleteEach(ctx, e, found, force, purge)
		}),
	}
	takesAll(cmd, "every sandbox; in a checkout, of its repository")
	cmd.Flags().BoolVarP(&e.Yes, "yes", "y", false, "with --all, do not ask")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not look for work that exists nowhere else")
	cmd.Flags().BoolVar(&purge, "purge", false, "free its space at once; this cannot be undone")
	return cmd
}

func confirmDeletion(ctx context.Context, e *env, sandboxes []sandbox.Sandbox) error {
	if len(sandboxes) == 0 {
		e.Say("There is no sandbox to delete.")
		return nil
	}
	for _, s := range sandboxes {
		e.Say("  %s of %s", s.Branch(), s.Repo)
	}
	if err := e.Confirm(ctx, "Delete these?"); err != nil {
		return fmt.Errorf("nothing was deleted: %w", err)
	}
	return nil
}

func deleteEach(ctx context.Context, e *env, sandboxes []sandbox.Sandbox, force, purge bool) error {
	return sandbox.Each(sandboxes, func(s sandbox.Sandbox) error {
		keptUntil, err := s.Delete(ctx, force, purge)
		if keptUntil.IsZero() {
			return e.done(err, "Sandbox %q of %s is deleted for good.", s.Branch(), s.Repo)
		}
		return e.done(err, "Sandbox %q of %s is deleted. Until %s, this brings it back: %s", s.Branch(), s.Repo, localTime(keptUntil), s.Command("restore"))
	})
}

func newPrune(e *env) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Delete the sandboxes whose pull request is merged or closed",
		Long: `Delete the sandboxes whose pull request is merged or closed, as "cage delete" does; in a
checkout, those of its repository. One whose agent is at work, or that has unsaved work, stays.
A stopped sandbox is started for a moment, to ask about its pull request.`,
		Example:    "  cage prune --dry-run\n  cage prune --yes",
		SuggestFor: []string{"clean", "gc"},
		RunE: e.onService(func(ctx context.Context, svc *sandbox.Service, _ []string) error {
			found, err := svc.Prunable(ctx)
			if err == nil && dryRun {
				for _, s := range found {
					e.Out.Line("%s of %s: %s%s", s.Branch(), s.Repo, s.Status.PullRequest.URL, summary.PullRequestEnd(s.Status.PullRequest))
				}
				return nil
			}
			if err == nil {
				err = confirmDeletion(ctx, e, found)
			}
			if err != nil {
				return err
			}
			return deleteEach(ctx, e, found, false, false)
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only list them")
	cmd.Flags().BoolVarP(&e.Yes, "yes", "y", false, "do not ask")
	return cmd
}

// purgeDeleted returns missing if no sandbox was deleted from the branch.
func purgeDeleted(ctx context.Context, e *env, svc *sandbox.Service, branch string, missing error) error {
	purged, err := svc.Purge(ctx, branch)
	for _, d := range purged {
		e.Say("Sandbox %q of %s, deleted %s, is gone for good.", d.Branch(), d.Repo, localTime(d.At))
	}
	if len(purged) == 0 {
		return cmp.Or(err, missing)
	}
	return err
}

func newRestore(e *env) *cobra.Command {
	var volume string
	cmd := &cobra.Command{
		Use:   "restore BRANCH",
		Short: "Bring back a deleted sandbox",
		Long: `Bring back the sandbox that was last deleted from a branch, with its files, conversations,
log and rules, and start it. "cage workspaces --deleted" lists those that are kept.`,
		Example:           "  cage restore fix-login",
		SuggestFor:        []string{"undo", "undelete"},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: e.onService(func(ctx context.Context, svc *sandbox.Service, args []string) error {
			s, err := svc.Restore(ctx, args[0], volume)
			if err == nil {
				e.Out.Line("Sandbox %q of %s is restored and ready. Network mode: %s.", s.Branch(), s.Repo, s.Mode())
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&volume, "volume", "", "restore the one on this `volume`, and not the last")
	return cmd
}

func newWorkspaces(e *env) *cobra.Command {
	var asJSON, ofDeleted, force bool
	cmd := &cobra.Command{
		Use:   "workspaces",
		Short: "List the workspaces that outlived their sandboxes",
		Long: `List the workspaces that "kubectl delete" left. A new sandbox on the same branch gets its
workspace back. With --deleted, list those that "cage delete" keeps for "cage restore".`,
		Example: "  cage workspaces\n  cage workspaces --deleted",
		RunE: e.onService(func(ctx context.Context, svc *sandbox.Service, _ []string) error {
			shown, deleted, err := svc.Workspaces(ctx)
			if err != nil {
				return err
			}
			if ofDeleted {
				shown = deleted
			} else if len(deleted) > 0 && !asJSON {
				defer e.Say("See the %s that can be restored with: %s", dialog.Count(len(deleted), "deleted one"), e.cage("workspaces", "--deleted"))
			}
			if asJSON {
				return ui.JSON(e.Out, shown)
			}
			return printWorkspaces(e, shown, ofDeleted)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().BoolVar(&ofDeleted, "deleted", false, "list those of deleted sandboxes, which can be restored")
	remove := &cobra.Command{
		Use:     "remove BRANCH",
		Aliases: []string{"delete", "rm"},
		Short:   "Remove such a workspace, with whatever work is in it",
		Long:    "Remove such a workspace, with whatever work is in it. The name of a volume can stand for BRANCH.",
		Example: "  cage workspaces remove fix-login --force",
		RunE: e.onService(func(ctx context.Context, svc *sandbox.Service, args []string) error {
			w, err := svc.RemoveWorkspace(ctx, args[0], force)
			return e.done(err, "Workspace %q of %s is removed.", w.Branch, w.Repo)
		}),
	}
	remove.Flags().BoolVar(&force, "force", false, "remove it, though cage cannot look inside")
	cmd.AddCommand(remove)
	return cmd
}

func printWorkspaces(e *env, shown []cluster.Workspace, ofDeleted bool) error {
	none, last := "No workspace is without its sandbox.", "AGE"
	if ofDeleted {
		none, last = "No deleted sandbox is kept.", "KEPT UNTIL"
	}
	if len(shown) == 0 {
		e.Say("%s", none)
		return nil
	}
	rows := [][]string{{"BRANCH", "REPOSITORY", "VOLUME", last}}
	for _, w := range shown {
		when := duration.HumanDuration(time.Since(w.Created))
		if ofDeleted && w.Expires.IsZero() {
			when = "removed"
		} else if ofDeleted {
			when = localTime(w.Expires)
		}
		rows = append(rows, []string{w.Branch, w.Repo, w.Name, when})
	}
	return e.Out.Table(rows)
}
