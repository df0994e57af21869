package desired

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"cage.dev/cage/api/layout"
)

// fence closes the network, then lays out the volumes for the other containers.
func (s Sandbox) fence() corev1.Container {
	return corev1.Container{
		Name:    layout.FenceContainer,
		Image:   s.Settings.SidecarImage,
		Command: []string{"/bin/sh", "-c", layout.BinDir + "/cage-egress fence && " + layout.BinDir + "/cage-agent prepare"},
		Env:     append(s.servicesEnv(), s.railsEnv()...),
		VolumeMounts: []corev1.VolumeMount{
			{Name: workVolume, MountPath: layout.WorkVolumeDir},
			{Name: stateVolume, MountPath: layout.StateVolumeDir},
			{Name: kitVolume, MountPath: layout.KitDir},
			{Name: sessionVolume, MountPath: layout.SessionDir, ReadOnly: true},
		},
		Resources:                sidecarResources("1", "128Mi"),
		SecurityContext:          asPodRoot("NET_ADMIN", "CHOWN"),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func (s Sandbox) egress() corev1.Container {
	c := s.sidecar(layout.EgressContainer, layout.EgressUID, egressPolicyVolume, egressTmpVolume, layout.EgressSubPath)
	c.Resources = sidecarResources("2", "256Mi")
	c.Env = append(c.Env, variables(literal(string(s.Object.Spec.Branch)), layout.BranchEnv)...)
	c.Ports = []corev1.ContainerPort{{Name: "status", ContainerPort: layout.StatusPort}}
	return c
}

func (s Sandbox) dispatcher() corev1.Container {
	c := s.sidecar(layout.DispatcherContainer, layout.DispatcherUID, dispatcherPolicyVolume, dispatcherTmpVolume, layout.DispatcherSubPath)
	c.Resources = sidecarResources("2", "1Gi") // The push scanner and git run here too.
	return c
}

func (s Sandbox) sidecar(name string, uid int64, policyVolume, tmpVolume, statePath string) corev1.Container {
	return corev1.Container{
		Name:    name,
		Image:   s.Settings.SidecarImage,
		Command: []string{layout.BinDir + "/cage-" + name, "serve"},
		Env:     []corev1.EnvVar{fieldEnv(layout.PodIPEnv, "status.podIP"), fieldEnv(layout.NodeIPEnv, "status.hostIP")},
		VolumeMounts: []corev1.VolumeMount{
			{Name: policyVolume, MountPath: layout.PolicyDir, ReadOnly: true},
			{Name: socketsVolume, MountPath: layout.SocketDir},
			{Name: tmpVolume, MountPath: layout.ScratchDir},
			{Name: stateVolume, MountPath: layout.StateDir, SubPath: statePath},
		},
		SecurityContext:          lockedDown(uid),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func fieldEnv(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}

func sidecarResources(cpu, memory string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{
		Requests: resourceList(resource.MustParse("10m"), resource.MustParse("32Mi")),
		Limits:   resourceList(resource.MustParse(cpu), resource.MustParse(memory)),
	}
}

func resourceList(cpu, memory resource.Quantity) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: cpu, corev1.ResourceMemory: memory}
}

// lockedDown is where every container starts. Without RunAsGroup a process has
// group 0, and without a seccomp profile it can make user namespaces.
func lockedDown(uid int64) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser:                new(uid),
		RunAsGroup:               new(uid),
		RunAsNonRoot:             new(true),
		Privileged:               new(false),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           runtimeDefault(),
	}
}

// asPodRoot is root with those capabilities alone.
func asPodRoot(capabilities ...corev1.Capability) *corev1.SecurityContext {
	security := lockedDown(0)
	security.RunAsNonRoot, security.Capabilities.Add = new(false), capabilities
	return security
}
