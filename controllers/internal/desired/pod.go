package desired

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
)

const (
	// ShapeAnnotation identifies all that only a restart can change.
	ShapeAnnotation = "cage.dev/shape"
	// PolicyAnnotation holds Documents.Digest. Changing it makes the kubelet refresh
	// the pod's Secrets at once, where it would otherwise take over a minute.
	PolicyAnnotation = "cage.dev/policy"
	// CheckGate keeps a new pod off every node until the operator has seen what admission made of it.
	CheckGate = "cage.dev/unchecked"
)

// Volume names.
const (
	workVolume             = "work"
	stateVolume            = "state"
	kitVolume              = "kit"
	sessionVolume          = "session"
	shmVolume              = "shm"
	socketsVolume          = "sockets"
	egressPolicyVolume     = "egress-policy"
	dispatcherPolicyVolume = "dispatcher-policy"
	egressTmpVolume        = "egress-tmp"
	dispatcherTmpVolume    = "dispatcher-tmp"
)

// Pod is the sandbox's pod, gated by CheckGate.
func (s Sandbox) Pod(caCert, policyDigest string) (*corev1.Pod, error) {
	placement := s.Object.Spec.Pod
	pod := &corev1.Pod{
		ObjectMeta: s.ownedMeta(s.Workspace),
		Spec: corev1.PodSpec{
			// The sidecars are ordinary containers, which start sooner than native
			// sidecars. The firewall comes first, so a late sidecar only closes the pod.
			InitContainers: []corev1.Container{s.fence()},
			Containers:     append([]corev1.Container{s.egress(), s.dispatcher(), s.agent()}, s.serviceContainers()...),
			Volumes:        s.volumes(),
			HostAliases:    s.serviceAliases(),

			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			ShareProcessNamespace:         new(false),
			SecurityContext:               &corev1.PodSecurityContext{SeccompProfile: runtimeDefault()},
			RestartPolicy:                 corev1.RestartPolicyAlways,
			TerminationGracePeriodSeconds: new(int64(5)),
			// The egress answers every name, so a search domain must never be tried first.
			DNSConfig:       &corev1.PodDNSConfig{Options: []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("0")}}},
			SchedulingGates: []corev1.PodSchedulingGate{{Name: CheckGate}},

			ImagePullSecrets: s.pullSecrets(),
			NodeSelector:     s.nodeSelector(),
			Tolerations:      placement.Tolerations,
			RuntimeClassName: placement.RuntimeClassName,
		},
	}
	if s.Object.Spec.Engine {
		s.addEngine(&pod.Spec)
	}
	shape, err := json.Marshal(pod.Spec)
	if err != nil {
		return nil, fmt.Errorf("encode pod: %w", err)
	}
	pod.Labels["sidecar.istio.io/inject"] = "false"
	pod.Labels["istio.io/dataplane-mode"] = "none"
	pod.Labels["kuma.io/sidecar-injection"] = "disabled"
	pod.Annotations = map[string]string{
		ShapeAnnotation:  policy.Digest(append(shape, caCert...)), // The agent's trust store is written once.
		PolicyAnnotation: policyDigest,

		"kubectl.kubernetes.io/default-container": layout.AgentContainer,
		"linkerd.io/inject":                       "disabled",
		"consul.hashicorp.com/connect-inject":     "false",
	}
	KeepFromAutoscalers(pod)
	return pod.DeepCopy(), nil // The client decodes into the pod, which must not reach the spec's maps.
}

// KeepFromAutoscalers marks a pod as one not to evict. A sandbox requests so little that its node looks idle.
func KeepFromAutoscalers(pod *corev1.Pod) {
	pod.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false"
	pod.Annotations["karpenter.sh/do-not-disrupt"] = "true"
}

// PullSecret is the sandbox's copy of the instance's pull secret, or nil. A pod can name only Secrets of its own namespace.
func (s Sandbox) PullSecret() *corev1.Secret {
	if s.Settings.PullSecret == "" {
		return nil
	}
	return &corev1.Secret{
		ObjectMeta: s.ownedMeta(s.partName("pull")),
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: []byte(s.Settings.PullSecret)},
	}
}

func (s Sandbox) pullSecrets() []corev1.LocalObjectReference {
	names := slices.Clone(s.Object.Spec.Pod.ImagePullSecrets)
	if secret := s.PullSecret(); secret != nil {
		names = append(names, corev1.LocalObjectReference{Name: secret.Name})
	}
	return names
}

func (s Sandbox) nodeSelector() map[string]string {
	selector := map[string]string{}
	maps.Copy(selector, s.Object.Spec.Pod.NodeSelector)
	if s.Settings.Architecture != "" {
		selector[corev1.LabelOSStable], selector[corev1.LabelArchStable] = "linux", s.Settings.Architecture
	}
	return selector
}

func (s Sandbox) volumes() []corev1.Volume {
	readable := new(int32(0o444)) // Each is mounted only where it may be read.
	claim := func(name, claim string) corev1.Volume {
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}}
	}
	secret := func(name, secret string) corev1.Volume {
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			Secret: &corev1.SecretVolumeSource{SecretName: secret, DefaultMode: readable},
		}}
	}
	volumes := []corev1.Volume{
		claim(workVolume, s.Claim),
		claim(stateVolume, s.stateClaimName()),
		s.sharedMemory(),
		secret(egressPolicyVolume, s.EgressSecretName()),
		secret(dispatcherPolicyVolume, s.dispatcherSecretName()),
		{Name: sessionVolume, VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: s.sessionName()}, DefaultMode: readable,
		}}},
	}
	for _, name := range []string{kitVolume, socketsVolume, egressTmpVolume, dispatcherTmpVolume} {
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
	return volumes
}

func runtimeDefault() *corev1.SeccompProfile {
	return &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
}
