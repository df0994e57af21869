package desired

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// Altered returns an error if admission changed got, against want, in a way that
// could open the sandbox. Admission may still rewrite images, set resources, add
// variables and place the pod.
func Altered(want, got *corev1.PodSpec) error {
	if want.HostUsers != nil && (got.HostUsers == nil || *got.HostUsers) {
		return errors.New("the cluster has no user namespaces for pods, and the container engine needs one")
	}
	for _, lists := range [][2][]corev1.Container{{want.InitContainers, got.InitContainers}, {want.Containers, got.Containers}} {
		if err := containersAltered(lists[0], lists[1]); err != nil {
			return err
		}
	}
	switch {
	case got.HostNetwork || got.HostPID || got.HostIPC || !equality.Semantic.DeepEqual(want.ShareProcessNamespace, got.ShareProcessNamespace):
		return errors.New("admission changed the pod's namespaces")
	case !equality.Semantic.DeepEqual(want.SecurityContext, got.SecurityContext):
		return errors.New("admission changed the pod's security context")
	case !equality.Semantic.DeepEqual(want.Volumes, got.Volumes):
		return errors.New("admission changed the pod's volumes")
	}
	return nil
}

func containersAltered(want, got []corev1.Container) error {
	for _, g := range got {
		if !slices.ContainsFunc(want, func(w corev1.Container) bool { return w.Name == g.Name }) {
			return fmt.Errorf("admission added the container %q to the pod", g.Name)
		}
	}
	for _, w := range want {
		i := slices.IndexFunc(got, func(g corev1.Container) bool { return g.Name == w.Name })
		if i < 0 || !equality.Semantic.DeepEqual(guarded(w), guarded(got[i])) {
			return fmt.Errorf("admission changed the command, mounts or security context of the container %q", w.Name)
		}
	}
	return nil
}

// guarded keeps the fields that decide what a container runs, sees and may do.
func guarded(c corev1.Container) corev1.Container {
	return corev1.Container{
		Command: c.Command, Args: c.Args, Lifecycle: c.Lifecycle, RestartPolicy: c.RestartPolicy,
		VolumeMounts: c.VolumeMounts, VolumeDevices: c.VolumeDevices, EnvFrom: c.EnvFrom,
		SecurityContext: c.SecurityContext,
	}
}
