package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsCache reports whether the operator made sb to fill a cache. Such a sandbox has no agent and none of
// the user's files. It installs what the default branch needs and stops, and new workspaces start as copies of its own.
func (sb *AgentSandbox) IsCache() bool { return metav1.HasLabel(sb.ObjectMeta, CacheLabel) }

// Filled reports whether a cache can be copied.
func (sb *AgentSandbox) Filled() bool {
	return sb.Status.Phase == PhaseSuspended && meta.IsStatusConditionTrue(sb.Status.Conditions, ConditionSetUp)
}
