package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
)

// operatorTimeout is how long the operator may take to notice a change.
const operatorTimeout = 20 * time.Second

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

// LeftOut names the grants that go past the administrator's minimum policy, or is "".
func (s Sandbox) LeftOut() string {
	if within := s.Condition(v1alpha1.ConditionWithinFloor); within.Status == metav1.ConditionFalse {
		return within.Message
	}
	return ""
}

func (s Sandbox) DiskIsFull() bool {
	return slices.ContainsFunc(s.Status.Shortages, func(short v1alpha1.Shortage) bool { return short.Resource == report.Disk && short.Ongoing })
}

// Profile is that of the sandbox's agent, or nil. Until the API server has filled in the name, it is the default one.
func (s Sandbox) Profile() *profile.Profile {
	agent := s.Spec.Agent
	agent.Name = cmp.Or(agent.Name, v1alpha1.AgentClaude)
	return agent.Resolve()
}

func (s Sandbox) Condition(kind string) metav1.Condition {
	if c := meta.FindStatusCondition(s.Status.Conditions, kind); c != nil {
		return *c
	}
	return metav1.Condition{}
}

// Sandboxes lists the namespace's sandboxes, by repository and branch.
func (c *Cluster) Sandboxes(ctx context.Context) ([]Sandbox, error) { return c.sandboxes(ctx, false) }

// Caches lists those that the operator made to fill a cache. No command enters one.
func (c *Cluster) Caches(ctx context.Context) ([]Sandbox, error) { return c.sandboxes(ctx, true) }

func (c *Cluster) sandboxes(ctx context.Context, caches bool) ([]Sandbox, error) {
	var list v1alpha1.AgentSandboxList
	if err := c.List(ctx, &list, client.InNamespace(c.Namespace)); err != nil {
		return nil, fmt.Errorf("list sandboxes: %w", err)
	}
	sandboxes := []Sandbox{}
	for i := range list.Items {
		if list.Items[i].IsCache() == caches {
			sandboxes = append(sandboxes, Wrap(&list.Items[i]))
		}
	}
	slices.SortFunc(sandboxes, inOrder)
	return sandboxes, nil
}

func inOrder(a, b Sandbox) int {
	return cmp.Or(cmp.Compare(a.Repo.Host, b.Repo.Host), cmp.Compare(a.Repo.Path, b.Repo.Path), cmp.Compare(a.Branch(), b.Branch()), cmp.Compare(a.Name, b.Name))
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

// Await keeps s current until done, which it calls when s or its pod changes.
// done sees only statuses that describe s's present spec or a later one.
func (c *Cluster) Await(ctx context.Context, s Sandbox, done func() (bool, error)) error {
	return c.AwaitWithin(ctx, s, operatorTimeout, done)
}

// AwaitWithin is Await, with the time that the operator may take to notice s's present spec.
func (c *Cluster) AwaitWithin(ctx context.Context, s Sandbox, timeout time.Duration, done func() (bool, error)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(timeout, func() { cancel(ErrNoOperator) })
	defer silence.Stop()
	generation := s.Generation
	return c.Until(ctx, func() (bool, error) {
		if err := c.refresh(ctx, s); err != nil || s.Status.ObservedGeneration < generation {
			return false, err
		}
		silence.Stop()
		return done()
	}, Source{&v1alpha1.AgentSandboxList{}, s.Name}, Source{&corev1.PodList{}, repo.ObjectName(s.Repo, s.Branch())})
}

// Wrap reads a sandbox's repository, which is zero if it is malformed. The operator reports that.
func Wrap(object *v1alpha1.AgentSandbox) Sandbox {
	r, _ := repo.Parse(object.Spec.Repo)
	return Sandbox{object, r}
}

// Preview returns a spec as the API server would store it for s, with its defaults. It stores nothing.
func (c *Cluster) Preview(ctx context.Context, s Sandbox, spec v1alpha1.AgentSandboxSpec) (v1alpha1.AgentSandboxSpec, error) {
	changed, stored := s.DeepCopy(), s.DeepCopy()
	changed.Spec, stored.Spec = spec, v1alpha1.AgentSandboxSpec{} // Decoding into a used spec would keep what has gone.
	patch, err := client.MergeFrom(s.AgentSandbox).Data(changed)
	if err == nil {
		err = c.Patch(ctx, stored, client.RawPatch(types.MergePatchType, patch), client.DryRunAll)
	}
	if err != nil {
		return spec, fmt.Errorf("try the change on sandbox %q: %w", s.Branch(), err)
	}
	return stored.Spec, nil
}
