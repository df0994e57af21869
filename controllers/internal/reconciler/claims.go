package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/desired"
)

// findWorkspace returns the workspace volume that s is to use, or nil if a new one must be made, and sets s.Claim.
// That is the one that s holds, else the one that an earlier sandbox left, but never one that "cage delete" set aside.
func (r *Reconciler) findWorkspace(ctx context.Context, s *desired.Sandbox) (*corev1.PersistentVolumeClaim, error) {
	sb := s.Object
	held := func(c corev1.PersistentVolumeClaim) bool {
		return c.Annotations[v1alpha1.HolderAnnotation] == string(sb.UID)
	}
	var known corev1.PersistentVolumeClaim
	if r.Client.Get(ctx, client.ObjectKey{Namespace: sb.Namespace, Name: cmp.Or(sb.Status.WorkspaceClaim, s.Workspace)}, &known) == nil && held(known) {
		s.Claim = known.Name
		return &known, nil
	}
	// Not from the cache: a volume that was restored a moment ago must not be passed over.
	var list corev1.PersistentVolumeClaimList
	if err := r.Live.List(ctx, &list, client.InNamespace(sb.Namespace), client.MatchingLabels{v1alpha1.WorkspaceLabel: s.Workspace}); err != nil {
		return nil, fmt.Errorf("list the volumes of this branch: %w", err)
	}
	left := func(c corev1.PersistentVolumeClaim) bool {
		return c.Labels[v1alpha1.RoleLabel] == v1alpha1.RoleWorkspace && !metav1.HasAnnotation(c.ObjectMeta, v1alpha1.ExpiresAnnotation)
	}
	for _, wanted := range []func(corev1.PersistentVolumeClaim) bool{held, left} {
		if i := slices.IndexFunc(list.Items, wanted); i >= 0 {
			s.Claim = list.Items[i].Name
			return &list.Items[i], nil
		}
	}
	taken := func(c corev1.PersistentVolumeClaim) bool {
		return strings.TrimSuffix(c.Name, v1alpha1.StateSuffix) == s.Claim && metav1.HasAnnotation(c.ObjectMeta, v1alpha1.ExpiresAnnotation)
	}
	for n := 2; slices.ContainsFunc(list.Items, taken); n++ {
		s.Claim = fmt.Sprintf("%s-%d", s.Workspace, n)
	}
	return nil, nil
}

// rivalFor returns the name of the sandbox that has the better right to s's
// workspace, or "" if s has. That is the holder while it exists, else the oldest.
// If s has the right and an earlier sandbox left the volume, s becomes its holder.
func (r *Reconciler) rivalFor(ctx context.Context, s desired.Sandbox, claim *corev1.PersistentVolumeClaim) (string, error) {
	sb, holder := s.Object, ""
	if claim != nil {
		holder = claim.Annotations[v1alpha1.HolderAnnotation]
	}
	if holder == string(sb.UID) {
		return "", nil
	}
	var peers v1alpha1.AgentSandboxList
	if err := r.Client.List(ctx, &peers, client.InNamespace(sb.Namespace), client.MatchingFields{workspaceIndex: s.Workspace}); err != nil {
		return "", fmt.Errorf("list the sandboxes on this branch: %w", err)
	}
	if i := slices.IndexFunc(peers.Items, func(p v1alpha1.AgentSandbox) bool { return string(p.UID) == holder }); i >= 0 {
		return peers.Items[i].Name, nil
	}
	oldest := slices.MinFunc(append(peers.Items, *sb), func(a, b v1alpha1.AgentSandbox) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	if oldest.UID != sb.UID {
		return oldest.Name, nil
	}
	if claim == nil {
		return "", nil
	}
	patch := client.MergeFromWithOptions(claim.DeepCopy(), client.MergeFromWithOptimisticLock{})
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.HolderAnnotation, string(sb.UID))
	delete(claim.Annotations, v1alpha1.DeletedAnnotation)
	if err := r.Client.Patch(ctx, claim, patch); err != nil {
		return "", client.IgnoreNotFound(fmt.Errorf("take over workspace %q: %w", claim.Name, err))
	}
	return "", nil
}

// ensureClaims creates the volumes that are missing. It does not wait for them
// to be bound: some storage classes bind only once there is a pod.
func (r *Reconciler) ensureClaims(ctx context.Context, s desired.Sandbox) ([]*corev1.PersistentVolumeClaim, error) {
	var claims []*corev1.PersistentVolumeClaim
	for _, want := range []*corev1.PersistentVolumeClaim{s.WorkspaceClaim(), s.StateClaim()} {
		claim := &corev1.PersistentVolumeClaim{}
		exists, err := r.find(ctx, want.Namespace, want.Name, claim)
		if err == nil && !exists {
			claim, err = want, r.createClaim(ctx, s.Object, want)
		}
		if err != nil {
			return nil, err
		}
		// Another sandbox may have made or taken the volume since rivalFor looked.
		if holder := v1alpha1.HolderAnnotation; claim.Annotations[holder] != want.Annotations[holder] {
			return nil, apierrors.NewConflict(corev1.Resource("persistentvolumeclaims"), claim.Name, fmt.Errorf("its holder is not %q", s.Object.Name))
		}
		claims = append(claims, claim)
	}
	return claims, nil
}

// createClaim first makes sure that the sandbox still exists: nothing would ever
// remove a volume made for one that the cache only remembers.
func (r *Reconciler) createClaim(ctx context.Context, sb *v1alpha1.AgentSandbox, claim *corev1.PersistentVolumeClaim) error {
	if err := r.Live.Get(ctx, client.ObjectKeyFromObject(sb), &v1alpha1.AgentSandbox{}); err != nil {
		return fmt.Errorf("read sandbox: %w", err)
	}
	if err := r.Client.Create(ctx, claim); err != nil {
		return fmt.Errorf("create volume %q: %w", claim.Name, err)
	}
	return nil
}

// storageFault says why a claim that the scheduler waits for will never be bound, if that is known.
func (r *Reconciler) storageFault(ctx context.Context, claims []*corev1.PersistentVolumeClaim) string {
	for _, claim := range claims {
		class := claim.Spec.StorageClassName
		switch {
		case claim.Spec.VolumeName != "" || (class != nil && *class == ""):
		case class == nil:
			return "the cluster has no default storage class"
		case apierrors.IsNotFound(r.Live.Get(ctx, client.ObjectKey{Name: *class}, &storagev1.StorageClass{})):
			return fmt.Sprintf("volume %q needs the storage class %q, which does not exist", claim.Name, *class)
		}
	}
	return ""
}
