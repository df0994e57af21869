package reconciler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/renew"
)

// storeTimeout is how long a new refresh token is held for an API server that is away. Its issuer has retired the old one.
const storeTimeout = time.Hour

// tend renews a credential when that is due, and then tries it if that was asked for. No two calls for one Secret overlap, so it has one writer.
func (r *Reconciler) tend(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secret := &corev1.Secret{}
	if err := r.Client.Get(ctx, req.NamespacedName, secret); err != nil || secret.Labels[v1alpha1.RoleLabel] != v1alpha1.RoleCredential {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	c, _ := credential.FromSecret(secret) // The trial says why one cannot be read.
	if !c.Renewed() {
		return ctrl.Result{}, r.try(ctx, secret)
	}
	if wait := time.Until(c.Access.RenewAt); wait > 0 {
		return ctrl.Result{RequeueAfter: min(wait, expiryRecheck)}, r.try(ctx, secret)
	}
	// This fails if the cache is behind, or the Secret cannot be written: a refresh token is good only once.
	if err := r.Client.Patch(ctx, secret, client.MergeFromWithOptions(secret.DeepCopy(), client.MergeFromWithOptimisticLock{})); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout) // An operator that is told to end finishes this first.
	defer cancel()
	renewed, err := renew.Renew(ctx, r.Transport, c).Secret(secret.Namespace)
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := r.Live.Get(ctx, req.NamespacedName, secret)
		if now, _ := credential.FromSecret(secret); err == nil && now.Value == c.Value { // Or the user has set another meanwhile.
			patch := client.MergeFromWithOptions(secret.DeepCopy(), client.MergeFromWithOptimisticLock{})
			secret.Data[credential.ValueKey], secret.Data[credential.AccessKey] = renewed.Data[credential.ValueKey], renewed.Data[credential.AccessKey]
			err = r.Client.Patch(ctx, secret, patch)
		}
		return client.IgnoreNotFound(err) == nil, nil
	})
}
