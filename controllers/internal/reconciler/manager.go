package reconciler

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/desired"
)

// The operator cannot exec into a pod, read a log or delete a Secret. config/rbac/operator-policy.yaml
// lets it delete only the volumes that "cage delete" has marked, and create and delete only the sandboxes that are caches.
//
// +kubebuilder:rbac:groups=cage.dev,resources=agentsandboxes,verbs=get;list;watch;create;delete
// +kubebuilder:rbac:groups=cage.dev,resources=agentsandboxes/status,verbs=patch
// +kubebuilder:rbac:groups=cage.dev,resources=agentsandboxes/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims;secrets;configmaps,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=delete
// +kubebuilder:rbac:groups="",resources=events,verbs=list
// +kubebuilder:rbac:groups=storage.k8s.io,resources=storageclasses,verbs=get
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

const (
	// workspaceIndex finds the sandboxes that want one workspace.
	workspaceIndex = "workspace"
	// roleIndex finds the credentials without a walk through every sandbox's Secrets.
	roleIndex = "role"
	// workers is enough that a few silent status ports do not hold up the rest.
	workers = 16
)

// ManagerOptions returns the scheme and the cache that the reconciler needs.
// The cache holds only objects with cage's label, so no other Secret is ever listed.
func ManagerOptions() (ctrl.Options, error) {
	scheme := runtime.NewScheme()
	ours, err := labels.Parse(v1alpha1.RoleLabel)
	if err := errors.Join(err, corev1.AddToScheme(scheme), storagev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return ctrl.Options{}, fmt.Errorf("build scheme: %w", err)
	}
	return ctrl.Options{
		Scheme: scheme,
		Cache: cache.Options{
			DefaultLabelSelector: ours,
			DefaultTransform:     cache.TransformStripManagedFields(),
			ByObject:             map[client.Object]cache.ByObject{&v1alpha1.AgentSandbox{}: {Label: labels.Everything()}},
		},
	}, nil
}

func (r *Reconciler) Register(ctx context.Context, mgr ctrl.Manager) error {
	r.Client, r.Live, r.Events = mgr.GetClient(), mgr.GetAPIReader(), mgr.GetEventRecorder("cage-operator")
	r.pulls.Transport, r.minter.Transport = r.Transport, r.Transport
	err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.AgentSandbox{}, workspaceIndex, func(obj client.Object) []string {
		s, err := desired.For(obj.(*v1alpha1.AgentSandbox), r.Settings)
		if err != nil {
			return nil
		}
		return []string{s.Workspace}
	})
	if err != nil {
		return fmt.Errorf("index sandboxes: %w", err)
	}
	err = mgr.GetFieldIndexer().IndexField(ctx, &corev1.Secret{}, roleIndex, func(obj client.Object) []string {
		return []string{obj.GetLabels()[v1alpha1.RoleLabel]}
	})
	if err != nil {
		return fmt.Errorf("index Secrets: %w", err)
	}
	err = ctrl.NewControllerManagedBy(mgr).Named("expiry").For(&corev1.PersistentVolumeClaim{}).
		Watches(&corev1.PersistentVolumeClaim{}, handler.EnqueueRequestsFromMapFunc(stateVolumeOf)).
		Complete(reconcile.Func(r.expire))
	if err != nil {
		return fmt.Errorf("watch deleted sandboxes' volumes: %w", err)
	}
	err = ctrl.NewControllerManagedBy(mgr).Named("credentials").For(&corev1.Secret{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).Complete(reconcile.Func(r.tend))
	if err != nil {
		return fmt.Errorf("watch credentials: %w", err)
	}
	affected := handler.EnqueueRequestsFromMapFunc(r.affectedBy)
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.AgentSandbox{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.Pod{}, affected).
		Watches(&corev1.PersistentVolumeClaim{}, affected).
		Watches(&corev1.Secret{}, affected).
		Watches(&corev1.ConfigMap{}, affected).
		WatchesRawSource(source.Func(r.followers.start)).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(r)
}

// affectedBy returns the sandboxes of an object's workspace or, for credentials
// and exceptions, which belong to none, all in its namespace.
func (r *Reconciler) affectedBy(ctx context.Context, obj client.Object) []ctrl.Request {
	opts := []client.ListOption{client.InNamespace(obj.GetNamespace())}
	if workspace := obj.GetLabels()[v1alpha1.WorkspaceLabel]; workspace != "" {
		opts = append(opts, client.MatchingFields{workspaceIndex: workspace})
	}
	var list v1alpha1.AgentSandboxList
	if err := r.Client.List(ctx, &list, opts...); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "list the sandboxes that an object affects", "object", obj.GetName())
		return nil
	}
	requests := make([]ctrl.Request, len(list.Items))
	for i := range list.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&list.Items[i])
	}
	return requests
}
