package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/spec"
)

// enforceTimeout is far more than a change takes, and less than a user waits.
const enforceTimeout = 90 * time.Second

// Change is a stored change of a sandbox's policy.
type Change struct {
	Sandbox cluster.Sandbox
	// InForce is false if the sandbox has no pod, so that the change applies at its next start.
	InForce bool
}

// enforce changes the spec, and returns when both sidecars report the change.
// It takes back a change that turns a working policy into one that cannot be honoured.
func (s Sandbox) enforce(ctx context.Context, edit func(*v1alpha1.AgentSandboxSpec) error) (Change, error) {
	var before cluster.Sandbox
	err := s.edit(ctx, func(spec *v1alpha1.AgentSandboxSpec) error {
		before = cluster.Wrap(s.DeepCopy())
		return edit(spec)
	})
	if err != nil {
		return Change{}, err
	}
	generation := s.Generation
	ctx, cancel := context.WithTimeout(ctx, enforceTimeout)
	defer cancel()
	err = s.await(ctx, func() (bool, error) {
		if len(s.LeftOut()) > len(before.LeftOut()) { // The minimum policy has risen since the change was checked against it.
			return false, fmt.Errorf("the sandbox runs without %s", s.LeftOut())
		}
		return s.policyInForce() || (s.Status.Phase != v1alpha1.PhaseStarting && s.Status.PodName == ""), policyFault(s.Sandbox)
	})
	if err == nil {
		return Change{s.Sandbox, s.policyInForce()}, nil
	}
	if fault := policyFault(s.Sandbox); fault != nil && policyFault(before) == nil {
		fault = fmt.Errorf("nothing was changed: %w", fault)
		if s.Condition(v1alpha1.ConditionPolicyEnforced).Reason == v1alpha1.ReasonPolicyRejected {
			fault = hint.With(fault, "its pod is from before an upgrade; restart it, and try again: %s", s.restartCommand())
		}
		if s.undo(ctx, before, generation) == nil {
			return Change{}, fault
		}
	}
	return Change{}, hint.With(fmt.Errorf("the change is stored, but not known to be in force: %w", err), "check with: %s", s.svc.Cage("list"))
}

func (s Sandbox) policyInForce() bool {
	return s.Condition(v1alpha1.ConditionPolicyEnforced).Status == metav1.ConditionTrue
}

// policyFault says why s's policy is not the one that its spec asks for, and will not become it.
func policyFault(s cluster.Sandbox) error {
	if c := s.Condition(v1alpha1.ConditionPolicyEnforced); c.Reason == v1alpha1.ReasonInvalidSpec || c.Reason == v1alpha1.ReasonPolicyRejected {
		return errors.New(c.Message)
	}
	return nil
}

// undo gives s the spec of before, unless it has changed since generation, and waits until it works again.
func (s Sandbox) undo(ctx context.Context, before cluster.Sandbox, generation int64) error {
	err := s.edit(ctx, func(spec *v1alpha1.AgentSandboxSpec) error {
		if s.Generation != generation {
			return errors.New("the sandbox has changed meanwhile")
		}
		*spec, s.Annotations = before.Spec, before.Annotations
		return nil
	})
	if err != nil {
		return err
	}
	return s.await(ctx, func() (bool, error) { return s.Status.PodName == "" || s.policyInForce(), nil })
}

func (s Sandbox) Allow(ctx context.Context, rule v1alpha1.Rule) (Change, error) {
	return s.addRule(ctx, rule, func(network *v1alpha1.Network) error {
		compiled, err := rule.Compile()
		if err != nil {
			return err
		}
		if err := settings.FloorOf(s.AgentSandbox).CheckGrant(compiled); err != nil {
			return err
		}
		return spec.Allow(network, s.Repo, rule)
	})
}

func (s Sandbox) Deny(ctx context.Context, rule v1alpha1.Rule) (Change, error) {
	return s.addRule(ctx, rule, func(network *v1alpha1.Network) error {
		spec.Deny(network, rule)
		return nil
	})
}

func (s Sandbox) addRule(ctx context.Context, rule v1alpha1.Rule, add func(*v1alpha1.Network) error) (Change, error) {
	return s.enforce(ctx, func(sb *v1alpha1.AgentSandboxSpec) error {
		spec.Prune(&sb.Network, time.Now())
		if rule.ExpiresAt == nil {
			spec.Own(s.AgentSandbox, rule)
		}
		return hint.With(add(&sb.Network), "nothing was changed; see the rules in force with: %s", s.cage("describe"))
	})
}

// SetAllowance sets how much reads of unlisted hosts may send.
func (s Sandbox) SetAllowance(ctx context.Context, size *resource.Quantity) (Change, error) {
	if s.Mode() != v1alpha1.NetworkRestrictWrites {
		return Change{}, fmt.Errorf("sandbox %q has the network mode %s, and only RestrictWrites has an allowance", s.Branch(), s.Mode())
	}
	return s.enforce(ctx, func(sb *v1alpha1.AgentSandboxSpec) error {
		sb.Network.ReadAllowance = size
		return nil
	})
}

// SetBudget changes limits of the budget, which must be good. If the agent has stopped for lack of one, it reports that the agent now goes on.
func (s Sandbox) SetBudget(ctx context.Context, limits []string) (change Change, goesOn bool, err error) {
	change, err = s.enforce(ctx, func(sb *v1alpha1.AgentSandboxSpec) (err error) {
		for _, limit := range limits {
			err = errors.Join(err, sb.Budget.Set(limit))
		}
		return err
	})
	agent, task := s.Status.Agent, s.Progress()
	if why, _ := s.BudgetSpent(time.Now()); err != nil || why != "" || agent == nil || agent.State != report.AgentOverBudget || s.Spec.Suspended {
		return change, false, err
	}
	if task == nil || task.Run != agent.Run { // The operator sees to a task's round.
		_, err = s.Send(ctx, session.RunRequest{ID: rand.Text(), Continue: true, Prompt: "Your budget was spent, and has been raised. Go on from where you were."})
	}
	return change, err == nil, err
}

// AllowRepo lets git fetch another private repository.
func (s Sandbox) AllowRepo(ctx context.Context, r repo.Repo) (Change, error) {
	return s.enforce(ctx, func(sb *v1alpha1.AgentSandboxSpec) error {
		sb.Git.ReadRepos = union(sb.Git.ReadRepos, r.URL())
		return nil
	})
}

func union[T comparable](list []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
