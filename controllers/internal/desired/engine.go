package desired

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"cage.dev/cage/api/layout"
)

const (
	engineVolume = "engine"
	// engineTasks is half of what a pod has on cage's own nodes, so that containers leave room for "cage exec".
	engineTasks   = 2048
	composePlugin = "docker-compose"
)

// addEngine gives the pod a user namespace of its own, and the engine's containers. The agent's gains no right.
func (s Sandbox) addEngine(pod *corev1.PodSpec) {
	socket := corev1.VolumeMount{Name: engineVolume, MountPath: layout.EngineDir, ReadOnly: true}
	for i := range pod.Containers {
		if agent := &pod.Containers[i]; agent.Name == layout.AgentContainer {
			agent.VolumeMounts = append(agent.VolumeMounts, socket,
				corev1.VolumeMount{Name: kitVolume, MountPath: "/usr/local/lib/docker/cli-plugins/" + composePlugin, SubPath: "bin/" + composePlugin, ReadOnly: true})
			agent.Env = append(agent.Env, corev1.EnvVar{Name: layout.EngineEnv, Value: "1"},
				corev1.EnvVar{Name: "DOCKER_HOST", Value: "unix://" + layout.EngineSocket},
				corev1.EnvVar{Name: "DOCKER_BUILDKIT", Value: "0"}) // Podman has a builder of its own.
		}
	}
	fence := &pod.InitContainers[0]
	fence.Env = append(fence.Env, variables("1", layout.EngineEnv)...)
	pod.HostUsers = new(false)
	pod.InitContainers, pod.Containers = append(pod.InitContainers, s.engineClients()), append(pod.Containers, s.engine())
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: engineVolume, VolumeSource: corev1.VolumeSource{
		EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse("1Mi"))},
	}})
}

func (s Sandbox) engineClients() corev1.Container {
	return corev1.Container{
		Name:                     layout.ClientsContainer,
		Image:                    s.Settings.EngineImage,
		Command:                  []string{"cp", "/usr/bin/docker", "/usr/libexec/docker/cli-plugins/" + composePlugin, layout.KitBinDir},
		VolumeMounts:             []corev1.VolumeMount{{Name: kitVolume, MountPath: layout.KitDir}},
		Resources:                sidecarResources("1", "256Mi"),
		SecurityContext:          asPodRoot(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// engine uses its two capabilities once, to enter a user namespace that it can never leave. So it must have no probe
// or hook, which would run with them again. Making namespaces takes the runtime's filters off, and cage-engine sets its own.
func (s Sandbox) engine() corev1.Container {
	command := []string{"prlimit", fmt.Sprint("--nproc=", engineTasks), "unshare", "--mount", "--setuid=0", "--setgid=0"}
	for _, r := range layout.EngineIDs() {
		ids := fmt.Sprintf("%d:%d:%d", r.Inner, r.Outer, r.Count)
		command = append(command, "--map-users="+ids, "--map-groups="+ids)
	}
	security := asPodRoot("SETUID", "SETGID")
	security.ProcMount = new(corev1.UnmaskedProcMount)
	security.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined}
	security.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
	return corev1.Container{
		Name:    layout.EngineContainer,
		Image:   s.Settings.EngineImage,
		Command: append(command, layout.BinDir+"/cage-engine", "serve"),
		VolumeMounts: append(keptMounts(),
			corev1.VolumeMount{Name: workVolume, MountPath: layout.EngineStoreDir, SubPath: layout.EngineSubPath},
			corev1.VolumeMount{Name: engineVolume, MountPath: layout.EngineDir},
			corev1.VolumeMount{Name: kitVolume, MountPath: layout.KitDir, ReadOnly: true},
			corev1.VolumeMount{Name: kitVolume, MountPath: "/etc/ssl/certs/ca-certificates.crt", SubPath: layout.BundleName, ReadOnly: true},
			layerMount(layout.EngineContainer),
		),
		Resources:                s.agentResources(),
		SecurityContext:          security,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func (s Sandbox) checkEngine() []error {
	if s.Object.Spec.Engine && !s.Settings.Engine {
		return []error{errors.New(`engine: the administrator has not permitted it, which takes "cage up --engine" or "cage install --engine"`)}
	}
	return nil
}
