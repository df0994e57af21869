package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/hint"
)

const resizeTimeout = 2 * time.Minute

// Resize grows s's volumes, and returns when they have that size. If the cluster refuses, the spec is put back.
func (c *Cluster) Resize(ctx context.Context, s Sandbox, size resource.Quantity) error {
	if has := s.Status.WorkspaceSize; has != nil && size.Cmp(*has) < 0 {
		return fmt.Errorf("the disk of sandbox %q has %s, and cannot shrink", s.Branch(), has)
	}
	setSize := func(size *resource.Quantity) error {
		return c.Edit(ctx, s, func(spec *v1alpha1.AgentSandboxSpec) error { spec.Workspace.Size = size; return nil })
	}
	before := s.Spec.Workspace.Size
	if err := setSize(&size); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, resizeTimeout)
	defer cancel()
	err := c.Await(waiting, s, func() (bool, error) {
		return s.Condition(v1alpha1.ConditionResizing).Reason != v1alpha1.ReasonGrowing, nil
	})
	switch resizing := s.Condition(v1alpha1.ConditionResizing); {
	case errors.Is(err, context.DeadlineExceeded):
		return hint.With(fmt.Errorf("after %s, %s", resizeTimeout, resizing.Message), "it goes on by itself; some storage grows only at the sandbox's next stop or start")
	case err == nil && resizing.Reason == v1alpha1.ReasonGrowthRefused:
		return errors.Join(fmt.Errorf("the cluster refuses that size: %s", resizing.Message), setSize(before))
	case err == nil && s.Status.WorkspaceSize == nil:
		return fmt.Errorf("sandbox %q has no volume yet: %s", s.Branch(), s.Condition(v1alpha1.ConditionReady).Message)
	}
	return err
}
