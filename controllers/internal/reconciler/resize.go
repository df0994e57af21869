package reconciler

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/desired"
)

// growClaims asks for the sizes that the spec wants, and keeps the Resizing condition until the volumes have them.
// claims are those of ensureClaims.
func (r *Reconciler) growClaims(ctx context.Context, s desired.Sandbox, claims []*corev1.PersistentVolumeClaim) error {
	var resizing *metav1.Condition
	for i, want := range []*corev1.PersistentVolumeClaim{s.WorkspaceClaim(), s.StateClaim()} {
		claim, size := claims[i], *want.Spec.Resources.Requests.Storage()
		if claim.Status.Phase != corev1.ClaimBound || claim.Status.Capacity.Storage().Cmp(size) >= 0 {
			continue
		}
		progress := condition(true, v1alpha1.ReasonGrowing, fmt.Sprintf("volume %q is growing to %s", claim.Name, &size))
		for _, c := range claim.Status.Conditions {
			if c.Message != "" { // Such as a storage driver's wait for the pod to stop.
				progress.Message += ": " + c.Message
			}
		}
		if claim.Spec.Resources.Requests.Storage().Cmp(size) < 0 {
			grown := claim.DeepCopy()
			grown.Spec.Resources.Requests[corev1.ResourceStorage] = size
			if err := r.Client.Patch(ctx, grown, client.MergeFrom(claim)); apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
				progress = condition(false, v1alpha1.ReasonGrowthRefused, err.Error())
			} else if err != nil {
				return fmt.Errorf("grow volume %q: %w", claim.Name, err)
			}
		}
		resizing = cmp.Or(resizing, &progress)
	}
	s.Object.Status.WorkspaceSize = nil
	if size := claims[0].Status.Capacity.Storage(); !size.IsZero() {
		s.Object.Status.WorkspaceSize = size
	}
	if resizing == nil {
		meta.RemoveStatusCondition(&s.Object.Status.Conditions, v1alpha1.ConditionResizing)
	} else {
		setCondition(s.Object, v1alpha1.ConditionResizing, *resizing)
	}
	return nil
}
