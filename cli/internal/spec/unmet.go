package spec

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"cage.dev/cage/api/v1alpha1"
)

// Unmet names a flag behind wanted that a sandbox with the spec has does not
// meet, or returns "". Passing over "--network allowlist" would leave an agent freer than the person believes.
func Unmet(has, wanted v1alpha1.AgentSandboxSpec) string {
	lacks := func(has, wanted []v1alpha1.Rule) bool {
		return slices.ContainsFunc(wanted, func(r v1alpha1.Rule) bool { return !slices.ContainsFunc(has, SameMatch(r)) })
	}
	same := equality.Semantic.DeepEqual
	limits, asked := has.Pod.Resources.Limits, wanted.Pod.Resources.Limits
	switch {
	case wanted.Base != "" && wanted.Base != has.Base:
		return "--base"
	case wanted.Agent.Name != "" && (wanted.Agent.Name != has.Agent.Name || !same(wanted.Agent.Profile, has.Agent.Profile)):
		return "--agent"
	case wanted.Agent.Image != "" && wanted.Agent.Image != has.Agent.Image:
		return "--image"
	case wanted.Network.Mode != "" && wanted.Network.Mode != has.Network.Mode:
		return "--network"
	case lacks(has.Network.Allow, wanted.Network.Allow):
		return "--allow"
	case lacks(has.Network.Deny, wanted.Network.Deny):
		return "--deny"
	case asked.CPU != nil && !same(asked.CPU, limits.CPU):
		return "--cpu"
	case asked.Memory != nil && !same(asked.Memory, limits.Memory):
		return "--memory"
	case wanted.Workspace.Size != nil && !same(wanted.Workspace.Size, has.Workspace.Size):
		return "--disk"
	}
	return ""
}
