package reconciler

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/identity"
)

// followers listen to the pods' status ports, so that news does not wait for the next look. It is a controller's source.
type followers struct {
	life  context.Context
	queue workqueue.TypedRateLimitingInterface[ctrl.Request]
	// pods has the UID of each that is followed, and whether it has been heard.
	pods sync.Map
}

// start is called before the first Reconcile.
func (f *followers) start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	f.life, f.queue = ctx, queue
	return nil
}

// follow starts to listen to a pod, unless that goes on already, and reports whether the pod has been heard.
// After a lost connection, the next look starts anew.
func (r *Reconciler) follow(sb *v1alpha1.AgentSandbox, pod *corev1.Pod, id identity.Identity) bool {
	f, uid, address, request := &r.followers, pod.UID, statusAddress(pod), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(sb)}
	heard, followed := f.pods.LoadOrStore(uid, false)
	if !followed {
		go func() {
			r.Follow(f.life, address, id, func() {
				f.pods.Store(uid, true)
				f.queue.Add(request)
			})
			if heard, _ := f.pods.LoadAndDelete(uid); heard == true {
				f.queue.AddAfter(request, time.Second)
			}
		}()
	}
	return heard == true
}

// restLook is the pause between two looks at a quiet sandbox.
const restLook = 2 * time.Minute

// nothingDue reports whether a sandbox that has been idle for so long can do without a look for restLook.
func nothingDue(sb *v1alpha1.AgentSandbox, idle time.Duration, turns []time.Time) bool {
	const margin = restLook + 15*time.Second // The pod tells its idle time only now and then.
	limit := idleLimit(sb)
	return sb.Spec.Agent.StopAfterRun == "" && (limit <= 0 || limit-idle > margin) &&
		!slices.ContainsFunc(turns, func(t time.Time) bool { return time.Until(t).Abs() < margin })
}
