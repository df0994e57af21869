// Package push stands between the agent's git push and the git host.
//
// It checks the ref updates, indexes the pack into a quarantine, checks the
// history and the protected paths, scans every object that upstream lacks, and
// sends exactly those, with a lease on the old tip. The agent's pack goes nowhere.
package push

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/protected"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/mirror"
	"cage.dev/cage/dispatcher/internal/rules"
	"cage.dev/cage/dispatcher/internal/upstream"
	"cage.dev/cage/dispatcher/internal/wire"
	"cage.dev/cage/egress/scan"
)

// deadline bounds one push, from its pack's first byte to upstream's answer.
const deadline = 30 * time.Minute

// DefaultLimits returns the limits of the shipped dispatcher.
func DefaultLimits() mirror.Limits {
	return mirror.Limits{Pack: 1 << 30, Object: 100 << 20, Total: 2 << 30, Objects: 500_000}
}

// Pusher serves pushes under one policy.
type Pusher struct {
	Policy    policy.Dispatcher
	Protected protected.Paths
	Limits    mirror.Limits
	Forge     *upstream.Client
	Gate      Gate
	Store     *Store
	Log       *audit.Log
	// Names, from NewNames, finds secrets in what a refusal would repeat.
	Names *scan.Scanner
	// Confirm runs just before the upstream push that adds these commits. Any error rejects the push.
	Confirm func(ctx context.Context, added []wire.ID) error
	// Rewindable reports whether the git host lets the branch lose commits. It is nil for a git host
	// that Confirm does not ask about protection.
	Rewindable func(ctx context.Context) (bool, error)
	// Denied is called when the git host will not list its refs.
	Denied func()
}

// attempt is one push of the own branch.
type attempt struct {
	*Pusher
	update wire.Update
	dryRun bool
	// stale says that the push expects another tip than upstream has.
	stale      bool
	quarantine *mirror.Quarantine
	// ad, refs and defaultBranch are upstream's state when the push began.
	ad            wire.Advertisement
	refs          wire.Refs
	defaultBranch string
	// baseRefs are refs or, in a fork, those with the branches of its upstream laid over them.
	baseRefs wire.Refs
	// said is for the agent to read, before any refusal.
	said     string
	progress progress
}

// run returns nil only if upstream has accepted the update, or a dry run has passed every check.
// It calls received once the pack is read.
func (a *attempt) run(ctx context.Context, pack io.Reader, received func()) error {
	release, err := a.Store.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	if a.quarantine, err = a.Store.mirror.Quarantine(a.Limits); err != nil {
		return err
	}
	defer a.quarantine.Close()
	if err := a.quarantine.Receive(pack); err != nil {
		return err
	}
	received()
	err = a.examineAndSend(ctx)
	if isFault(err) && a.Store.mirror.DiscardIfDamaged(ctx) {
		return errors.New("the mirror of the repository was damaged, and the next push fetches it afresh")
	}
	return err
}

func (a *attempt) examineAndSend(ctx context.Context) error {
	if err := a.catchUp(ctx); err != nil {
		return err
	}
	objects, err := a.newObjects(ctx)
	if a.stale = a.refs.Tip(a.update.Ref) != a.update.Old; a.stale {
		return a.refuseStale(ctx, objects)
	}
	if err != nil {
		return err
	}
	discarded, err := a.checkDiscards(ctx)
	if err != nil {
		return err
	}
	if err := a.checkProtected(ctx); err != nil {
		return err
	}
	// The pack is made meanwhile, and goes nowhere unless the scan passes.
	packing, cancel := context.WithCancel(ctx)
	pack := sync.OnceValues(func() (string, error) { return a.quarantine.Pack(packing, objects) })
	var packer sync.WaitGroup
	defer packer.Wait()
	defer cancel()
	if !a.dryRun {
		packer.Go(func() { _, _ = pack() })
	}
	if err := a.scan(ctx, objects); err != nil {
		return err
	}
	return a.send(ctx, len(objects), pack, discarded)
}

