package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

// enforcePatience is far more than a change takes, and less than a person waits.
const enforcePatience = 90 * time.Second

// enforce changes the spec, and returns when both sidecars report the change.
// It takes back a change that turns a working policy into one that cannot be honoured.
func (a *app) enforce(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, what string, change func(*v1alpha1.AgentSandboxSpec) error) error {
	var before cluster.Sandbox
	err := c.Edit(ctx, s, func(spec *v1alpha1.AgentSandboxSpec) error {
		before = cluster.Sandbox{AgentSandbox: s.DeepCopy(), Repo: s.Repo}
		return change(spec)
	})
	if err != nil {
		return err
	}
	changed := s.Generation
	ctx, cancel := context.WithTimeout(ctx, enforcePatience)
	defer cancel()
	err = c.Await(ctx, s, func() (bool, error) {
		switch {
		case len(s.LeftOut()) > len(before.LeftOut()): // The floor has risen since the change was checked against it.
			return false, fmt.Errorf("the sandbox runs without %s", s.LeftOut())
		case s.Condition(v1alpha1.ConditionPolicyEnforced).Status == metav1.ConditionTrue:
			a.say("%s in sandbox %q of %s. It is in force.", what, s.Branch(), s.Repo)
		case policyFault(s) != nil:
			return false, policyFault(s)
		case s.Status.Phase != v1alpha1.PhaseStarting && s.Status.PodName == "":
			a.say("%s in sandbox %q of %s. It applies when the sandbox starts.", what, s.Branch(), s.Repo)
		default:
			return false, nil
		}
		return true, nil
	})
	if err == nil {
		return nil
	}
	if fault := policyFault(s); fault != nil && policyFault(before) == nil {
		tooOld := s.Condition(v1alpha1.ConditionPolicyEnforced).Reason == v1alpha1.ReasonPolicyRejected
		if undo(ctx, c, s, before, changed) == nil {
			if fault = fmt.Errorf("nothing was changed: %w", fault); tooOld {
				return hint.With(fault, "its pod is from before an upgrade; restart it, and try again: %s && %s", a.line("stop", s.Branch()), a.line("start", s.Branch()))
			}
			return fault
		}
	}
	return hint.With(fmt.Errorf("the change is stored, but not known to be in force: %w", err), "check with: %s", a.line("list"))
}

// policyFault says why s's policy is not the one that its spec asks for, and will not become it.
func policyFault(s cluster.Sandbox) error {
	if c := s.Condition(v1alpha1.ConditionPolicyEnforced); c.Reason == v1alpha1.ReasonInvalidSpec || c.Reason == v1alpha1.ReasonPolicyRejected {
		return errors.New(c.Message)
	}
	return nil
}

// undo gives s the spec of before, unless it has changed since generation, and waits until it works again.
func undo(ctx context.Context, c *cluster.Cluster, s, before cluster.Sandbox, generation int64) error {
	err := c.Edit(ctx, s, func(spec *v1alpha1.AgentSandboxSpec) error {
		if s.Generation != generation {
			return errors.New("the sandbox has changed meanwhile")
		}
		*spec, s.Annotations = before.Spec, before.Annotations
		return nil
	})
	if err != nil {
		return err
	}
	return c.Await(ctx, s, func() (bool, error) {
		return s.Status.PodName == "" || s.Condition(v1alpha1.ConditionPolicyEnforced).Status == metav1.ConditionTrue, nil
	})
}
