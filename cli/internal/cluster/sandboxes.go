package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

// operatorPatience is how long the operator may take to notice a change.
const operatorPatience = 20 * time.Second

// ErrNoOperator means that a change was stored and nothing has acted on it.
var ErrNoOperator = errors.New("the operator does not respond")

// Sandbox is an AgentSandbox with its repository understood.
type Sandbox struct {
	*v1alpha1.AgentSandbox
	// Repo is zero if the spec's is malformed.
	Repo repo.Repo
}

// Branch is the sandbox's branch, by which people name it.
func (s Sandbox) Branch() string { return string(s.Spec.Branch) }

// SameBranch reports whether both work on one branch. Git hosts ignore the letter case of a repository's path.
func (s Sandbox) SameBranch(other Sandbox) bool {
	return strings.EqualFold(s.Repo.String(), other.Repo.String()) && s.Branch() == other.Branch()
}

// Mode is the network mode in force or, until the operator has said, the one asked for.
func (s Sandbox) Mode() v1alpha1.NetworkMode {
	return cmp.Or(s.Status.NetworkMode, s.Spec.Network.Mode)
}

// LeftOut names the grants that go past the administrator's floor, or is "".
func (s Sandbox) LeftOut() string {
	if within := s.Condition(v1alpha1.ConditionWithinFloor); within.Status == metav1.ConditionFalse {
		return within.Message
	}
	return ""
}

// Profile is that of the sandbox's agent, or nil. Until the API server has filled in the name, it is the default one.
func (s Sandbox) Profile() *profile.Profile {
	agent := s.Spec.Agent
	agent.Name = cmp.Or(agent.Name, v1alpha1.AgentClaude)
	return agent.Resolve()
}

// Condition returns one of the conditions, or a zero one.
func (s Sandbox) Condition(kind string) metav1.Condition {
	if c := meta.FindStatusCondition(s.Status.Conditions, kind); c != nil {
		return *c
	}
	return metav1.Condition{}
}

// Sandboxes lists the namespace's sandboxes, by repository and branch.
func (c *Cluster) Sandboxes(ctx context.Context) ([]Sandbox, error) {
	var list v1alpha1.AgentSandboxList
	if err := c.List(ctx, &list, client.InNamespace(c.Namespace)); err != nil {
		return nil, fmt.Errorf("list sandboxes: %w", err)
	}
	sandboxes := make([]Sandbox, len(list.Items))
	for i := range list.Items {
		r, _ := repo.Parse(list.Items[i].Spec.Repo) // The operator reports a malformed one.
		sandboxes[i] = Sandbox{&list.Items[i], r}
	}
	slices.SortStableFunc(sandboxes, func(a, b Sandbox) int {
		return cmp.Or(cmp.Compare(a.Repo.String(), b.Repo.String()), cmp.Compare(a.Branch(), b.Branch()))
	})
	return sandboxes, nil
}

// refresh reads s again. Decoding into a used object would keep fields that have gone.
func (c *Cluster) refresh(ctx context.Context, s Sandbox) error {
	var fresh v1alpha1.AgentSandbox
	if err := c.Get(ctx, c.key(s.Name), &fresh); err != nil {
		return fmt.Errorf("read sandbox %q: %w", s.Branch(), err)
	}
	*s.AgentSandbox = fresh
	return nil
}

// Edit changes a sandbox's spec. change may run more than once.
func (c *Cluster) Edit(ctx context.Context, s Sandbox, change func(*v1alpha1.AgentSandboxSpec) error) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 20, Duration: 10 * time.Millisecond, Jitter: 2}, func() error {
		if err := c.refresh(ctx, s); err != nil {
			return err
		}
		patch := client.MergeFromWithOptions(s.DeepCopy(), client.MergeFromWithOptimisticLock{})
		if err := change(&s.Spec); err != nil {
			return err
		}
		if err := c.Patch(ctx, s.AgentSandbox, patch); err != nil {
			return fmt.Errorf("change sandbox %q: %w", s.Branch(), err)
		}
		return nil
	})
}

// Await keeps s current until done, which sees only statuses that describe s's present spec or a later one.
func (c *Cluster) Await(ctx context.Context, s Sandbox, done func() (bool, error)) error {
	generation, since := s.Generation, time.Now()
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		if err := c.refresh(ctx, s); err != nil {
			return false, err
		}
		if s.Status.ObservedGeneration >= generation {
			return done()
		}
		if time.Since(since) > operatorPatience {
			return false, ErrNoOperator
		}
		return false, nil
	})
	return cmp.Or(ctx.Err(), err)
}
