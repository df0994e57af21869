package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/spend"
)

// AgentSandbox is a pod in which a coding agent works on one branch of one
// repository. Deleting it with kubectl keeps its workspace; a new one on the same
// repository and branch gets that workspace back.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=asb
// +kubebuilder:printcolumn:name="Repo",type=string,JSONPath=`.spec.repo`
// +kubebuilder:printcolumn:name="Branch",type=string,JSONPath=`.spec.branch`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Agent",type=string,JSONPath=`.status.agent.state`
// +kubebuilder:printcolumn:name="Task",type=string,JSONPath=`.status.agent.task`,priority=1
// +kubebuilder:printcolumn:name="Checks",type=string,JSONPath=`.status.pullRequest.checks`,priority=1
// +kubebuilder:printcolumn:name="Round",type=integer,JSONPath=`.status.task.round`,priority=1
// +kubebuilder:printcolumn:name="Network",type=string,JSONPath=`.status.networkMode`,priority=1
// +kubebuilder:printcolumn:name="Refusals",type=integer,JSONPath=`.status.refusals`,priority=1
// +kubebuilder:printcolumn:name="Pod",type=string,JSONPath=`.status.podName`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type AgentSandbox struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what the sandbox works on and what it may do. Each field is
	// immutable, live (in force within seconds), or applied at the next restart.
	Spec AgentSandboxSpec `json:"spec"`

	// Status is what the operator last observed.
	// +optional
	Status AgentSandboxStatus `json:"status,omitzero"`
}

// AgentSandboxList is a list of AgentSandbox.
//
// +kubebuilder:object:root=true
type AgentSandboxList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AgentSandbox `json:"items"`
}

// AgentSandboxSpec is what a sandbox works on and what it may do.
//
// +kubebuilder:validation:XValidation:rule="has(self.base) == has(oldSelf.base) && (!has(self.base) || self.base == oldSelf.base)",message="base is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.upstream) == has(oldSelf.upstream) && (!has(self.upstream) || self.upstream == oldSelf.upstream)",message="upstream is immutable"
type AgentSandboxSpec struct {
	// Repo is the repository's URL, as https://HOST/PATH or in ssh form. It is
	// always reached over https. Required; immutable.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="self.matches('^(https://[^/@ ]+/|ssh://([^/@: ]+@)?[^/@ ]+/|[^/@: ]+@[^/@: ]+:)[A-Za-z0-9._~+/-]+$')",message="repo must be https://HOST/PATH or git@HOST:PATH, with no password"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="repo is immutable"
	Repo string `json:"repo"`

	// Branch is the only branch that the sandbox can push to. It cannot be the
	// repository's default branch. Required; immutable.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="branch is immutable"
	Branch RefName `json:"branch"`

	// Base is the branch, tag or commit that Branch starts from when the git host does
	// not have it yet. Default: the repository's default branch. Immutable.
	// +optional
	Base RefName `json:"base,omitempty"`

	// Upstream is the URL of the repository that Repo is a fork of. A new branch starts from it, and the issues
	// and the pull request are there. The sandbox's token must be granted to it too. Default: none. Immutable.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Upstream string `json:"upstream,omitempty"`

	// Suspended removes the pod and keeps the files. Default: false. Live.
	// +optional
	Suspended bool `json:"suspended,omitempty"`

	// IdleTimeout stops the sandbox once nobody has been connected, and nothing has worked, for that long,
	// such as 30m. 0 is never. Default: 4h. Live.
	// +optional
	// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,4}[hms]){1,3})$`
	IdleTimeout string `json:"idleTimeout,omitempty"`

	// Wake starts a sandbox that has stopped for being idle, whenever it changes. Commands that use one raise it. Default: 0. Live.
	// +optional
	Wake int64 `json:"wake,omitempty"`

	// Approvals answer the requests in the status. The administrator's minimum policy holds for them too. Default: none. Live.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={}
	// +kubebuilder:validation:MaxItems=256
	Approvals []Approval `json:"approvals,omitempty"`

	// Leases keep the pod of a stopped sandbox until they expire. A command that only reads
	// a stopped sandbox holds one, and leaves Suspended alone. Default: none. Live.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Leases []Lease `json:"leases,omitempty"`

	// Agent is what runs in the sandbox.
	// +optional
	// +kubebuilder:default={}
	Agent Agent `json:"agent,omitzero"`

	// Env is set for the agent, for Setup and for every command. The agent can read it, so
	// it is no place for a credential. A value may use $HOME, $PATH and the variables before it; any other $ is text.
	// A PATH goes in front of the image's. Default: none. Live: it applies to the next command.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=128
	Env []profile.Variable `json:"env,omitempty"`

	// Tools maps a tool's name, such as node, python, go, rust, ruby, java or any other that mise knows, to its version.
	// "system" is the image's own. Default: what the project's files ask for. Live: they are installed when Setup would run.
	// +optional
	Tools Tools `json:"tools,omitempty"`

	// Setup is a shell script that runs as the agent in /workspace, once the tools are installed and the
	// services are ready. A workspace runs each version of it once, and the agent waits for it. Default: in a new workspace,
	// the install commands of its package managers. Live: it applies when the agent or the pod next starts, or at "cage setup".
	// +optional
	// +kubebuilder:validation:MaxLength=32768
	Setup string `json:"setup,omitempty"`

	// Services run beside the agent, behind the same firewall. Default: none. Applied at the next restart.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=8
	Services []Service `json:"services,omitempty"`

	// Engine gives the agent docker and compose, on a rootless Podman behind the same firewall.
	// The instance's administrator must permit it. Default: false. Applied at the next restart.
	// +optional
	Engine bool `json:"engine,omitempty"`

	// Credentials names the credentials that the sandbox may use beside its git host
	// token; each must be granted to its repository. Default: its agent's model key,
	// and every MCP server and credential for another host that is granted to its repository. Live.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=40
	Credentials []string `json:"credentials,omitzero"`

	// Budget limits what model calls may use. The call that passes it is the last. Live.
	// +optional
	Budget spend.Budget `json:"budget,omitzero"`

	// Prices add to cage's, and come before them. Default: none. Live: they apply to earlier calls too.
	// +optional
	// +listType=map
	// +listMapKey=model
	// +kubebuilder:validation:MaxItems=128
	Prices []spend.Price `json:"prices,omitempty"`

	// Commands are rails for the agent's commands.
	// +optional
	Commands Commands `json:"commands,omitzero"`

	// Network says which hosts the agent can reach.
	// +optional
	// +kubebuilder:default={}
	Network Network `json:"network,omitzero"`

	// Git says what the agent can fetch and push.
	// +optional
	// +kubebuilder:default={}
	Git Git `json:"git,omitzero"`

	// Forge says what the agent can do through the git host's API beyond its own pull request.
	// +optional
	Forge Forge `json:"forge,omitzero"`

	// Secrets adjusts the secret scan of requests and pushes.
	// +optional
	Secrets Secrets `json:"secrets,omitzero"`

	// Workspace is the volume that holds /workspace, the home folder and /tmp.
	// +optional
	// +kubebuilder:default={}
	// +kubebuilder:validation:XValidation:rule="has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)",message="workspace.storageClassName is immutable"
	Workspace Workspace `json:"workspace,omitzero"`

	// Pod sizes and places the pod. Applied at the next restart.
	// +optional
	Pod Pod `json:"pod,omitzero"`
}

