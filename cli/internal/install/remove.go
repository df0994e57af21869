package install

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
)

const removeTimeout = 3 * time.Minute

// Remove deletes all that Manifests holds but the sandboxes' namespace, and with the
// CRD every sandbox. Volumes, credentials and exceptions stay. It is safe to repeat.
func Remove(ctx context.Context, c client.Client) error {
	embedded, err := readEmbedded()
	if err != nil {
		return fmt.Errorf("read the built-in manifests: %w", err)
	}
	var own []client.Object
	for _, object := range slices.Backward(embedded) { // The user role goes before the policy that limits it.
		if object.GetKind() != "Namespace" || object.GetName() == settings.SystemNamespace {
			own = append(own, object)
		}
	}
	var left []client.Object
	err = wait.PollUntilContextTimeout(ctx, 300*time.Millisecond, removeTimeout, true, func(context.Context) (bool, error) {
		parts, err := sandboxParts(ctx, c)
		if err == nil {
			left, err = deleteAll(ctx, c, slices.Concat(own, parts))
		}
		return len(left) == 0, err
	})
	if wait.Interrupted(err) && ctx.Err() == nil && len(left) > 0 {
		return fmt.Errorf("after %s, %s is still there", removeTimeout, describe(left[0]))
	}
	return err
}

// sandboxParts lists what the operator made for sandboxes, but for their volumes.
// The garbage collector cannot be left to it: it stalls on an owner whose kind has gone.
func sandboxParts(ctx context.Context, c client.Client) ([]client.Object, error) {
	var parts []client.Object
	for _, kind := range []string{"Pod", "Secret", "ConfigMap"} {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind + "List"))
		if err := c.List(ctx, &list, client.MatchingLabels{v1alpha1.RoleLabel: v1alpha1.RoleSandbox}); err != nil {
			return nil, fmt.Errorf("list the sandboxes' %ss: %w", kind, err)
		}
		for i := range list.Items {
			list.Items[i].SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
			parts = append(parts, &list.Items[i])
		}
	}
	return parts, nil
}

// deleteAll returns the objects that were still there.
func deleteAll(ctx context.Context, c client.Client, objects []client.Object) (found []client.Object, err error) {
	for _, object := range objects {
		switch err := c.Delete(ctx, object); {
		case apierrors.IsNotFound(err), meta.IsNoMatchError(err):
		case err == nil, apierrors.IsConflict(err): // A namespace that is being emptied answers with a conflict.
			found = append(found, object)
		default:
			return nil, fmt.Errorf("delete %s: %w", describe(object), err)
		}
	}
	return found, nil
}

func describe(object client.Object) string {
	return fmt.Sprintf("%s %q", object.GetObjectKind().GroupVersionKind().Kind, object.GetName())
}
