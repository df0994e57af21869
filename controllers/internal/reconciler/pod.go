package reconciler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/desired"
)

// alteredRetry is how long an altered pod stays gated before admission gets another try.
const alteredRetry = 15 * time.Second

// ensurePod creates, replaces or removes the pod. It leaves the observation's
// readiness empty when there is a pod whose state decides it.
func (r *Reconciler) ensurePod(ctx context.Context, s desired.Sandbox, stored storedPolicies, claims []*corev1.PersistentVolumeClaim) (observation, error) {
	sb := s.Object
	want, err := s.Pod(stored.identity.CA.Cert, stored.Digest)
	if err != nil {
		return observation{}, err
	}
	pod := &corev1.Pod{}
	exists, err := r.find(ctx, want.Namespace, want.Name, pod)
	if err != nil {
		return observation{}, err
	}
	outdated := exists && pod.Annotations[desired.ShapeAnnotation] != want.Annotations[desired.ShapeAnnotation]

	switch {
	case exists && pod.Labels[v1alpha1.WorkspaceLabel] != s.Workspace:
		return observation{readiness: failed(v1alpha1.ReasonBranchInUse, fmt.Sprintf("a pod that cage did not make has the name %q", pod.Name))}, nil
	case exists && !pod.DeletionTimestamp.IsZero():
		return observation{readiness: starting(v1alpha1.ReasonPodStopping, "waiting for the pod to end")}, nil
	case exists:
		if why := whyRemove(sb, pod, outdated); why != "" {
			return observation{readiness: starting(v1alpha1.ReasonPodStopping, why)}, r.removePod(ctx, sb, pod, why)
		}
	case stopping(sb) && sb.Asleep():
		return observation{readiness: readiness{v1alpha1.PhaseSuspended, v1alpha1.ReasonSuspended, "the sandbox was idle, and starts again when it is used"}}, nil
	case stopping(sb):
		return observation{readiness: readiness{v1alpha1.PhaseSuspended, v1alpha1.ReasonSuspended, "the sandbox is stopped, and its files are kept"}}, nil
	case stored.fault != nil:
		return observation{}, nil //nolint:nilerr // The fault goes in the status, and only the user can fix it.
	case slices.ContainsFunc(claims, func(c *corev1.PersistentVolumeClaim) bool { return !c.DeletionTimestamp.IsZero() }):
		return observation{readiness: starting(v1alpha1.ReasonPodStarting, "waiting for a deleted volume to go")}, nil
	default:
		pod = want.DeepCopy()
		if err := r.Client.Create(ctx, pod); err != nil {
			return observation{}, fmt.Errorf("create pod: %w", err)
		}
		r.Events.Eventf(sb, pod, corev1.EventTypeNormal, "PodCreated", "CreatePod", "created pod %s", pod.Name)
	}

	// A pod of an older shape was checked before it left the gate.
	if altered := desired.Altered(&want.Spec, &pod.Spec); altered != nil && !outdated {
		seen := observation{readiness: failed(v1alpha1.ReasonPodAltered, altered.Error()+", so cage will not run it")}
		if gated(pod) && time.Since(pod.CreationTimestamp.Time) < alteredRetry {
			return seen, nil
		}
		return seen, r.removePod(ctx, sb, pod, altered.Error())
	}
	return observation{pod: pod, outdated: outdated}, r.release(ctx, pod, stored.Digest)
}

// whyRemove gives the reason to delete a pod, or "". A running agent is never
// restarted just because the spec or the operator has changed.
func whyRemove(sb *v1alpha1.AgentSandbox, pod *corev1.Pod, outdated bool) string {
	switch {
	case !metav1.IsControlledBy(pod, sb):
		return "it belongs to an earlier sandbox"
	case stopping(sb):
		return "the sandbox is suspended"
	case pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded:
		return "it has ended " + pod.Status.Reason
	case outdated && containerStatus(pod, layout.AgentContainer).State.Running == nil:
		return "its agent is not running, and the spec has changed"
	}
	return ""
}

func (r *Reconciler) removePod(ctx context.Context, sb *v1alpha1.AgentSandbox, pod *corev1.Pod, why string) error {
	// The preconditions keep a stale view from ending a pod whose agent has started since.
	err := r.Client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion})
	if err != nil {
		return client.IgnoreNotFound(fmt.Errorf("delete pod: %w", err))
	}
	r.Events.Eventf(sb, pod, corev1.EventTypeNormal, "PodDeleted", "DeletePod", "deleted pod %s: %s", pod.Name, why)
	return nil
}

// endPod removes the pod of a deleted sandbox. Someone's finalizer may keep the
// object for long, and its agent would work on under a policy that nobody updates.
func (r *Reconciler) endPod(ctx context.Context, sb *v1alpha1.AgentSandbox) error {
	s, invalid := desired.For(sb, r.Settings)
	if invalid != nil || slices.Contains(sb.Finalizers, metav1.FinalizerOrphanDependents) {
		return nil //nolint:nilerr // A sandbox that was never understood has no pod.
	}
	pod := &corev1.Pod{}
	exists, err := r.find(ctx, sb.Namespace, s.Workspace, pod)
	if !exists || !metav1.IsControlledBy(pod, sb) || !pod.DeletionTimestamp.IsZero() {
		return err
	}
	return r.removePod(ctx, sb, pod, "the sandbox is deleted")
}

// release lets a checked pod be scheduled, and tells the kubelet when its policy has changed.
func (r *Reconciler) release(ctx context.Context, pod *corev1.Pod, policyDigest string) error {
	before := pod.DeepCopy()
	pod.Spec.SchedulingGates = slices.DeleteFunc(pod.Spec.SchedulingGates, isCheckGate)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, desired.PolicyAnnotation, policyDigest)
	desired.KeepFromAutoscalers(pod)
	if !gated(before) && maps.Equal(before.Annotations, pod.Annotations) {
		return nil
	}
	if err := r.Client.Patch(ctx, pod, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("update pod: %w", err))
	}
	return nil
}

func gated(pod *corev1.Pod) bool { return slices.ContainsFunc(pod.Spec.SchedulingGates, isCheckGate) }

func isCheckGate(g corev1.PodSchedulingGate) bool { return g.Name == desired.CheckGate }
