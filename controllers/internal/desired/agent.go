package desired

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/v1alpha1"
)

func (s Sandbox) agent() corev1.Container {
	security := lockedDown(layout.AgentUID)
	security.ReadOnlyRootFilesystem = new(false) // An image may give its user folders to write in.
	return corev1.Container{
		Name:       layout.AgentContainer,
		Image:      cmp.Or(s.Object.Spec.Agent.Image, s.Settings.AgentImage),
		Command:    []string{layout.AgentBinary, "init"},
		WorkingDir: layout.WorkspaceDir,
		Env:        append(s.agentEnv(), s.servicesEnv()...),
		VolumeMounts: slices.Concat(keptMounts(), []corev1.VolumeMount{
			{Name: shmVolume, MountPath: "/dev/shm"},
			layerMount(layout.AgentContainer),
			// The agents add these hooks to the user's own, and ask nobody to trust them.
			{Name: kitVolume, MountPath: "/etc/claude-code/managed-settings.d/cage.json", SubPath: layout.ClaudeHooksName, ReadOnly: true},
			{Name: kitVolume, MountPath: "/etc/codex/hooks.json", SubPath: layout.CodexHooksName, ReadOnly: true},
		}, kitMounts(), s.railMounts()),
		// A clone takes as long as it takes; cage-agent exits by itself when one cannot succeed.
		StartupProbe:             startupProbe("ready"),
		Resources:                s.agentResources(),
		SecurityContext:          security,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// keptMounts are the agent's folders and its session. The engine has them at the same paths, for bind mounts.
func keptMounts() []corev1.VolumeMount {
	return []corev1.VolumeMount{
		{Name: workVolume, MountPath: layout.WorkspaceDir, SubPath: layout.WorkspaceSubPath},
		{Name: workVolume, MountPath: layout.HomeDir, SubPath: layout.HomeSubPath},
		{Name: workVolume, MountPath: layout.ScratchDir, SubPath: layout.TmpSubPath},
		{Name: sessionVolume, MountPath: layout.SessionDir, ReadOnly: true},
	}
}

func (s Sandbox) agentResources() corev1.ResourceRequirements {
	return resources(s.Object.Spec.Pod.Resources, amounts{"20m", "256Mi"}, amounts{"2", "4Gi"})
}

// sharedMemory replaces the runtime's 64 MiB, which browsers outgrow. What is in it counts
// as the agent's memory and cannot be reclaimed, so it may take only half.
func (s Sandbox) sharedMemory() corev1.Volume {
	limits := s.agentResources().Limits
	size := resource.NewQuantity(limits.Memory().Value()/2, resource.BinarySI)
	return corev1.Volume{Name: shmVolume, VolumeSource: corev1.VolumeSource{
		EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: size},
	}}
}

// startupProbe asks cage-agent until it says yes, and never kills the container.
func startupProbe(args ...string) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: append([]string{layout.AgentBinary}, args...)}},
		PeriodSeconds: 1, TimeoutSeconds: int32(layout.ProbeTimeout.Seconds()), FailureThreshold: math.MaxInt32,
	}
}

// railMounts give Codex the denied commands. Claude Code's are beside its hooks.
func (s Sandbox) railMounts() []corev1.VolumeMount {
	if s.railsEnv() == nil {
		return nil
	}
	return []corev1.VolumeMount{{Name: kitVolume, MountPath: "/etc/codex/requirements.toml", SubPath: layout.CodexRulesName, ReadOnly: true}}
}

// railsEnv tells the init container of them, and so makes a change show as a pending restart.
func (s Sandbox) railsEnv() []corev1.EnvVar {
	if len(s.Object.Spec.Commands.Deny) == 0 {
		return nil
	}
	return variables(strings.Join(s.Object.Spec.Commands.Deny, "\n"), layout.DeniedEnv)
}

// layerMount makes a container's own files count towards the workspace's size, on cage's own nodes.
func layerMount(container string) corev1.VolumeMount {
	return corev1.VolumeMount{Name: workVolume, MountPath: layout.LayerDir, SubPath: "layer-" + container, ReadOnly: true}
}

