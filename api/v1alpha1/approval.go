package v1alpha1

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/policy"
)

// Approval is the user's answer to a request.
//
// +kubebuilder:validation:XValidation:rule="[has(self.host), has(self.readRepo), has(self.path), has(self.forcePushOver), has(self.finding)].exists_one(set, set)",message="an approval has exactly one of host, readRepo, path, forcePushOver and finding"
type Approval struct {
	approval.Grant `json:",inline"`

	// Denied makes the answer a no. Default: false.
	// +optional
	Denied bool `json:"denied,omitempty"`

	// AnsweredAt is shown in reports. Default: unknown.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^[1-8][0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])$`
	AnsweredAt *metav1.Time `json:"answeredAt,omitempty"`

	// ExpiresAt ends the answer. Default: never.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^[1-8][0-9-]{9}T[0-9:]{8}([.][0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])$`
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
}

// Holds reports whether the answer has not ended.
func (a Approval) Holds(now time.Time) bool { return a.ExpiresAt == nil || a.ExpiresAt.After(now) }

// Request is something that a sidecar refused, and that an approval could allow.
type Request struct {
	// ID stands for Grant.
	ID string `json:"id"`

	// Grant is all that a yes would allow. Copy it into spec.approvals to answer.
	Grant approval.Grant `json:"grant"`

	// State is Pending, Allowed, Denied, Expired, or Impossible if the administrator's minimum policy or the token rules it out.
	State approval.State `json:"state"`

	// Since is when it got that State.
	Since metav1.Time `json:"since"`

	// Last is when it was last refused.
	Last metav1.MicroTime `json:"last"`

	// Detail says what was refused. It may quote the agent.
	Detail string `json:"detail"`

	// AgentsReason is in the agent's own words. It is shown, never trusted.
	// +optional
	AgentsReason string `json:"agentsReason,omitempty"`
}

// Pending returns the requests that wait for the user.
func (sb *AgentSandbox) Pending() []Request {
	return slices.DeleteFunc(slices.Clone(sb.Status.Requests), func(r Request) bool { return r.State != approval.Pending })
}

// RuleFor returns the allow rule of a grant that has a Host.
func RuleFor(g approval.Grant) Rule {
	rule := Rule{Name: "approval-" + approval.ShortID(g.ID()), Host: g.Host, Methods: g.Methods, PathPrefix: g.PathPrefix, Private: g.Private, RawTCP: g.RawTCP}
	if g.Port != 0 {
		rule.Ports = []int32{g.Port}
	}
	return rule
}

// CheckProposal refuses a rule that cage never proposes. A private rule that names a cloud's
// metadata address would open it, and none of those lies in IPv4's three private ranges.
func (r Rule) CheckProposal() error {
	address, err := netip.ParseAddr(r.Host)
	switch {
	case address.IsLoopback() || strings.HasSuffix("."+r.Host, ".localhost"):
		return errors.New("a sandbox has a loopback of its own, and cannot reach this machine's")
	case err == nil && (!address.IsGlobalUnicast() || r.Private && (address.Is6() || !address.IsPrivate())):
		return errors.New("a rule for such an address is yours to write")
	case policy.Blocklisted(policy.DefaultBlocklist(), r.Host) != "":
		return fmt.Errorf("%s is on the blocklist", r.Host)
	}
	return nil
}
