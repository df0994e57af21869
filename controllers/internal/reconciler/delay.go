package reconciler

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/api/warnings"
)

// usualStart is how long a pod, a container or a volume may take before its cause of delay is shown.
const usualStart = 10 * time.Second

// withWarning adds to a wait the latest warning about an object that is overdue. Mounts, pod networks and
// storage drivers report their failures only as events.
func (r *Reconciler) withWarning(ctx context.Context, wait readiness, objects ...client.Object) readiness {
	for _, object := range objects {
		if time.Since(object.GetCreationTimestamp().Time) < usualStart {
			continue
		}
		var events corev1.EventList
		// Without them the wait only says less.
		_ = r.Live.List(ctx, &events, client.InNamespace(object.GetNamespace()), client.MatchingFields(warnings.About(object.GetUID())))
		if warning := warnings.Latest(events.Items); warning != "" {
			return starting(v1alpha1.ReasonPodDelayed, wait.message+": "+warning)
		}
	}
	return wait
}

// silent is the readiness of a pod whose sidecar runs and does not answer.
func silent(pod *corev1.Pod, container, cause string) readiness {
	if running := containerStatus(pod, container).State.Running; running == nil || time.Since(running.StartedAt.Time) < usualStart {
		return starting(v1alpha1.ReasonPodStarting, fmt.Sprintf("the %s is starting", container))
	}
	return starting(v1alpha1.ReasonPodDelayed, fmt.Sprintf("the %s does not answer: %s", container, cause))
}
