package install

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/remotecommand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

// HelperImage is the default image of the pods that build and load the images.
const HelperImage = "docker.io/library/debian:13-slim"

// Helpers starts pods that work for the installation, as root.
type Helpers struct {
	Cluster *cluster.Cluster
	Image   string
}

// helper is such a pod, while it runs.
type helper struct {
	c   *cluster.Cluster
	pod *corev1.Pod
}

// with runs use beside a pod, which place adjusts. The pod has a namespace of its own, in which no user has a role.
func (h Helpers) with(ctx context.Context, place func(*corev1.PodSpec), use func(helper) error) error {
	c := h.Cluster
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "cage-install-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "privileged"},
	}}
	if err := c.Create(ctx, namespace); err != nil {
		return fmt.Errorf("make a namespace for a helper pod: %w", err)
	}
	defer c.Delete(context.WithoutCancel(ctx), namespace) //nolint:errcheck // The pod ends by itself.
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "helper"},
		Spec: corev1.PodSpec{
			Containers:    []corev1.Container{{Name: "helper", Image: h.Image, Command: []string{"sleep", "3600"}, SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0))}}},
			RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false), TerminationGracePeriodSeconds: new(int64(0)),
		},
	}
	place(&pod.Spec)
	var why string
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		if pod.UID == "" { // It is refused until the namespace has its service account.
			if err := c.Create(ctx, pod); err != nil {
				why = err.Error()
				return false, nil //nolint:nilerr // It is tried again.
			}
		}
		if err := c.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil {
			return false, err
		}
		why = whyNotReady(ctx, c, pod)
		return pod.Status.Phase == corev1.PodRunning, nil
	})
	if err != nil {
		return hint.With(fmt.Errorf("a helper pod does not start: %s", cmp.Or(why, err.Error())), "if the nodes cannot pull %s, name a copy with --helper-image", h.Image)
	}
	return use(helper{c, pod})
}

func (h helper) run(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, command ...string) error {
	return h.c.ExecInPod(ctx, client.ObjectKeyFromObject(h.pod), "helper", command, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr})
}