// kitMounts give a container cage-agent and the sandbox's CA.
func kitMounts() []corev1.VolumeMount {
	return []corev1.VolumeMount{
		{Name: kitVolume, MountPath: layout.KitDir, ReadOnly: true},
		// The system's stores serve programs that start with a cleared environment.
		{Name: kitVolume, MountPath: "/etc/ssl/certs/ca-certificates.crt", SubPath: layout.BundleName, ReadOnly: true},
		{Name: kitVolume, MountPath: "/etc/ssl/certs/java/cacerts", SubPath: layout.TrustStoreName, ReadOnly: true},
		// These browsers read neither.
		{Name: kitVolume, MountPath: "/etc/chromium/policies/managed/cage.json", SubPath: layout.BrowserPolicyName, ReadOnly: true},
		{Name: kitVolume, MountPath: "/etc/opt/chrome/policies/managed/cage.json", SubPath: layout.BrowserPolicyName, ReadOnly: true},
		{Name: kitVolume, MountPath: "/etc/opt/chrome_for_testing/policies/managed/cage.json", SubPath: layout.BrowserPolicyName, ReadOnly: true},
	}
}

type amounts struct{ cpu, memory string }

// resources fills in want from the defaults, and keeps a default from crossing what is given.
func resources(want v1alpha1.Resources, requests, limits amounts) corev1.ResourceRequirements {
	pair := func(request, limit *resource.Quantity, defaultRequest, defaultLimit string) (resource.Quantity, resource.Quantity) {
		low, high := orDefault(request, defaultRequest), orDefault(limit, defaultLimit)
		switch {
		case low.Cmp(high) > 0 && request == nil:
			low = high
		case low.Cmp(high) > 0 && limit == nil:
			high = low
		}
		return low, high
	}
	cpuRequest, cpuLimit := pair(want.Requests.CPU, want.Limits.CPU, requests.cpu, limits.cpu)
	memoryRequest, memoryLimit := pair(want.Requests.Memory, want.Limits.Memory, requests.memory, limits.memory)
	return corev1.ResourceRequirements{Requests: resourceList(cpuRequest, memoryRequest), Limits: resourceList(cpuLimit, memoryLimit)}
}

func variables(value string, names ...string) []corev1.EnvVar {
	env := make([]corev1.EnvVar, len(names))
	for i, name := range names {
		env[i] = corev1.EnvVar{Name: name, Value: value}
	}
	return env
}

// trustEnv makes tools that have a store of their own trust the egress.
func trustEnv() []corev1.EnvVar {
	return append(
		variables(layout.KitDir+"/"+layout.BundleName, layout.BundleVariables()...),
		variables("-Djavax.net.ssl.trustStore="+layout.KitDir+"/"+layout.TrustStoreName, "JAVA_TOOL_OPTIONS")...)
}

// agentEnv makes tools take the short way to the egress and trust it. None of it
// is a guard: the firewall redirects a program that ignores it.
func (s Sandbox) agentEnv() []corev1.EnvVar {
	env := []corev1.EnvVar{fieldEnv(layout.PodIPEnv, "status.podIP")}
	set := func(value string, names ...string) { env = append(env, variables(value, names...)...) }
	set(layout.HomeDir, "HOME")
	set(fmt.Sprintf("http://127.0.0.1:%d", layout.ProxyPort), "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
	// Every name and address that a server in the pod may print as its own. The pod's name is its host name.
	own := []string{"localhost", "127.0.0.1", "::1", ".localhost", "0.0.0.0", s.Workspace, "$(" + layout.PodIPEnv + ")"}
	set(strings.Join(append(own, s.serviceNames()...), ","), "NO_PROXY", "no_proxy")
	set(literal(string(s.Object.Spec.Branch)), layout.BranchEnv)
	env = append(env, trustEnv()...)
	set(layout.KitDir+"/"+layout.GitConfigName, "GIT_CONFIG_SYSTEM")
	// Installs go to the home folder, which is kept.
	set(layout.HomeDir+"/.local/bin", "GOBIN")
	set("1", "PIP_BREAK_SYSTEM_PACKAGES")
	set(policy.ForgePlaceholder, "GH_TOKEN")
	set("0", "GIT_TERMINAL_PROMPT", "GH_TELEMETRY")
	set("1", "GH_NO_UPDATE_NOTIFIER")
	// Cloud SDKs would otherwise probe a metadata address, and fill the log with refusals.
	set("none", "METADATA_SERVER_DETECTION")
	set("true", "AWS_EC2_METADATA_DISABLED")
	return env
}
