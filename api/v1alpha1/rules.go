package v1alpha1

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NetworkMode says which hosts need an allow rule.
//
// +kubebuilder:validation:Enum=Open;RestrictWrites;Allowlist
type NetworkMode string

// The network modes.
const (
	NetworkOpen           NetworkMode = "Open"
	NetworkRestrictWrites NetworkMode = "RestrictWrites"
	NetworkAllowlist      NetworkMode = "Allowlist"
)

// Strictness orders the modes, and is -1 for anything else.
func (m NetworkMode) Strictness() int {
	return slices.Index([]NetworkMode{NetworkOpen, NetworkRestrictWrites, NetworkAllowlist}, m)
}

// Stricter returns the stricter of two modes.
func Stricter(a, b NetworkMode) NetworkMode {
	if b.Strictness() > a.Strictness() {
		return b
	}
	return a
}

// Network says which hosts the agent can reach. In every mode deny beats allow,
// paste and file-drop sites are refused, and requests are scanned for secrets.
type Network struct {
	// Mode is Open (read and write any public host), RestrictWrites (read any public
	// host within ReadAllowance, write to allowed ones) or Allowlist (allowed hosts only). The sandbox's
	// repository and its agent's model API count as allowed. Default: RestrictWrites. Live.
	// An administrator's minimum policy may make it stricter; status.networkMode is the one in force.
	// +optional
	// +kubebuilder:default=RestrictWrites
	Mode NetworkMode `json:"mode,omitempty"`

	// ReadAllowance is how much the addresses, headers and git requests of reads of unlisted hosts may
	// carry out in RestrictWrites mode, over the life of the workspace. Default: 48Ki. Live.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self > 0 : self.matches('^[1-9][0-9]{0,8}([KMG]i|[kMG])?$')",message="write it as a whole number above zero, as in 256Ki or 1Mi"
	ReadAllowance *resource.Quantity `json:"readAllowance,omitempty"`

	// Allow lists what the agent can reach beyond what the mode grants. Default: none. Live.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=256
	Allow []Rule `json:"allow,omitempty"`

	// Deny lists what the agent can never reach. Default: none. Live.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:XValidation:rule="self.all(r, !(has(r.private) && r.private) && !(has(r.rawTCP) && r.rawTCP))",message="private and rawTCP belong in allow rules"
	Deny []Rule `json:"deny,omitempty"`
}

// Rule matches requests by host and, optionally, port, method and path.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.rawTCP) && self.rawTCP) || (has(self.ports) && size(self.ports) > 0 && !has(self.methods) && !has(self.pathPrefix))",message="a rawTCP rule needs ports, and takes no methods or pathPrefix"
type Rule struct {
	// Name identifies the rule in its list and in audit lines.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`
	Name string `json:"name"`

	// Host is a host name, an IP address, or *.suffix, which matches every subdomain
	// of the suffix and not the suffix itself. In a deny rule, either covers the name and
	// all below it. Letter case does not matter.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^((\*\.)?[^\s/*@:?#]+|\[?[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*\]?)$`
	Host string `json:"host"`

	// Ports limits the rule to these ports. Default: 80 and 443 in an allow rule, all in a deny rule.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:Minimum=1
	// +kubebuilder:validation:items:Maximum=65535
	Ports []int32 `json:"ports,omitempty"`

	// Methods limits the rule to these HTTP methods. Default: all.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=20
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z]+$`
	Methods []string `json:"methods,omitempty"`

	// PathPrefix limits the rule to a path and all below it: /a matches /a and /a/b, not /ab. Default: all.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/[^\s?#]*$`
	PathPrefix string `json:"pathPrefix,omitempty"`

	// Private lets the host be on a private, loopback or cluster address. Default: false.
	// +optional
	Private bool `json:"private,omitempty"`

	// RawTCP passes any protocol to the rule's ports, unscanned. It cannot name a git host. Default: false.
	// +optional
	RawTCP bool `json:"rawTCP,omitempty"`

	// StartsAt suspends a deny rule until a time. "cage allow --for" sets it. Default: at once.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^[1-8][0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])$`
	StartsAt *metav1.Time `json:"startsAt,omitempty"`

	// ExpiresAt ends the rule, and the connections that it allowed, at a time such as
	// 2030-01-31T12:00:00Z. Default: never.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^[1-8][0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])$`
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
}

// Secrets adjusts the secret scan of requests and pushes.
type Secrets struct {
	// Patterns are kinds of secret to look for beside the built-in ones. Default: none. Live.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Patterns []Pattern `json:"patterns,omitempty"`

	// Waivers are findings to let through. Default: none. Live.
	// +optional
	// +listType=map
	// +listMapKey=fingerprint
	// +kubebuilder:validation:MaxItems=256
	Waivers []Waiver `json:"waivers,omitempty"`
}

// Pattern is a kind of secret.
type Pattern struct {
	// Name identifies the pattern in refusals and audit lines.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`
	Name string `json:"name"`

	// Regex matches the secret, in RE2 syntax.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Regex string `json:"regex"`
}

// Waiver lets one finding through.
type Waiver struct {
	// Fingerprint is the one that the refusal gave. It stands for one value under one rule.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{16}$`
	Fingerprint string `json:"fingerprint"`
}
