package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

// Restore brings back the sandbox that was last deleted from a branch, or the one on the named volume, and starts it.
func (svc *Service) Restore(ctx context.Context, branch, volume string) (Sandbox, error) {
	copies, err := svc.findDeleted(ctx, branch)
	if err != nil {
		return Sandbox{}, err
	}
	i := slices.IndexFunc(copies, func(d cluster.Deleted) bool { return volume == "" || d.Workspace.Name == volume })
	if i < 0 {
		missing := fmt.Errorf("no deleted sandbox of branch %q is kept", branch)
		if len(copies) > 0 {
			missing = fmt.Errorf("on volume %q, %w", volume, missing)
		}
		return Sandbox{}, hint.With(missing, "see those that are with: %s", svc.Cage("workspaces", "--deleted"))
	}
	s := Sandbox{copies[i].Sandbox, svc}
	if err := s.checkBranchIsFree(ctx, copies[i].Workspace.Name); err != nil {
		return s, err
	}
	if err := svc.Cluster.Restore(ctx, copies[i]); err != nil {
		return s, fmt.Errorf("restore sandbox %q: %w", s.Branch(), err)
	}
	if err := s.awaitReady(ctx, StartTimeout); err != nil {
		return s, fmt.Errorf("it is restored, but %w", err)
	}
	return s, nil
}

// checkBranchIsFree returns nil if a new sandbox on s's branch would get that volume, or none.
func (s Sandbox) checkBranchIsFree(ctx context.Context, volume string) error {
	live, liveErr := s.svc.all(ctx)
	left, leftErr := s.svc.Cluster.LeftWorkspace(ctx, s.Sandbox)
	swap := s.Command("delete") + " && " + s.Command("restore", "--volume", volume)
	switch {
	case slices.ContainsFunc(live, s.SameBranch):
		return hint.With(fmt.Errorf("branch %q of %s has a sandbox", s.Branch(), s.Repo), "delete that one, which is kept too, and restore this one: %s", swap)
	case left != "" && left != volume:
		return hint.With(fmt.Errorf("branch %q of %s has a workspace that another sandbox left", s.Branch(), s.Repo),
			"set that one aside, and restore this one: %s && %s", s.Command("create"), swap)
	}
	return cmp.Or(liveErr, leftErr)
}

// Purge frees the space of the sandboxes that were deleted from a branch, and returns them.
func (svc *Service) Purge(ctx context.Context, branch string) ([]cluster.Deleted, error) {
	copies, err := svc.findDeleted(ctx, branch)
	for i, d := range copies {
		if err := svc.Cluster.RemoveWorkspace(ctx, d.Workspace.Name); err != nil {
			return copies[:i], err
		}
	}
	return copies, err
}

// deleted lists the deleted sandboxes that --repo leaves, the last one first.
func (svc *Service) deleted(ctx context.Context) ([]cluster.Deleted, error) {
	all, err := svc.Cluster.Deleted(ctx)
	return slices.DeleteFunc(all, func(d cluster.Deleted) bool { return svc.Place.Excludes(d.Repo) }), err
}

// findDeleted is FindOwn among the deleted. It returns every copy of the branch.
func (svc *Service) findDeleted(ctx context.Context, name string) ([]cluster.Deleted, error) {
	all, err := svc.deleted(ctx)
	var branches []cluster.Sandbox
	for _, d := range all {
		if !slices.ContainsFunc(branches, d.SameBranch) {
			branches = append(branches, d.Sandbox)
		}
	}
	matches := pick(branches, name, svc.Place.Checkout)
	if err != nil || len(matches) == 0 {
		return nil, err
	}
	s, err := svc.only(matches, true)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(d cluster.Deleted) bool { return !d.SameBranch(s.Sandbox) }), nil
}

// Workspaces lists those that "kubectl delete" left, and those of deleted sandboxes.
func (svc *Service) Workspaces(ctx context.Context) (left, deleted []cluster.Workspace, err error) {
	left, leftErr := svc.Cluster.LeftWorkspaces(ctx)
	left = slices.DeleteFunc(left, func(w cluster.Workspace) bool { return svc.Place.Excludes(repoOf(w)) })
	kept, err := svc.deleted(ctx)
	deleted = []cluster.Workspace{}
	for _, d := range kept {
		deleted = append(deleted, d.Workspace)
	}
	return left, deleted, cmp.Or(leftErr, err)
}

func repoOf(w cluster.Workspace) repo.Repo {
	r, _ := repo.Parse(w.Repo) // The operator wrote it.
	return r
}

// RemoveWorkspace removes one that has no sandbox. name is its branch's or its volume's.
func (svc *Service) RemoveWorkspace(ctx context.Context, name string, force bool) (w cluster.Workspace, err error) {
	left, deleted, err := svc.Workspaces(ctx)
	if err != nil {
		return w, err
	}
	left = slices.DeleteFunc(left, func(w cluster.Workspace) bool { return w.Branch != name && w.Name != name })
	if i := slices.IndexFunc(deleted, func(w cluster.Workspace) bool { return w.Name == name }); i >= 0 && len(left) == 0 {
		left, force = deleted[i:i+1], true // Its sandbox has been looked at and deleted.
	}
	switch {
	case len(left) == 0:
		return w, hint.With(fmt.Errorf("no workspace of branch %q is without its sandbox", name), "see them all with: %s", svc.Cage("workspaces"))
	case len(left) > 1:
		return w, hint.With(fmt.Errorf("%d workspaces are on a branch %q", len(left), name), "add --repo URL")
	}
	w = left[0]
	switch {
	case w.Name != name && svc.Place.Foreign(repoOf(w)):
		return w, hint.With(fmt.Errorf("workspace %q is of %s, and this checkout is not", name, repoOf(w)), "if you mean that one, add --repo %s", w.Repo)
	case !force:
		return w, hint.With(fmt.Errorf("cannot look for unsaved work in workspace %q, which has no sandbox", name),
			"look with %s, or add --force to lose whatever is there", svc.Cage("create", w.Branch, "--repo", w.Repo))
	}
	return w, svc.Cluster.RemoveWorkspace(ctx, w.Name)
}
