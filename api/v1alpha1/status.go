package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/spend"
)

// Phase sums up the Ready condition.
//
// +kubebuilder:validation:Enum=Starting;Ready;Suspended;Failed
type Phase string

// The phases.
const (
	// PhaseStarting means that the sandbox will be ready without help.
	PhaseStarting Phase = "Starting"
	// PhaseReady means that the sandbox can be attached.
	PhaseReady Phase = "Ready"
	// PhaseSuspended means that the sandbox has no pod, as its spec asks.
	PhaseSuspended Phase = "Suspended"
	// PhaseFailed means that a known cause keeps it from starting. It recovers once the cause is gone.
	PhaseFailed Phase = "Failed"
)

// Condition types.
const (
	// ConditionReady is true when the sandbox can be attached.
	ConditionReady = "Ready"
	// ConditionPolicyEnforced is true when both sidecars report the policy of the current spec.
	ConditionPolicyEnforced = "PolicyEnforced"
	// ConditionRepositoryReachable is true when the dispatcher can read the repository.
	// Its reasons are the values of report.Access.
	ConditionRepositoryReachable = "RepositoryReachable"
	// ConditionPendingRestart is true when the pod differs from the one that the spec would make now.
	ConditionPendingRestart = "PendingRestart"
	// ConditionWithinFloor is false when a grant goes past the administrator's minimum policy. The sandbox runs without it.
	ConditionWithinFloor = "WithinFloor"
	// ConditionCredentialsReadable is false while a credential that may be meant for the sandbox cannot be
	// read. The sandbox gets neither it nor a wider one. It is absent otherwise.
	ConditionCredentialsReadable = "CredentialsReadable"
	// ConditionTokenSufficient is false while the git token cannot do all that the sandbox may. It is absent otherwise.
	ConditionTokenSufficient = "TokenSufficient"
	// ConditionSetUp is true when the tools are installed and the setup has succeeded. It comes from the agent's
	// container, so it is shown, never trusted. Its reasons are the values of report.SetupState.
	ConditionSetUp = "SetUp"
	// ConditionResizing is present while a volume is smaller than the spec asks: true while it grows, false if it cannot.
	ConditionResizing = "Resizing"
)

// Condition reasons.
const (
	// ReasonRunning means that the sandbox can be attached.
	ReasonRunning = "Running"
	// ReasonSuspended means that spec.suspended is set, that the run in spec.agent.stopAfterRun has ended, or that the sandbox was idle.
	ReasonSuspended = "Suspended"
	// ReasonPodStarting means that the pod is being made, scheduled or started.
	ReasonPodStarting = "PodStarting"
	// ReasonPodDelayed means that the start takes longer than usual, for the cause in the message.
	ReasonPodDelayed = "PodDelayed"
	// ReasonFillingCache means that the workspace will be a copy of a cache that is still being filled.
	ReasonFillingCache = "FillingCache"
	// ReasonPodStopping means that a pod is ending, before its replacement or a suspension.
	ReasonPodStopping = "PodStopping"
	// ReasonCloning means that the containers run and the workspace is being prepared.
	ReasonCloning = "Cloning"
	// ReasonServiceStarting means that commands can run, and a service does not listen yet.
	ReasonServiceStarting = "ServiceStarting"
	// ReasonServiceFailed means that a service has ended or never listened.
	ReasonServiceFailed = "ServiceFailed"
	// ReasonInvalidSpec means that the spec passed the schema but cannot be honoured.
	ReasonInvalidSpec = "InvalidSpec"
	// ReasonBranchInUse means that an earlier sandbox has the same repository and branch.
	ReasonBranchInUse = "BranchInUse"
	// ReasonAdmissionRefused means that the cluster refused the pod or one of its parts.
	ReasonAdmissionRefused = "AdmissionRefused"
	// ReasonPodAltered means that admission changed the pod in a way that could weaken it.
	ReasonPodAltered = "PodAltered"
	// ReasonUnschedulable means that no node can take the pod.
	ReasonUnschedulable = "Unschedulable"
	// ReasonStorageUnavailable means that the storage class does not exist.
	ReasonStorageUnavailable = "StorageUnavailable"
	// ReasonImageUnavailable means that an image cannot be pulled.
	ReasonImageUnavailable = "ImageUnavailable"
	// ReasonContainerFailed means that a container cannot start, or has exited.
	ReasonContainerFailed = "ContainerFailed"
	// ReasonAPIError means that a call to the cluster failed, and is being retried.
	ReasonAPIError = "APIError"

	// ReasonEnforced means that both sidecars have the current policy.
	ReasonEnforced = "Enforced"
	// ReasonPolicyPending means that a sidecar has not read the current policy yet.
	ReasonPolicyPending = "PolicyPending"
	// ReasonPolicyRejected means that a sidecar does not understand its policy, and refuses everything.
	ReasonPolicyRejected = "PolicyRejected"
	// ReasonNoReport means that the sidecars have not been heard from.
	ReasonNoReport = "NoReport"

	// ReasonPodOutdated means that a restart would change the pod.
	ReasonPodOutdated = "PodOutdated"
	// ReasonPodCurrent means that a restart would change nothing.
	ReasonPodCurrent = "PodCurrent"

	// ReasonGrowing means that the storage has been asked for more room.
	ReasonGrowing = "Growing"
	// ReasonGrowthRefused means that the storage class or a quota does not allow the size.
	ReasonGrowthRefused = "GrowthRefused"

	// ReasonNothingLeftOut means that the minimum policy allows all that the sandbox asks for.
	ReasonNothingLeftOut = "NothingLeftOut"
	// ReasonUnreadableSecret means that the message names a Secret that is no credential of this version.
	ReasonUnreadableSecret = "UnreadableSecret"
	// ReasonTokenLacksRights means that the message says what the token cannot do.
	ReasonTokenLacksRights = "TokenLacksRights"
	// ReasonGrantLeftOut means that the policy lacks what the message names.
	ReasonGrantLeftOut = "GrantLeftOut"
)

