package push

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/mirror"
	"cage.dev/cage/dispatcher/internal/rules"
	"cage.dev/cage/dispatcher/internal/wire"
)

// oldTip is empty if the push creates the branch.
func (a *attempt) oldTip() []wire.ID {
	if a.update.Old == wire.Zero {
		return nil
	}
	return []wire.ID{a.update.Old}
}

// branchTip is empty if there is no such branch, or if it is the one that the agent moves.
func (a *attempt) branchTip(name string) []wire.ID {
	if tip, exists := a.baseRefs[wire.Heads+name]; exists && name != a.Policy.Branch {
		return []wire.ID{tip}
	}
	return nil
}

// baseTips are the tips of the base and default branches. What they reach is not the branch's own work.
func (a *attempt) baseTips() []wire.ID {
	return append(a.branchTip(a.Policy.Base), a.branchTip(a.defaultBranch)...)
}

// checkDiscards applies forcePush, and returns the commits that the push drops from the branch.
func (a *attempt) checkDiscards(ctx context.Context) ([]wire.ID, error) {
	if a.update.Old == wire.Zero {
		return nil, nil
	}
	kept, mode := []wire.ID{a.update.New}, a.Policy.ForcePush
	if slices.Contains(a.Policy.ForcePushOver, string(a.update.Old)) {
		mode = policy.ForceAlways
	}
	if mode == policy.ForceOwn {
		kept = append(kept, a.baseTips()...)
	}
	discarded, err := a.quarantine.Commits(ctx, a.update.Old, kept)
	if err != nil || mode == policy.ForceAlways {
		return discarded, err
	}
	own := a.Store.record()
	for _, commit := range discarded {
		why := "and this sandbox cannot force-push"
		if mode == policy.ForceOwn {
			if own.has(commit) {
				continue
			}
			why = "which this sandbox did not push"
		}
		return nil, &refusal.Error{
			Rule: rules.ForcePush, Why: fmt.Sprintf("it would discard commit %s, %s", commit.Short(), why),
			Grants: []approval.Grant{{ForcePushOver: string(a.update.Old)}},
			Hint: "keep that commit by merging it, which works after a rebase or an amend too: " +
				plain.Command("git", "pull", "--no-rebase", "--no-edit", "origin", a.Policy.Branch) + "; resolve any conflict, then push without --force",
		}
	}
	return discarded, nil
}

// checkProtected refuses a protected path that differs from each of its trusted versions.
func (a *attempt) checkProtected(ctx context.Context) error {
	if a.Protected.Empty() {
		return nil
	}
	// The old tip settles most pushes, without a walk through history for the merge base.
	var changed []string
	compare := func(trusted []wire.ID) error {
		for _, version := range trusted {
			paths, err := a.protectedChanges(ctx, version)
			if err != nil {
				return err
			}
			if changed != nil {
				paths = slices.DeleteFunc(paths, func(p string) bool { _, both := slices.BinarySearch(changed, p); return !both })
			}
			changed = paths
		}
		return nil
	}
	if err := compare(a.oldTip()); err != nil || changed != nil && len(changed) == 0 {
		return err
	}
	bases, err := a.mergeBases(ctx)
	if err != nil {
		return err
	}
	trusted := append(a.oldTip(), bases...)
	if len(trusted) == 0 {
		bases = []wire.ID{mirror.EmptyTree}
	}
	if err := compare(bases); err != nil || len(changed) == 0 {
		return err
	}
	var names []string
	var grants []approval.Grant
	for _, path := range changed[:min(len(changed), maxListed)] {
		shown := a.show(ctx, path)
		if names = append(names, strconv.Quote(shown)); plain.Line(shown) == path { // The user must see what they allow.
			grants = append(grants, approval.Grant{Path: path})
		}
	}
	if more := len(changed) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	undo := "git rm -r PATH"
	if len(trusted) > 0 {
		undo = fmt.Sprintf("git restore --source=%s --staged --worktree PATH", trusted[0].Short())
	}
	return &refusal.Error{
		Grants: grants,
		Rule:   rules.ProtectedPath, Why: "it changes what only a person may change, unless git.unprotectedPaths lists it: " + strings.Join(names, ", "),
		Hint: "undo that in a new commit (" + undo + "), and describe the change in the pull request; " +
			"or ask the user to list the path in git.unprotectedPaths",
	}
}

// protectedChanges returns the sorted protected paths that differ from version. It is never nil.
func (a *attempt) protectedChanges(ctx context.Context, version wire.ID) ([]string, error) {
	changes, err := a.quarantine.Changes(ctx, version, a.update.New)
	paths := []string{}
	for _, c := range changes {
		if a.Protected.Covers(c.Path, c.IsLink) {
			paths = append(paths, c.Path)
		}
	}
	slices.Sort(paths)
	return paths, err
}

// bases returns the tip of the base branch. Where the base is a tag or a
// commit, it returns that and the default branch's tip; where it is gone, the latter.
func (a *attempt) bases(ctx context.Context) ([]wire.ID, error) {
	if tips := a.branchTip(a.Policy.Base); tips != nil {
		return tips, nil
	}
	start, named := a.refs[wire.Tags+a.Policy.Base]
	if id, err := wire.ParseID(a.Policy.Base); !named && err == nil {
		start, named = id, true
	}
	if !named {
		return a.branchTip(a.defaultBranch), nil
	}
	tips, err := a.quarantine.UpstreamCommit(ctx, start)
	return append(tips, a.branchTip(a.defaultBranch)...), err
}

// mergeBases returns the new tip's merge bases with its bases, and with what it has merged of the default branch since.
func (a *attempt) mergeBases(ctx context.Context) ([]wire.ID, error) {
	tips, err := a.bases(ctx)
	if err != nil {
		return nil, err
	}
	var bases []wire.ID
	for _, tip := range tips {
		found, err := a.quarantine.MergeBases(ctx, a.update.New, tip)
		if err != nil {
			return nil, err
		}
		bases = append(bases, found...)
	}
	main := a.branchTip(a.defaultBranch)
	if main == nil || slices.Contains(tips, main[0]) {
		return bases, nil
	}
	merged, err := a.quarantine.MergeBases(ctx, a.update.New, main[0])
	if err != nil {
		return nil, err
	}
	for _, commit := range merged {
		// One from before the base left the default branch would let a push undo what the base has changed.
		newer, err := a.quarantine.Commits(ctx, commit, tips)
		if err != nil {
			return nil, err
		}
		if len(newer) > 0 {
			bases = append(bases, commit)
		}
	}
	return bases, nil
}
