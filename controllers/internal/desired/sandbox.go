// Package desired builds a sandbox's pod and its parts. It is pure: it reads
// nothing and changes nothing.
package desired

import (
	"cmp"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
)

// Sandbox is an AgentSandbox whose repository and branch have been understood.
type Sandbox struct {
	Object   *v1alpha1.AgentSandbox
	Settings settings.Settings
	Repo     repo.Repo
	// Profile is nil in a sandbox with no agent.
	Profile *profile.Profile
	// Workspace names the pod, and labels every volume of the branch. Two pods cannot
	// share a name, so two sandboxes never work on one branch at once.
	Workspace string
	// Claim names the workspace volume. It is Workspace unless a deleted sandbox's volume had that name.
	Claim string
	// CopyOf names the volume of a cache that a new workspace starts as a copy of, if any.
	CopyOf string
}

// For reads what identifies a sandbox.
func For(sb *v1alpha1.AgentSandbox, s settings.Settings) (Sandbox, error) {
	r, err := repo.Parse(sb.Spec.Repo)
	if err := errors.Join(err, repo.CheckBranch(string(sb.Spec.Branch))); err != nil {
		return Sandbox{}, err
	}
	name := repo.ObjectName(r, string(sb.Spec.Branch))
	return Sandbox{Object: sb, Settings: s, Repo: r, Profile: sb.Spec.Agent.Resolve(), Workspace: name, Claim: name}, nil
}

// EgressSecretName is the name of the egress's policy.
func (s Sandbox) EgressSecretName() string { return s.partName("egress") }

func (s Sandbox) dispatcherSecretName() string { return s.partName("dispatcher") }
func (s Sandbox) sessionName() string          { return s.partName("session") }
func (s Sandbox) stateClaimName() string       { return s.Claim + v1alpha1.StateSuffix }

// partName holds some of the UID, so that a sandbox never meets the parts of an
// earlier one that the garbage collector has yet to remove.
func (s Sandbox) partName(part string) string {
	uid := string(s.Object.UID)
	return s.Workspace + "-" + uid[:min(len(uid), 8)] + "-" + part
}

func (s Sandbox) meta(name, role string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, Namespace: s.Object.Namespace,
		Labels: map[string]string{
			"app.kubernetes.io/managed-by": "cage",
			v1alpha1.RoleLabel:             role,
			v1alpha1.WorkspaceLabel:        s.Workspace,
		},
	}
}

func (s Sandbox) ownedMeta(name string) metav1.ObjectMeta {
	meta := s.meta(name, v1alpha1.RoleSandbox)
	meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(s.Object, v1alpha1.GroupVersion.WithKind(v1alpha1.Kind))}
	return meta
}

// WorkspaceClaim is the volume with /workspace and the home folder, held by this sandbox.
func (s Sandbox) WorkspaceClaim() *corev1.PersistentVolumeClaim {
	claim := s.claim(s.Claim, v1alpha1.RoleWorkspace, s.workspaceSize())
	claim.Annotations[v1alpha1.HolderAnnotation] = string(s.Object.UID)
	if s.CopyOf != "" {
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: s.CopyOf}
	}
	return claim
}

// StateClaim is the sidecars' volume. The dispatcher's mirror is the bulk of it,
// and a mirror is smaller than a clone with its working tree and dependencies.
func (s Sandbox) StateClaim() *corev1.PersistentVolumeClaim {
	const gibibyte = 1 << 30
	workspace := s.workspaceSize()
	size := max(workspace.Value()/2/gibibyte, 1) * gibibyte
	return s.claim(s.stateClaimName(), v1alpha1.RoleState, *resource.NewQuantity(size, resource.BinarySI))
}

func (s Sandbox) workspaceSize() resource.Quantity {
	return orDefault(s.Object.Spec.Workspace.Size, "20Gi")
}

// claim has no owner reference: the work outlives the AgentSandbox. A cache holds none.
func (s Sandbox) claim(name, role string, size resource.Quantity) *corev1.PersistentVolumeClaim {
	meta := s.meta(name, role)
	if s.Object.IsCache() {
		meta = s.ownedMeta(name)
		meta.Labels[v1alpha1.RoleLabel] = v1alpha1.RoleCache
	}
	meta.Annotations = map[string]string{
		v1alpha1.RepoAnnotation:   s.Repo.URL(),
		v1alpha1.BranchAnnotation: string(s.Object.Spec.Branch),
	}
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: meta,
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			StorageClassName: cmp.Or(s.Object.Spec.Workspace.StorageClassName, s.Settings.StorageClass),
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
		},
	}
}

func orDefault(q *resource.Quantity, fallback string) resource.Quantity {
	if q == nil {
		return resource.MustParse(fallback)
	}
	return *q
}
