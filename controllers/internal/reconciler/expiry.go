package reconciler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/v1alpha1"
)

// expiryRecheck bounds a wait, whose timer stands still while the machine sleeps.
const expiryRecheck = 10 * time.Minute

// expire deletes a volume that "cage delete" set aside, once its time has come. The workspace
// volume decides for both, so a restore that wins the race against its deletion loses nothing.
func (r *Reconciler) expire(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	claim := &corev1.PersistentVolumeClaim{}
	if err := r.Client.Get(ctx, req.NamespacedName, claim); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	expires, unmarked := time.Parse(time.RFC3339, claim.Annotations[v1alpha1.ExpiresAnnotation])
	if unmarked != nil || !claim.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, nil //nolint:nilerr // A mark that cannot be read ends nothing.
	}
	if left := time.Until(expires); left > 0 {
		return ctrl.Result{RequeueAfter: min(left, expiryRecheck)}, nil
	}
	if needed, err := r.stillNeeded(ctx, claim); err != nil {
		return ctrl.Result{}, err
	} else if needed {
		return ctrl.Result{RequeueAfter: expiryRecheck}, nil
	}
	err := r.Client.Delete(ctx, claim, client.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion})
	if client.IgnoreNotFound(err) != nil && !lostRace(err) { // A change brings it here again.
		return ctrl.Result{}, fmt.Errorf("delete expired volume %q: %w", claim.Name, err)
	}
	return ctrl.Result{}, nil
}

// stillNeeded reports whether a sandbox holds an expired volume, or its workspace volume is still there.
func (r *Reconciler) stillNeeded(ctx context.Context, claim *corev1.PersistentVolumeClaim) (bool, error) {
	if name, isState := strings.CutSuffix(claim.Name, v1alpha1.StateSuffix); isState {
		workspace := &corev1.PersistentVolumeClaim{}
		exists, err := r.find(ctx, claim.Namespace, name, workspace)
		return exists && workspace.DeletionTimestamp.IsZero(), err
	}
	var peers v1alpha1.AgentSandboxList
	err := r.Client.List(ctx, &peers, client.InNamespace(claim.Namespace), client.MatchingFields{workspaceIndex: claim.Labels[v1alpha1.WorkspaceLabel]})
	return slices.ContainsFunc(peers.Items, func(sb v1alpha1.AgentSandbox) bool {
		return string(sb.UID) == claim.Annotations[v1alpha1.HolderAnnotation]
	}), err
}

// stateVolumeOf has expire look at the sidecars' volume when its workspace volume changes.
func stateVolumeOf(_ context.Context, workspace client.Object) []ctrl.Request {
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: workspace.GetNamespace(), Name: workspace.GetName() + v1alpha1.StateSuffix}}}
}
