package push

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/dispatcher/internal/mirror"
	"cage.dev/cage/dispatcher/internal/wire"
)

// headTimeout is how long Diff waits for a git host before it makes do with the mirror.
const headTimeout = 10 * time.Second

// Diff writes, as a patch, all that the branch upstream has changed since it left its base.
// Nothing in it comes from the workspace.
func (p *Pusher) Diff(ctx context.Context, style agentcmd.DiffStyle, w io.Writer) error {
	release, err := p.Store.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	pushed := p.Store.record()
	if !p.Store.mirror.Exists() && pushed.LastPush == nil {
		return nil // This sandbox has never pushed, and may not be able to.
	}
	a := &attempt{Pusher: p, defaultBranch: pushed.DefaultBranch}
	if err := a.look(ctx); err != nil {
		return err
	}
	if a.findBases(ctx, true) != nil {
		if err := a.findBases(ctx, false); err != nil {
			return err
		}
	}
	if a.quarantine, err = p.Store.mirror.Quarantine(p.Limits); err != nil {
		return err
	}
	defer a.quarantine.Close()
	tip, exists := a.refs[wire.Heads+p.Policy.Branch]
	if !exists && pushed.LastPush != nil { // The branch has been deleted since.
		kept, err := a.quarantine.UpstreamCommit(ctx, wire.ID(pushed.LastPush.Commit))
		if err != nil {
			return err
		}
		tip = cmp.Or(kept...)
	}
	if tip == "" {
		return nil
	}
	bases, err := a.bases(ctx)
	if err == nil && len(bases) > 0 {
		bases, err = a.quarantine.MergeBases(ctx, tip, bases[0])
	}
	if err != nil {
		return err
	}
	return a.quarantine.Patch(ctx, cmp.Or(append(bases, mirror.EmptyTree)...), tip, style, w)
}

// look learns upstream's state, or else the state that the mirror last saw.
func (a *attempt) look(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, headTimeout)
	defer cancel()
	head, err := a.Forge.Head(asking)
	if err == nil {
		a.defaultBranch = head.Branch
		if a.refs, err = a.Store.sync(a.Forge, nil); err == nil {
			return nil
		}
	}
	refs, mirrorErr := a.Store.mirror.Refs(ctx)
	if _, exists := refs[wire.Heads+a.Policy.Branch]; mirrorErr != nil || exists && a.defaultBranch == "" {
		return errors.Join(err, mirrorErr)
	}
	a.refs = refs
	return nil
}
