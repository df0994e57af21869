// Package v1alpha1 is the cage.dev/v1alpha1 API.
//
// +kubebuilder:object:generate=true
// +groupName=cage.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of this API.
var GroupVersion = schema.GroupVersion{Group: "cage.dev", Version: "v1alpha1"}

// Kind is the kind of an AgentSandbox.
const Kind = "AgentSandbox"

// AddToScheme registers this API's types.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &AgentSandbox{}, &AgentSandboxList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

// Labels and annotations on the objects that cage makes.
const (
	// RoleLabel is on every object that the operator watches, with one of the Role values.
	RoleLabel = "cage.dev/role"
	// WorkspaceLabel holds the name of the workspace that an object belongs to.
	WorkspaceLabel = "cage.dev/workspace"
	// RepoAnnotation holds the canonical URL of a volume's repository.
	RepoAnnotation = "cage.dev/repo"
	// BranchAnnotation holds a volume's branch.
	BranchAnnotation = "cage.dev/branch"
	// HolderAnnotation, on a workspace volume, holds the UID of the AgentSandbox that uses it.
	HolderAnnotation = "cage.dev/holder"
	// LimitedAnnotation marks the storage classes and PersistentVolumes whose sizes a node of cage's enforces.
	LimitedAnnotation = "cage.dev/limited"
	// ExpiresAnnotation marks the volumes of a sandbox that "cage delete" removed. No new sandbox gets them,
	// and the operator deletes them at this time, in RFC 3339. The operator cannot set it.
	ExpiresAnnotation = "cage.dev/expires"
	// DeletedAnnotation, on a workspace volume, holds that sandbox as JSON, for "cage restore".
	DeletedAnnotation = "cage.dev/deleted-sandbox"
	// FromFilesAnnotation, on an AgentSandbox, lists the rules that came from settings files and not from a command.
	FromFilesAnnotation = "cage.dev/from-files"
	// AwaitsFilesAnnotation, on an AgentSandbox, keeps a new workspace's setup from starting by itself: the CLI copies files in first.
	AwaitsFilesAnnotation = "cage.dev/awaits-files"
	// VerifiedAnnotation, on an AgentSandbox, holds the outcome of its last "cage verify" as JSON.
	VerifiedAnnotation = "cage.dev/verified"
	// CacheLabel marks an AgentSandbox as a cache. Its value is a digest of the repository and of the settings that decide what is installed.
	CacheLabel = "cage.dev/cache"
)

// Values of RoleLabel.
const (
	// RoleSandbox marks a sandbox's pod, policies and session.
	RoleSandbox = "sandbox"
	// RoleWorkspace marks the volume with /workspace and the home folder.
	RoleWorkspace = "workspace"
	// RoleState marks the volume with the sidecars' state.
	RoleState = "state"
	// RoleCache marks both volumes of a cache, which hold no work and go with it.
	RoleCache = "cache"
	// RoleCredential marks a Secret in the format of package credential.
	RoleCredential = "credential"
	// RoleWaivers marks a ConfigMap in the format of package waiver.
	RoleWaivers = "waivers"
	// RoleWebhook marks the Secret WebhookSecret.
	RoleWebhook = "webhook"
	// RoleSandboxes marks a namespace in which the user role may be used.
	RoleSandboxes = "sandboxes"
)

// StateSuffix follows the name of a workspace volume in the name of the sidecars' volume.
const StateSuffix = "-state"

// WebhookSecret holds, under WebhookKey, the URL that is told when a sandbox of its namespace needs its user.
const WebhookSecret, WebhookKey = "cage-webhook", "url"