// Lease is one command's hold on the pod of a stopped sandbox.
type Lease struct {
	// Name tells it from other commands' leases.
	// +kubebuilder:validation:MaxLength=64
	Name string `json:"name"`

	// ExpiresAt is when it ends, unless it is renewed.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^[1-8][0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])$`
	ExpiresAt metav1.Time `json:"expiresAt"`
}

// RefName is a name that git accepts for a branch.
//
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=250
// +kubebuilder:validation:XValidation:rule=`!self.matches('[\\x00-\\x20\\x7f~^:?*\\[\\\\]|\\.\\.|@\\{|//|^[-/]|[/.]$|(^|/)\\.|\\.lock(/|$)|^refs/|^(HEAD|@)$')`,message="must be a valid git branch name, without refs/ in front"
type RefName string

// Workspace is the volume that holds /workspace, the home folder and /tmp.
type Workspace struct {
	// Size is the storage to request. Live, if the storage class can grow; a volume never shrinks. Default: 20Gi.
	// +optional
	// +kubebuilder:default="20Gi"
	// +kubebuilder:validation:XValidation:rule="type(self) == int || self.matches('^[0-9.]{1,20}[A-Za-z]{0,2}$')",message="write it without a sign or an exponent, as in 2, 500m or 4Gi"
	Size *resource.Quantity `json:"size,omitempty"`

	// StorageClassName is the class of the sandbox's volumes. Immutable, and without effect when the
	// volume is left from an earlier sandbox. Default: the installation's, or else the cluster's.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	StorageClassName *string `json:"storageClassName,omitempty"`
}

// Pod sizes and places the pod. Nothing in it can loosen the pod's lock-down.
type Pod struct {
	// Resources are those of the agent's container.
	// +optional
	Resources Resources `json:"resources,omitzero"`

	// ImagePullSecrets name the Secrets that pull the pod's images. Default: none.
	// +optional
	// +listType=atomic
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// NodeSelector limits the nodes that the pod can run on. Default: any.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Tolerations let the pod run on tainted nodes. Default: none.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// RuntimeClassName picks a container runtime. It must support nftables, or the
	// pod does not start. Default: the node's runtime.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	RuntimeClassName *string `json:"runtimeClassName,omitempty"`
}

// Resources are the CPU and memory of the agent's container.
type Resources struct {
	// Limits are the most that the agent can use. Default: 2 CPUs and 4Gi.
	// +optional
	Limits Amounts `json:"limits,omitzero"`

	// Requests are what the scheduler reserves. Default: 20m of CPU and 256Mi, or the limit if that is lower.
	// +optional
	Requests Amounts `json:"requests,omitzero"`
}

// Amounts are an amount of CPU and one of memory.
// ---
// The usual pattern of a quantity lets through text that Go cannot decode, and one such object would stop the operator.
// The lengths keep the rule within the API server's budget in a list of services.
type Amounts struct {
	// CPU is in cores, such as 2 or 500m.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="type(self) == int || self.matches('^[0-9.]{1,20}[A-Za-z]{0,2}$')",message="write it without a sign or an exponent, as in 2, 500m or 4Gi"
	CPU *resource.Quantity `json:"cpu,omitempty"`

	// Memory is in bytes, such as 4Gi.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="type(self) == int || self.matches('^[0-9.]{1,20}[A-Za-z]{0,2}$')",message="write it without a sign or an exponent, as in 2, 500m or 4Gi"
	Memory *resource.Quantity `json:"memory,omitempty"`
}