// AgentSandboxStatus is what the operator last observed.
type AgentSandboxStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Phase is Starting, Ready, Suspended or Failed. The Ready condition gives the reason.
	// +optional
	Phase Phase `json:"phase,omitempty"`

	// Conditions are Ready, PolicyEnforced, RepositoryReachable, PendingRestart, WithinFloor, CredentialsReadable, TokenSufficient, SetUp and Resizing.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// NetworkMode is the mode in the sandbox's policy: the stricter of the spec's and the minimum policy's.
	// +optional
	NetworkMode NetworkMode `json:"networkMode,omitempty"`

	// Floor is the administrator's minimum policy that the policy is held to.
	// +optional
	Floor Floor `json:"floor,omitzero"`

	// PodName is the sandbox's pod, while it has one.
	// +optional
	PodName string `json:"podName,omitempty"`

	// WorkspaceClaim is the PersistentVolumeClaim with /workspace and the home folder.
	// +optional
	WorkspaceClaim string `json:"workspaceClaim,omitempty"`

	// WorkspaceSize is the size that the storage has given that volume.
	// +optional
	WorkspaceSize *resource.Quantity `json:"workspaceSize,omitempty"`

	// Rules is the stored policy in words. PolicyEnforced says whether it is in force.
	// +optional
	// +listType=atomic
	Rules []string `json:"rules,omitempty"`

	// Agent is what the agent's container last said of itself.
	// +optional
	Agent *AgentStatus `json:"agent,omitempty"`

	// Task is how far spec.agent.task has come.
	// +optional
	Task *TaskStatus `json:"task,omitempty"`

	// Requests are the latest refusals that an approval could lift, each once, oldest first.
	// +optional
	// +listType=atomic
	Requests []Request `json:"requests,omitempty"`

	// IdleStop is set while the sandbox is stopped for being idle.
	// +optional
	IdleStop *IdleStop `json:"idleStop,omitempty"`

	// Shortages say what each container last ran out of, and when.
	// +optional
	// +listType=map
	// +listMapKey=container
	// +listMapKey=resource
	Shortages []Shortage `json:"shortages,omitempty"`

	// Refusals counts what the sidecars have refused, as far back as their record goes.
	// +optional
	Refusals int64 `json:"refusals,omitempty"`

	// ReadAllowance says how much reads of unlisted hosts have sent, in RestrictWrites mode.
	// +optional
	ReadAllowance *Allowance `json:"readAllowance,omitempty"`

	// Usage is what the sandbox's model calls have used, as the egress proxy has counted it.
	// +optional
	Usage spend.Usage `json:"usage,omitzero"`

	// LastPush is the last push that the git host accepted.
	// +optional
	LastPush *Push `json:"lastPush,omitempty"`

	// PullRequest is the sandbox's own pull request.
	// +optional
	PullRequest *PullRequest `json:"pullRequest,omitempty"`
}

// Shortage is the latest time that a container ran out of a resource. Those of the
// agent come partly from inside its container, so they are shown, never trusted.
type Shortage struct {
	// Container is the container's name in the pod.
	Container string `json:"container"`

	// Resource is Memory, Processes, Connections or Disk.
	Resource report.Resource `json:"resource"`

	// Since is when it began.
	Since metav1.Time `json:"since"`

	// Ongoing is true while it lasts. A shortage of memory ends with the process that is killed.
	// +optional
	Ongoing bool `json:"ongoing,omitempty"`

	// Message says what happened.
	Message string `json:"message"`
}

// Floor is an administrator's limit on every sandbox of a cluster.
type Floor struct {
	// LoosestMode replaces any looser network mode.
	// +optional
	LoosestMode NetworkMode `json:"loosestMode,omitempty"`

	// DeniedHosts are hosts that no rule can allow, nor any name below them.
	// +optional
	// +listType=atomic
	DeniedHosts []string `json:"deniedHosts,omitempty"`

	// NoPrivate leaves out the allow rules for private hosts.
	// +optional
	NoPrivate bool `json:"noPrivate,omitempty"`

	// NoRawTCP leaves out the allow rules for raw TCP.
	// +optional
	NoRawTCP bool `json:"noRawTCP,omitempty"`

	// NoWaivers leaves out the exceptions of sandboxes and of repositories.
	// +optional
	NoWaivers bool `json:"noWaivers,omitempty"`
}

// Allowance is a count of bytes, and its limit.
type Allowance struct {
	// Spent is how many bytes have left.
	Spent int64 `json:"spent"`

	// Limit is how many may.
	Limit int64 `json:"limit"`
}

// Push is a push that the git host accepted.
type Push struct {
	// Commit is the branch's tip after the push.
	Commit string `json:"commit"`
	// Time is when the git host accepted it.
	Time metav1.Time `json:"time"`
}
