package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/dialog"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/summary"
)

const (
	// atOnce is how many sandboxes one command works on side by side.
	atOnce = 8
	// pullTimeout is how long a dispatcher that has just started gets to ask about the pull request.
	pullTimeout = 8 * time.Second
)

// FindAll is Find, or with ownOnly FindOwn, for several names. If one stands for no sandbox, it returns none.
// With no names it returns every sandbox that such a name could stand for.
func (svc *Service) FindAll(ctx context.Context, names []string, ownOnly bool) (found []Sandbox, err error) {
	if len(names) == 0 {
		all, err := svc.List(ctx)
		for _, s := range all {
			if !ownOnly || !svc.Place.Foreign(s.Repo) {
				found = append(found, Sandbox{s, svc})
			}
		}
		return found, err
	}
	for _, name := range names {
		s, err := svc.find(ctx, name, ownOnly)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(found, func(has Sandbox) bool { return has.Name == s.Name }) {
			found = append(found, s)
		}
	}
	return found, nil
}

// stepless is a user who is told no steps, since those of several sandboxes would mingle.
type stepless struct{ dialog.User }

func (stepless) Step(string) {}

// Each calls do for every sandbox, side by side. One that fails does not stop the others.
func Each(sandboxes []Sandbox, do func(Sandbox) error) error {
	if len(sandboxes) == 1 {
		return do(sandboxes[0])
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	failures := make([]error, len(sandboxes))
	for i, s := range sandboxes {
		quiet := *s.svc
		quiet.User, s.svc = stepless{quiet.User}, &quiet
		group.Go(func() error {
			if failures[i] = do(s); failures[i] != nil {
				quiet.User.Warn("%v", failures[i])
			}
			return nil
		})
	}
	_ = group.Wait() // Each has kept its own error.
	if failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil }); len(failures) > 0 {
		return hint.With(fmt.Errorf("it failed for %d of %d sandboxes", len(failures), len(sandboxes)), "%s", hint.Of(errors.Join(failures...)))
	}
	return nil
}

// Prunable returns the sandboxes whose pull request has been merged or closed, and whose agent has nothing to do.
func (svc *Service) Prunable(ctx context.Context) ([]Sandbox, error) {
	all, err := svc.FindAll(ctx, nil, true)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(s Sandbox) bool { return s.Status.PullRequest == nil })
	open := func(s Sandbox) bool { return summary.PullRequestEnd(s.Status.PullRequest) == "" }
	err = Each(all, func(s Sandbox) error {
		if !s.Stopped() || !open(s) {
			return nil
		}
		return s.whileRunning(ctx, func() error { // The operator asks only while it runs.
			ctx, cancel := context.WithTimeout(ctx, pullTimeout)
			defer cancel()
			_ = s.await(ctx, func() (bool, error) { return !open(s), nil }) // It is still open.
			return nil
		})
	})
	if err != nil {
		svc.User.Warn("some pull requests could not be checked: %v", err)
	}
	return slices.DeleteFunc(all, func(s Sandbox) bool { return open(s) || (!s.Stopped() && !atRest(s.Sandbox)) }), ctx.Err()
}

// atRest reports whether the agent would do nothing more without its user.
func atRest(s cluster.Sandbox) bool {
	agent := s.Status.Agent
	switch {
	case s.Status.Phase == v1alpha1.PhaseFailed:
		return true
	case s.TaskGoesOn():
		return false
	case s.Status.Phase == v1alpha1.PhaseSuspended:
		return true
	case agent == nil || s.Status.Phase != v1alpha1.PhaseReady || agent.State == report.AgentWorking:
		return false
	case agent.State == report.AgentRateLimited || agent.State == report.AgentOutOfCredit || agent.State == report.AgentOverBudget:
		return agent.Over && agent.Queued == 0
	}
	return agent.Queued == 0 || (agent.State == report.AgentAsking && !agent.Over)
}