// catchUp learns upstream's state, and refuses a push that would move its default branch, or any other.
func (a *attempt) catchUp(ctx context.Context) error {
	head, err := a.Forge.Head(ctx)
	if err != nil {
		return err
	}
	if a.ad, err = a.Forge.Refs(ctx); err != nil {
		return err
	}
	// A server that does not name its default branch gives it away by its tip.
	if head.Branch == a.Policy.Branch || head.Branch == "" && head.Tip == a.ad.Refs.Tip(a.update.Ref) {
		return &refusal.Error{Rule: rules.DefaultBranch, Why: "it is the repository's default branch", Hint: "ask the user for a sandbox on another branch"}
	}
	if head.OwnTarget != "" {
		return &refusal.Error{Rule: rules.SymbolicRef, Why: fmt.Sprintf("it is a symbolic ref, so the push would move %q", head.OwnTarget),
			Hint: "ask the user for a sandbox on another branch"}
	}
	a.defaultBranch = head.Branch
	if a.refs, err = a.Store.sync(a.Forge, a.ad.Refs); err != nil {
		return err
	}
	return a.findBases(ctx, true)
}

// findBases sets baseRefs, in a fork from the mirror as it is or, with fetch, as its upstream is now.
func (a *attempt) findBases(ctx context.Context, fetch bool) error {
	if a.baseRefs = a.refs; a.Policy.Home() == a.Policy.Repo {
		return nil
	}
	if fetch {
		if err := a.Store.mirror.FetchParent(a.Store.life, a.Forge.Remote(), a.Policy.Upstream.CloneURL()); err != nil {
			return &upstream.Error{Access: report.ForgeUnreachable, Message: "the fork's upstream cannot be fetched: " + a.Forge.Scrub(err.Error())}
		}
	}
	parent, err := a.Store.mirror.ParentRefs(ctx, a.defaultBranch)
	a.baseRefs = maps.Clone(a.refs)
	maps.Copy(a.baseRefs, parent)
	return err
}

// newObjects indexes the pack, and lists what upstream lacks.
func (a *attempt) newObjects(ctx context.Context) ([]mirror.Object, error) {
	if err := a.quarantine.Index(ctx, a.update.New); err != nil {
		return nil, err
	}
	objects, err := a.quarantine.Lacking(ctx, a.update.New, a.tips())
	if err == nil {
		err = a.checkSizes(ctx, objects)
	}
	if err != nil {
		return nil, err
	}
	return objects, nil
}

// refuseStale examines a push that can never land, and first names what a rebase would not
// fix. It is also how "cage verify" tries the guards without moving anything.
func (a *attempt) refuseStale(ctx context.Context, objects []mirror.Object) error {
	known, err := a.quarantine.UpstreamCommit(ctx, a.update.Old)
	if len(known) == 0 {
		a.update.Old = wire.Zero
	}
	if err == nil && len(objects) > 0 {
		err = a.checkProtected(ctx)
	}
	if err != nil {
		return err
	}
	if err := a.scan(ctx, objects); err != nil {
		return err
	}
	return &refusal.Error{Rule: rules.Stale, Why: "the branch has moved upstream", Hint: "git pull --rebase, then push again"}
}

// tips returns all that upstream's branches and tags point to.
func (a *attempt) tips() []wire.ID { return slices.Compact(slices.Sorted(maps.Values(a.refs))) }

// known adds to tips those of a fork's upstream. What they reach is no news, though the fork may have to be sent it.
func (a *attempt) known() []wire.ID {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(a.tips(), maps.Values(a.baseRefs)))))
}

func (a *attempt) checkSizes(ctx context.Context, objects []mirror.Object) error {
	var total int64
	for _, o := range objects {
		if o.Size > a.Limits.Object {
			return mirror.LimitError(fmt.Sprintf("%s is larger than %s", a.place(ctx, o), mirror.Size(a.Limits.Object)))
		}
		if total += o.Size; total > a.Limits.Total {
			return mirror.LimitError("the new objects hold more than " + mirror.Size(a.Limits.Total))
		}
	}
	return nil
}

// isFault reports whether err may stem from the mirror, not from a rule or the git host.
func isFault(err error) bool {
	return err != nil && !errors.As(err, new(*refusal.Error)) && !errors.As(err, new(*upstream.Error)) && !errors.As(err, new(mirror.LimitError))
}
