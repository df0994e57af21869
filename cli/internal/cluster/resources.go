package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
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

// CheckFit returns an error if a limit is more than any node has. The scheduler
// looks only at requests, and would start a sandbox that can never get its due.
// Someone who may not list nodes gets no error.
func (c *Cluster) CheckFit(ctx context.Context, limits v1alpha1.Amounts) error {
	var nodes corev1.NodeList
	if limits != (v1alpha1.Amounts{}) {
		_ = c.List(ctx, &nodes)
	}
	for name, limit := range map[corev1.ResourceName]*resource.Quantity{corev1.ResourceCPU: limits.CPU, corev1.ResourceMemory: limits.Memory} {
		var most resource.Quantity
		for _, node := range nodes.Items {
			if has := node.Status.Capacity[name]; has.Cmp(most) > 0 {
				most = has
			}
		}
		if limit != nil && !most.IsZero() && limit.Cmp(most) > 0 {
			return fmt.Errorf("no node has %s of %s; the largest has %s", limit, name, &most)
		}
	}
	return nil
}
