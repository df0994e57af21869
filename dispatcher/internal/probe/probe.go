// Package probe keeps track of whether the sandbox can work on its repository.
package probe

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/upstream"
	"cage.dev/cage/dispatcher/internal/wire"
)

const (
	// timeout lets "cage create" report a git host that hangs within seconds.
	timeout = 8 * time.Second
	// A failing repository is asked again after a tenth of the time that it has been failing, within these bounds.
	minPause, maxPause = 2 * time.Second, time.Minute
	// recheck is the pause while all is well.
	recheck = 5 * time.Minute
)

// Forge is asked for the default branch.
type Forge interface {
	Head(ctx context.Context) (wire.Head, error)
}

// Prober watches one repository under one policy.
type Prober struct {
	forge  Forge
	branch string
	lacks  func(context.Context) ([]string, error)
	doubts chan struct{}
	last   atomic.Pointer[report.Repository]
}

// New returns a Prober for the sandbox on branch. lacks says what its token cannot do.
func New(forge Forge, branch string, lacks func(context.Context) ([]string, error)) *Prober {
	p := &Prober{forge: forge, branch: branch, lacks: lacks, doubts: make(chan struct{}, 1)}
	p.last.Store(&report.Repository{})
	return p
}

// Repository returns the last outcome at once. It is empty before the first.
func (p *Prober) Repository() report.Repository { return *p.last.Load() }

// Doubt brings the next probe of a reachable repository forward. However often
// it is called, probes stay minPause apart.
func (p *Prober) Doubt() {
	select {
	case p.doubts <- struct{}{}:
	default:
	}
}

// Run probes until ctx ends, and calls reachable after each probe that succeeds.
func (p *Prober) Run(ctx context.Context, reachable func()) {
	lastWell, sufficient := time.Now(), false
	for {
		state, retryAfter := p.ask(ctx)
		if state.Access == report.Reachable && !sufficient { // Each answer costs several requests.
			asking, cancel := context.WithTimeout(ctx, timeout)
			lacks, err := p.lacks(asking)
			cancel()
			state.Lacks, sufficient = lacks, err == nil && len(lacks) == 0
		}
		p.last.Store(&state)
		if state.Access != report.Reachable {
			if !wait(ctx, max(min(time.Since(lastWell)/10, maxPause), minPause, retryAfter), nil) {
				return
			}
			continue
		}
		reachable()
		if !wait(ctx, minPause, nil) || !wait(ctx, recheck-minPause, p.doubts) {
			return
		}
		lastWell = time.Now()
	}
}

func (p *Prober) ask(ctx context.Context) (state report.Repository, retryAfter time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	head, err := p.forge.Head(ctx)
	var failure *upstream.Error
	switch {
	case errors.As(err, &failure):
		return report.Repository{Access: failure.Access, Message: failure.Message}, failure.RetryAfter
	case err != nil:
		return report.Repository{Access: report.ForgeUnreachable, Message: err.Error()}, 0
	case head.Branch == p.branch:
		return report.Repository{Access: report.DefaultBranch, DefaultBranch: head.Branch,
			Message: fmt.Sprintf("%q is the repository's default branch, and a sandbox needs a branch of its own", p.branch)}, 0
	}
	return report.Repository{Access: report.Reachable, DefaultBranch: head.Branch}, 0
}

// wait reports false if ctx ended first.
func wait(ctx context.Context, pause time.Duration, early <-chan struct{}) bool {
	select {
	case <-time.After(pause):
	case <-early:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
