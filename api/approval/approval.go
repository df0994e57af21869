// Package approval describes what a sandbox was refused and its user may allow.
//
// +kubebuilder:object:generate=true
package approval

import (
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
)

// MaxRequests bounds the requests that a sandbox has at once. The oldest make room.
const MaxRequests = 20

// Program is the command with which the agent gives a reason, and waits for the answer.
const Program = "cage-ask"

// Grant is one thing to allow. It has exactly one of Host, ReadRepo, Path, ForcePushOver and Finding.
type Grant struct {
	// Host is one host to reach, on Port, as in an allow rule.
	// +optional
	// +kubebuilder:validation:MaxLength=255
	Host string `json:"host,omitempty"`
	// Port goes with Host. Default: 80 and 443.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
	// Methods go with Host. Default: all.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Methods []string `json:"methods,omitempty"`
	// PathPrefix goes with Host. Default: all.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/[^\s?#]*$`
	PathPrefix string `json:"pathPrefix,omitempty"`
	// Private lets Host be on a private address. Default: false.
	// +optional
	Private bool `json:"private,omitempty"`
	// RawTCP passes any protocol to Host and Port, unscanned. Default: false.
	// +optional
	RawTCP bool `json:"rawTCP,omitempty"`

	// ReadRepo is the URL of a private repository that git may fetch.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	ReadRepo string `json:"readRepo,omitempty"`
	// Path is a protected path that a push may change, from the repository's root. It is no pattern.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Path string `json:"path,omitempty"`
	// ForcePushOver is a commit. While that is the branch's tip, a push may discard any of the branch's commits.
	// +optional
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{40,64}$`
	ForcePushOver string `json:"forcePushOver,omitempty"`
	// Finding is the fingerprint of a finding of the secret scan to let through.
	// +optional
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{16}$`
	Finding string `json:"finding,omitempty"`
}

// ID names a grant by all that it allows. It is long enough that an agent cannot find two grants with one name.
func (g Grant) ID() string {
	document, _ := json.Marshal(g) // It holds only text and numbers.
	return policy.Digest(document)[:24]
}

// ShortID is as much of an ID as is shown. A command refuses one that stands for two requests.
func ShortID(id string) string { return id[:min(len(id), 12)] }

// Kind names what sort of thing g allows, in words that the agent had no part in.
func (g Grant) Kind() string {
	switch {
	case g.Host != "":
		return "a host"
	case g.ReadRepo != "":
		return "a repository to read"
	case g.Path != "":
		return "a protected path"
	case g.ForcePushOver != "":
		return "a force push"
	}
	return "a finding of the secret scan"
}

// String completes "the agent may ...", with all that g allows.
func (g Grant) String() string {
	switch {
	case g.Host != "":
		return plain.Line(g.reach())
	case g.ReadRepo != "":
		return plain.Line("fetch all of " + g.ReadRepo + " with your token")
	case g.Path != "":
		return fmt.Sprintf("push any change to the protected path %q, and to anything below it", g.Path)
	case g.ForcePushOver != "":
		return fmt.Sprintf("force-push while its branch is at %.12s, which can discard anyone's commits there", g.ForcePushOver)
	}
	return fmt.Sprintf("push and send the value with fingerprint %s, wherever it may push or send", g.Finding)
}

func (g Grant) reach() string {
	to := g.Host
	if g.Port != 0 {
		to = net.JoinHostPort(to, strconv.Itoa(int(g.Port)))
	}
	if to += g.PathPrefix; g.PathPrefix != "" {
		to += " and the paths below it"
	}
	if g.Private {
		to += ", on a private address"
	}
	switch methods := strings.Join(g.Methods, ", "); {
	case g.RawTCP:
		return "send anything to " + to + ", as raw TCP that is not scanned"
	case methods == "GET, HEAD" || methods == "GET" || methods == "HEAD":
		return "read from " + to + " (" + methods + "), with no limit on what its addresses carry"
	case methods == "":
		return "send anything to " + to + ", source code too"
	default:
		return methods + " to " + to + ", source code too"
	}
}

// State says what has become of a request.
//
// +kubebuilder:validation:Enum=Pending;Allowed;Denied;Expired;Impossible
type State string

// The states.
const (
	// Pending means that it waits for the user.
	Pending State = "Pending"
	// Allowed means that the policy in force allows it.
	Allowed State = "Allowed"
	// Denied means that the user has said no, or has a deny rule for it.
	Denied State = "Denied"
	// Expired means that an answer has ended or was taken back, and the agent has not tried again.
	Expired State = "Expired"
	// Impossible means that the administrator's minimum policy, or the token's scope, rules it out.
	Impossible State = "Impossible"
)
