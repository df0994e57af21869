package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/remotecommand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/guest"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/hosttool"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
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

// buildScript reads the proxy's URL, its exceptions and cage's programs from stdin: a pod's spec is no place for a password.
const buildScript = `read -r proxy; read -r direct
[ -z "$proxy" ] || export http_proxy="$proxy" https_proxy="$proxy" no_proxy="$direct"
mkdir -p /opt/cage /usr/local/share/ca-certificates
tar -x -C /opt/cage
if [ -s /opt/cage/extra.crt ]; then
	cp /opt/cage/extra.crt /usr/local/share/ca-certificates/
	! command -v update-ca-certificates >&2 || update-ca-certificates >&2
fi
/opt/cage/cage-setup images >&2
exec /opt/cage/cage-guest export "$0"`

// Build assembles the images in a pod, for a machine that cannot do so itself, and stores them in dir.
// programs is the folder of cage's Linux programs for s.Architecture.
func (h Helpers) Build(ctx context.Context, programs string, s settings.Settings, dir string, step func(string)) (set images.Set, err error) {
	onArchitecture := func(spec *corev1.PodSpec) {
		spec.NodeSelector = map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: s.Architecture}
	}
	step("Starting a pod to build the images in")
	err = h.with(ctx, onArchitecture, func(pod helper) error {
		stdin, input := io.Pipe()
		defer stdin.Close()
		go func() {
			fmt.Fprintf(input, "%s\n%s\n", s.Uplink.Proxy, guest.NoProxy(s.Uplink))
			input.CloseWithError(guest.Pack(input, programs, guest.File{Name: "extra.crt", Content: s.Uplink.ExtraCAs}))
		}()
		archive, stdout := io.Pipe()
		diagnostics, ended := guest.NewDiagnostics(step), make(chan error)
		go func() {
			err := pod.run(ctx, stdin, stdout, diagnostics, "sh", "-ec", buildScript, strconv.FormatBool(s.Engine))
			stdout.Close()
			ended <- err
		}()
		var importErr error
		if set, importErr = images.Import(archive, dir); importErr == nil {
			_, importErr = io.Copy(io.Discard, archive)
		}
		archive.Close()
		if err := <-ended; err != nil {
			return errors.Join(fmt.Errorf("in the building pod: %s (%w)", diagnostics.Last, err), importErr)
		}
		return importErr
	})
	return set, err
}

// containerdSocket returns where a node of kind or k3s has its containerd, and "" for any other node.
// Elsewhere nodes come and go, and a new one would lack the images.
func containerdSocket(node corev1.Node) string {
	switch provider, _, _ := strings.Cut(node.Spec.ProviderID, "://"); provider {
	case "kind":
		return "/run/containerd/containerd.sock"
	case "k3s":
		return "/run/k3s/containerd/containerd.sock"
	}
	return ""
}

// CanLoad reports whether Load can do in place of a registry.
func CanLoad(nodes []corev1.Node) bool {
	return len(nodes) > 0 && !slices.ContainsFunc(nodes, func(node corev1.Node) bool { return containerdSocket(node) == "" })
}

// Load imports the images into a node with its own ctr, and removes older ones that inUse does not name.
func (h Helpers) Load(ctx context.Context, node corev1.Node, set images.Set, inUse []string, step func(string)) error {
	onNode := func(spec *corev1.PodSpec) {
		spec.NodeName, spec.Tolerations = node.Name, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		spec.Volumes = []corev1.Volume{{Name: "node", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}}
		spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "node", MountPath: "/node", ReadOnly: true}}
	}
	step("Loading the images into node " + node.Name)
	err := h.with(ctx, onNode, func(pod helper) error {
		ctr := []string{"env", "PATH=" + hosttool.SystemPath, "chroot", "/node", "ctr", "--address", containerdSocket(node), "--namespace", "k8s.io"}
		store := imagestore.Store{Ctr: func(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, args []string) error {
			return pod.run(ctx, stdin, stdout, stderr, slices.Concat(ctr, args)...)
		}}
		if err := store.Ensure(ctx, set.Pulled(), step); err != nil {
			return err
		}
		return store.Prune(ctx, set.Pulled(), inUse)
	})
	if err != nil {
		return fmt.Errorf("load the images into node %s: %w", node.Name, err)
	}
	return nil
}
