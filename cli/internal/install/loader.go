package install

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
	"cage.dev/cage/cli/internal/local/hosttool"
)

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
