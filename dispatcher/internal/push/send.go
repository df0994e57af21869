package push

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/answer"
	"cage.dev/cage/dispatcher/internal/rules"
	"cage.dev/cage/dispatcher/internal/wire"
	"cage.dev/cage/internal/hostapi"
)

// send passes on a push that has been examined, unless the git host's own state forbids it.
func (a *attempt) send(ctx context.Context, objects int, packed func() (string, error), discarded []wire.ID) error {
	added, err := a.quarantine.Commits(ctx, a.update.New, append(a.baseTips(), a.oldTip()...))
	if err != nil {
		return err
	}
	var pack string
	if !a.dryRun {
		if pack, err = packed(); err != nil {
			return err
		}
	}
	if err := a.confirm(ctx, added); err != nil {
		return err
	}
	if a.dryRun {
		return a.record(rules.DryRun, a.update, objects)
	}
	if err := a.createBranch(ctx, added); err != nil {
		return err
	}
	// The commits are recorded first: after a kill or a lost reply, upstream may have them.
	before := a.Store.record()
	before.DefaultBranch = a.defaultBranch
	if err := a.Store.save(before.with(added)); err != nil {
		return err
	}
	if err := a.record(rules.OwnBranch, a.update, objects); err != nil {
		return errors.Join(err, a.Store.save(before))
	}
	outcome, err := a.Forge.Push(ctx, a.ad, a.update, pack)
	a.said += outcome.Messages
	if err != nil {
		return err
	}
	if outcome.Reason != "" {
		return errors.Join(a.turnedDown(outcome), a.Store.save(before))
	}
	// The push has landed, so nothing from here on can fail it.
	err = a.Store.save(before.with(added).landed(a.update.New, discarded))
	if err = errors.Join(err, a.quarantine.Adopt(context.WithoutCancel(ctx), pack, a.update)); err != nil {
		slog.Error("note the push", "error", err)
	}
	return nil
}

// createBranch makes a new branch at a commit of the base, and asks about it again. GitHub
// says whether a protection pattern covers a branch only once that branch exists.
func (a *attempt) createBranch(ctx context.Context, added []wire.ID) error {
	if a.Rewindable == nil || a.update.Old != wire.Zero {
		return nil
	}
	start, err := a.start(ctx)
	if err != nil || start == wire.Zero || start == a.update.New {
		return err
	}
	empty, err := a.quarantine.Pack(ctx, nil)
	if err != nil {
		return err
	}
	creation := wire.Update{Ref: a.update.Ref, Old: wire.Zero, New: start}
	if err := a.record(rules.NewBranch, creation, 0); err != nil {
		return err
	}
	outcome, err := a.Forge.Push(ctx, a.ad, creation, empty)
	if err != nil || outcome.Reason != "" {
		a.said += outcome.Messages
	}
	if err != nil {
		return err
	}
	if outcome.Reason != "" {
		return a.turnedDown(outcome)
	}
	a.update.Old = start
	if err = a.confirm(ctx, added); err != nil {
		a.said += fmt.Sprintf("cage: the branch now exists at commit %s of its base, with none of your commits\n", start.Short())
	}
	return err
}

// start returns the commit to create the branch at, or Zero in an empty repository. That is the base's
// tip, which the agent does not choose, unless the git host would not let the branch go on from there.
func (a *attempt) start(ctx context.Context) (wire.ID, error) {
	// A fork may lack its upstream's commits.
	own := attempt{Pusher: a.Pusher, quarantine: a.quarantine, refs: a.refs, baseRefs: a.refs, defaultBranch: a.defaultBranch}
	tips, err := own.bases(ctx)
	if err != nil || len(tips) == 0 {
		return wire.Zero, err
	}
	common, err := a.quarantine.MergeBases(ctx, a.update.New, tips[0])
	if err != nil || len(common) == 0 || common[0] == tips[0] {
		return tips[0], err
	}
	rewindable, err := a.Rewindable(ctx)
	if err != nil {
		return wire.Zero, a.unknown(err)
	}
	if rewindable {
		return tips[0], nil
	}
	return common[0], nil
}

func (a *attempt) confirm(ctx context.Context, added []wire.ID) error {
	err := a.Confirm(ctx, added)
	if err == nil || errors.As(err, new(*refusal.Error)) {
		return err
	}
	return a.unknown(err)
}

func (a *attempt) unknown(err error) error {
	hint := "try again in a moment"
	if until := hostapi.LimitedUntil(err); !until.IsZero() {
		hint = "your commits are safe in the workspace; push again after " + until.UTC().Format("15:04 UTC")
	} else if hostapi.Denied(err) {
		hint = "your commits are safe in the workspace; ask the user to check the token with: cage doctor"
	}
	return &refusal.Error{Rule: rules.BranchUnknown, Hint: hint,
		Why: "it is not known whether the branch is protected or set to merge itself: " + a.Forge.Scrub(err.Error())}
}

func (a *attempt) turnedDown(outcome wire.Outcome) error {
	refused := &refusal.Error{Rule: rules.Upstream, Why: a.Policy.Repo.Host + " refused it: " + outcome.Reason}
	if strings.Contains(outcome.Reason+outcome.Messages, "without `workflow") {
		refused.Hint = "the push brings a change to .github/workflows, as a merge or a rebase of the base can; " +
			"ask the user to give the token the workflow scope, or the permission to write Workflows"
	}
	return refused
}

// record writes the audit line for an update that rule allows.
func (a *attempt) record(rule string, u wire.Update, objects int) error {
	detail := fmt.Sprintf("%s..%s, %d objects", u.Old.Short(), u.New.Short(), objects)
	if refused := answer.Allowed(a.Log, audit.Record{Action: action, Target: u.Ref, Rule: rule, Detail: detail}); refused != nil {
		return refused
	}
	return nil
}
