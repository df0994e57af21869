package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"cage.dev/cage/api/v1alpha1"
)

// SetWebhook gives the namespace its webhook or, for an empty address, takes it away.
func (c *Cluster) SetWebhook(ctx context.Context, address string) (err error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: v1alpha1.WebhookSecret}}
	if address == "" {
		err = client.IgnoreNotFound(c.Delete(ctx, secret))
	} else {
		_, err = controllerutil.CreateOrUpdate(ctx, c, secret, func() error {
			secret.Labels = map[string]string{v1alpha1.RoleLabel: v1alpha1.RoleWebhook}
			secret.Data = map[string][]byte{v1alpha1.WebhookKey: []byte(address)}
			return nil
		})
	}
	if err != nil {
		return fmt.Errorf("store the webhook of namespace %q: %w", c.Namespace, err)
	}
	return nil
}
