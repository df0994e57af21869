package install

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
)

const (
	// provenAnnotation, on the operator's pod, names the container under which a sandbox last started.
	provenAnnotation = "cage.dev/proven"
	// trialTimeout allows for a new node, and for pulling the images.
	trialTimeout = 10 * time.Minute
	// delayTimeout is how long one cause of delay may last.
	delayTimeout = 4 * time.Minute
)

// Prove starts a sandbox, runs a command in it, and removes it. Its repository has no git host,
// so it needs no network and no credential, yet it has every part that a real one has.
func Prove(ctx context.Context, c *cluster.Cluster) (err error) {
	const branch = "trial"
	s := cluster.Sandbox{Repo: repo.Local("/cage-installation")}
	s.AgentSandbox = &v1alpha1.AgentSandbox{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: repo.ObjectName(s.Repo, branch)},
		Spec:       v1alpha1.AgentSandboxSpec{Repo: s.Repo.URL(), Branch: branch},
	}
	if err := removeTrial(ctx, c, s); err != nil { // One that a killed cage left.
		return err
	}
	defer func() {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), delayTimeout)
		defer cancel()
		err = errors.Join(err, removeTrial(cleanup, c, s))
	}()
	if err := c.Create(ctx, s.AgentSandbox); err != nil {
		return fmt.Errorf("the cluster refuses a sandbox: %w", err)
	}
	if err := awaitTrial(ctx, c, s); err != nil {
		return fmt.Errorf("a sandbox cannot start: %w", err)
	}
	_, err = c.Output(ctx, s, "true")
	return err
}

// awaitTrial returns once both sidecars have reported to the operator, and the agent's container runs.
func awaitTrial(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
	waiting, giveUp := context.WithTimeout(ctx, trialTimeout)
	defer giveUp()
	delay := time.AfterFunc(trialTimeout, giveUp)
	defer delay.Stop()
	var ready metav1.Condition
	err := c.AwaitWithin(waiting, s, delayTimeout, func() (bool, error) { // An operator that has just started is slow.
		before := ready.Reason
		ready = s.Condition(v1alpha1.ConditionReady)
		if ready.Reason == v1alpha1.ReasonUnschedulable || ready.Reason == v1alpha1.ReasonPodDelayed { // An autoscaler may add a node.
			if ready.Reason != before {
				delay.Reset(delayTimeout)
			}
			return false, nil
		}
		delay.Stop()
		if s.Status.Phase == v1alpha1.PhaseFailed {
			return false, &TrialError{ready.Reason, ready.Message}
		}
		agent, err := c.Agent(ctx, s)
		return ready.Reason == string(report.AwaitingSeed) && agent != cluster.AgentAbsent, err
	})
	if waiting.Err() != nil && ctx.Err() == nil {
		return &TrialError{ready.Reason, ready.Message}
	}
	return err
}

// TrialError is the Ready condition of the sandbox that Prove could not start.
type TrialError struct{ Reason, Message string }

func (e *TrialError) Error() string { return e.Message }

func removeTrial(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
	stored := cluster.Sandbox{AgentSandbox: &v1alpha1.AgentSandbox{}, Repo: s.Repo}
	err := c.Get(ctx, client.ObjectKeyFromObject(s), stored.AgentSandbox)
	if err == nil {
		err = c.Remove(ctx, stored)
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("remove the trial sandbox: %w", err)
	}
	return c.RemoveWorkspace(ctx, s.Name)
}

// ProveOnce is Prove, unless that has passed since the operator last started.
// A restart of the node, new images and new settings all restart the operator.
func ProveOnce(ctx context.Context, c *cluster.Cluster, step func(string)) error {
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.InNamespace(settings.SystemNamespace)); err != nil {
		return fmt.Errorf("list the operator's pods: %w", err)
	}
	operator := &corev1.Pod{}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil && ready(&pod) {
			operator = &pod
		}
	}
	container := ""
	for _, status := range operator.Status.ContainerStatuses {
		container = status.ContainerID
	}
	if container != "" && operator.Annotations[provenAnnotation] == container {
		return nil
	}
	step("Trying a sandbox")
	if err := Prove(ctx, c); err != nil || container == "" {
		return err
	}
	patch := client.MergeFrom(operator.DeepCopy())
	metav1.SetMetaDataAnnotation(&operator.ObjectMeta, provenAnnotation, container)
	return client.IgnoreNotFound(c.Patch(ctx, operator, patch))
}
