package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/v1alpha1"
)

// AgentState says whether commands can run in a sandbox.
type AgentState int

// The states, in the order in which a pod passes them.
const (
	// AgentAbsent means that the agent's container is not running.
	AgentAbsent AgentState = iota
	// AgentCloning means that it runs, and has no workspace yet.
	AgentCloning
	// AgentReady means that it runs, with its workspace.
	AgentReady
)

// Pod returns s's pod, which is empty if it has none.
func (c *Cluster) Pod(ctx context.Context, s Sandbox) (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	if s.Status.PodName == "" {
		return pod, nil
	}
	if err := c.Get(ctx, c.key(s.Status.PodName), pod); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read the sandbox's pod: %w", err)
	}
	return pod, nil
}

// Agent reads the state of s's agent container from the pod itself, so that it
// is right with the operator down.
func (c *Cluster) Agent(ctx context.Context, s Sandbox) (AgentState, error) {
	pod, err := c.Pod(ctx, s)
	if err != nil {
		return AgentAbsent, err
	}
	for _, container := range pod.Status.ContainerStatuses {
		switch {
		case container.Name != layout.AgentContainer || container.State.Running == nil || pod.DeletionTimestamp != nil:
		case container.Ready, container.RestartCount == 0 && s.Status.Phase == v1alpha1.PhaseReady: // The operator learns it first.
			return AgentReady, nil
		default:
			return AgentCloning, nil
		}
	}
	return AgentAbsent, nil
}

// Unsaved asks the sandbox for the work that exists only in its workspace.
func (c *Cluster) Unsaved(ctx context.Context, s Sandbox) (agentcmd.Work, error) {
	state, err := c.Agent(ctx, s)
	if err != nil {
		return agentcmd.Work{}, err
	}
	if state == AgentAbsent {
		return agentcmd.Work{}, fmt.Errorf("it is not running (%s)", s.Condition(v1alpha1.ConditionReady).Reason)
	}
	return Ask(ctx, c, s, agentcmd.Unsaved)
}

// CheckKept returns nil if /workspace, the home folder and /tmp are on a volume that nothing would delete with the sandbox.
func (c *Cluster) CheckKept(ctx context.Context, s Sandbox) error {
	pod, err := c.Pod(ctx, s)
	if err != nil {
		return agentcmd.Unproved("%w", err)
	}
	if claimAt(pod, layout.KitDir) != "" || len(pod.OwnerReferences) == 0 {
		return agentcmd.Unproved("what should go with the sandbox, its pod and %s, does not seem to", layout.KitDir)
	}
	for _, dir := range []string{layout.WorkspaceDir, layout.HomeDir, layout.ScratchDir} {
		var claim corev1.PersistentVolumeClaim
		name := claimAt(pod, dir)
		if name == "" {
			return fmt.Errorf("%s is not on a persistent volume", dir)
		}
		switch err := c.Get(ctx, c.key(name), &claim); {
		case err != nil:
			return agentcmd.Unproved("%w", err)
		case len(claim.OwnerReferences) > 0:
			return fmt.Errorf("volume %q would be deleted with %s", name, claim.OwnerReferences[0].Name)
		case claim.DeletionTimestamp != nil:
			return errors.New("the volume has been deleted, and goes when the pod does")
		}
	}
	return nil
}

// KeepTmp copies /tmp into the home folder of a pod that does not have it on a volume, as those of the first release
// do not. cage-agent moves it back at the next start.
func (c *Cluster) KeepTmp(ctx context.Context, s Sandbox) error {
	pod, err := c.Pod(ctx, s)
	if state, _ := c.Agent(ctx, s); err != nil || state == AgentAbsent || claimAt(pod, layout.ScratchDir) != "" {
		return err
	}
	const script = `mkdir -p ~/.cage/tmp-to-restore && cd /tmp && find . -mindepth 1 -maxdepth 1 -exec cp -af -t ~/.cage/tmp-to-restore {} +`
	if _, err := c.Output(ctx, s, "sh", "-c", script); err != nil {
		return fmt.Errorf("keep what is in /tmp: %w", err)
	}
	return nil
}

// claimAt names the claim that the agent's container has at dir, or is "".
func claimAt(pod *corev1.Pod, dir string) string {
	for _, container := range pod.Spec.Containers {
		for _, volume := range pod.Spec.Volumes {
			mounted := slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name && m.MountPath == dir })
			if mounted && container.Name == layout.AgentContainer && volume.PersistentVolumeClaim != nil {
				return volume.PersistentVolumeClaim.ClaimName
			}
		}
	}
	return ""
}
