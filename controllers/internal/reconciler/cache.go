package reconciler

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/desired"
)

const (
	// maxCaches bounds those of a namespace. The oldest make room.
	maxCaches = 8
	cacheLife = 7 * 24 * time.Hour
	// A new sandbox waits for a cache that is younger than fillWait. One that is not filled by fillLimit never will be.
	fillWait, fillLimit = 10 * time.Minute, 30 * time.Minute
)

func age(sb *v1alpha1.AgentSandbox) time.Duration { return time.Since(sb.CreationTimestamp.Time) }

// fillEnded reports whether sb is a cache that has no more use for a pod.
func fillEnded(sb *v1alpha1.AgentSandbox) bool {
	c := meta.FindStatusCondition(sb.Status.Conditions, v1alpha1.ConditionSetUp)
	ended := c != nil && (c.Status == metav1.ConditionTrue || c.Reason == string(report.SetupFailed))
	return sb.IsCache() && (ended || age(sb) > fillLimit)
}

// caches lists those of a namespace, the newest first.
func (r *Reconciler) caches(ctx context.Context, namespace string) ([]v1alpha1.AgentSandbox, error) {
	var list v1alpha1.AgentSandboxList
	if err := r.Client.List(ctx, &list, client.InNamespace(namespace), client.HasLabels{v1alpha1.CacheLabel}); err != nil {
		return nil, fmt.Errorf("list the caches: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b v1alpha1.AgentSandbox) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return list.Items, nil
}

// findCache sets s.CopyOf if a new workspace can start from a cache. It reports whether s should wait for one.
func (r *Reconciler) findCache(ctx context.Context, s *desired.Sandbox) (wait bool, err error) {
	caches, err := r.caches(ctx, s.Object.Namespace)
	i := slices.IndexFunc(caches, func(c v1alpha1.AgentSandbox) bool { return c.Labels[v1alpha1.CacheLabel] == s.CacheKey() })
	if i < 0 || s.Object.IsCache() {
		return false, err
	}
	cache := &caches[i]
	if cache.Filled() && r.copiesVolumes(ctx, cache) {
		s.CopyOf = cache.Status.WorkspaceClaim
	}
	return cache.Status.Phase != v1alpha1.PhaseSuspended && cache.Status.Phase != v1alpha1.PhaseFailed && age(cache) < fillWait, nil
}

// copiesVolumes reports whether sb's workspace is on a node of cage's. Other storage goes without a cache.
func (r *Reconciler) copiesVolumes(ctx context.Context, sb *v1alpha1.AgentSandbox) bool {
	var claim corev1.PersistentVolumeClaim
	var class storagev1.StorageClass
	err := r.Client.Get(ctx, client.ObjectKey{Namespace: sb.Namespace, Name: sb.Status.WorkspaceClaim}, &claim)
	if err != nil || claim.Spec.StorageClassName == nil {
		return false
	}
	err = r.Live.Get(ctx, client.ObjectKey{Name: *claim.Spec.StorageClassName}, &class)
	return err == nil && metav1.HasAnnotation(class.ObjectMeta, v1alpha1.LimitedAnnotation)
}

// fillCache starts a cache for the sandboxes that come after s. That s needs one is its own word, so it
// replaces only a cache that is older than s: an agent can cause one fill, and has no say in what is in it.
func (r *Reconciler) fillCache(ctx context.Context, s desired.Sandbox) error {
	if s.Object.IsCache() || s.Repo.IsLocal() || !r.copiesVolumes(ctx, s.Object) {
		return nil
	}
	caches, err := r.caches(ctx, s.Object.Namespace)
	same := func(c v1alpha1.AgentSandbox) bool { return c.Labels[v1alpha1.CacheLabel] == s.CacheKey() }
	if i := slices.IndexFunc(caches, same); err != nil || (i >= 0 && !caches[i].CreationTimestamp.Before(&s.Object.CreationTimestamp)) {
		return err
	}
	if err := r.Client.Create(ctx, s.Cache()); err != nil {
		return client.IgnoreAlreadyExists(fmt.Errorf("create a cache: %w", err))
	}
	kept := 1
	for _, cache := range caches {
		if !same(cache) && kept < maxCaches {
			kept++
		} else if err := r.removeCache(ctx, &cache); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reconciler) removeCache(ctx context.Context, cache *v1alpha1.AgentSandbox) error {
	if err := r.Client.Delete(ctx, cache); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete cache %q: %w", cache.Name, err)
	}
	return nil
}
