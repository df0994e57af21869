package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/warnings"
)

const (
	operatorName   = "cage-operator"
	pullSecretName = "cage-pull"
	startTimeout   = 5 * time.Minute
)

// ErrOperatorHidden is what CheckOperator tells someone who has only the user role.
var ErrOperatorHidden = errors.New("your role does not show the operator")

// Apply creates or updates the objects. It is safe to repeat.
func Apply(ctx context.Context, c client.Client, objects []*unstructured.Unstructured) error {
	for _, object := range objects {
		err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("cage"), client.ForceOwnership)
		if err != nil {
			return fmt.Errorf("apply %s %q: %w", object.GetKind(), object.GetName(), err)
		}
	}
	if slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool {
		return o.GetName() == pullSecretName && o.GetKind() == "Secret"
	}) {
		return nil
	}
	_, err := deleteAll(ctx, c, []client.Object{systemSecret(pullSecretName, "", nil)}) // An earlier installation's.
	return err
}

// WaitForOperator returns once the operator that was applied last is running.
func WaitForOperator(ctx context.Context, c client.Client) error {
	var fault error
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, startTimeout, true, func(context.Context) (bool, error) {
		fault = CheckOperator(ctx, c)
		return fault == nil, nil
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("after %s, %w", startTimeout, fault)
	}
	return err
}

// CheckOperator returns nil if the operator is running, and else says what it waits for.
func CheckOperator(ctx context.Context, c client.Client) error {
	var deployment appsv1.Deployment
	if err := c.Get(ctx, client.ObjectKey{Namespace: settings.SystemNamespace, Name: operatorName}, &deployment); apierrors.IsForbidden(err) {
		return ErrOperatorHidden
	} else if err != nil {
		return fmt.Errorf("the operator cannot be found: %w", err)
	}
	status := deployment.Status
	if status.ObservedGeneration == deployment.Generation && status.Replicas == status.UpdatedReplicas && status.AvailableReplicas > 0 {
		return nil
	}
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.InNamespace(deployment.Namespace), client.MatchingLabels(deployment.Spec.Selector.MatchLabels)); err != nil {
		return fmt.Errorf("list the operator's pods: %w", err)
	}
	why := "it has no pod"
	for _, c := range status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure { // Admission or a quota has refused the pod.
			why = c.Message
		}
	}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil && (len(pods.Items) == 1 || !ready(&pod)) {
			why = whyNotReady(ctx, c, &pod)
		}
	}
	return fmt.Errorf("the operator is not running: %s", why)
}

func ready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// whyNotReady gives the most telling cause that the cluster knows.
func whyNotReady(ctx context.Context, c client.Client, pod *corev1.Pod) string {
	var exited, waiting, unscheduled string
	for _, container := range pod.Status.ContainerStatuses {
		if exit := container.LastTerminationState.Terminated; exit != nil {
			exited = exit.Message
		}
		if state := container.State.Waiting; state != nil && state.Message != "" {
			waiting = state.Reason + ": " + state.Message
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			unscheduled = condition.Message
		}
	}
	var events corev1.EventList
	_ = c.List(ctx, &events, client.InNamespace(pod.Namespace), client.MatchingFields(warnings.About(pod.UID))) // Without them this only says less.
	return cmp.Or(exited, waiting, unscheduled, warnings.Latest(events.Items), "its pod is still starting, and the node reports no fault")
}
