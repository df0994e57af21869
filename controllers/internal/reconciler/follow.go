package reconciler

import (
	"context"
	"sync"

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
	// pods has the UID of each that is followed.
	pods sync.Map
}

// start is called before the first Reconcile.
func (f *followers) start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	f.life, f.queue = ctx, queue
	return nil
}

// follow starts to listen to a pod, unless that goes on already. After a lost connection, the next look starts anew.
func (r *Reconciler) follow(sb *v1alpha1.AgentSandbox, pod *corev1.Pod, id identity.Identity) {
	f, uid, address, request := &r.followers, pod.UID, statusAddress(pod), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(sb)}
	if _, followed := f.pods.LoadOrStore(uid, true); !followed {
		go func() {
			defer f.pods.Delete(uid)
			r.Follow(f.life, address, id, func() { f.queue.Add(request) })
		}()
	}
}
