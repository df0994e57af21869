// Package rules holds the egress's decisions as pure functions of a policy, a
// request and the time. The zero Decision refuses, and deny beats allow.
package rules

import "cage.dev/cage/api/audit"

// Rule is the stable name of a reason, as refusals and audit lines give it.
type Rule string

// The rules that allow.
const (
	OpenMode  Rule = "network.open"
	Read      Rule = "network.read"
	AllowRule Rule = "network.allow"
	ModelAPI  Rule = "network.model-api"
	RawGrant  Rule = "network.raw-grant"
	Registry  Rule = "network.registry"
	// CredentialRoute is a request that carries a token of the user's, within that token's scope.
	CredentialRoute Rule = "network.credential"
	// Forge is never logged: the dispatcher decides and logs those requests.
	Forge        Rule = "network.forge"
	SecretMasked Rule = "secret.masked"
)

// The rules that refuse.
const (
	DenyRule       Rule = "network.deny"
	Blocklist      Rule = "network.blocklist"
	NotAllowed     Rule = "network.not-allowed"
	WriteRefused   Rule = "network.write"
	Allowance      Rule = audit.RuleAllowance
	ReadSize       Rule = "network.read-size"
	ForgeMCP       Rule = "network.forge-mcp"
	BareIP         Rule = "network.bare-ip"
	PrivateAddress Rule = "network.private-address"
	HostMismatch   Rule = "network.host-mismatch"
	GitPush        Rule = "network.git-push"
	ImagePush      Rule = "network.image-push"
	RawTCP         Rule = "network.raw-tcp"
	Upgrade        Rule = "network.upgrade"
	GRPC           Rule = "network.grpc"
	BadRequest     Rule = "network.bad-request"
	Handshake      Rule = "network.tls-handshake"
	Busy           Rule = "network.busy"
	BadPolicy      Rule = "network.bad-policy"
	AuditFailed    Rule = "network.audit-failed"

	SecretFound Rule = "secret.found"
	TooLarge    Rule = "secret.too-large"
	Unscannable Rule = "secret.unscannable"

	ForeignKey        Rule = "credential.foreign"
	CredentialScope   Rule = "credential.scope"
	CredentialExpired Rule = "credential.expired"

	ProviderFetch Rule = "model.provider-fetch"
	Unmetered     Rule = "model.unmetered"
	Budget        Rule = "model.budget"
	Login         Rule = "model.login"
	MCPTool       Rule = "mcp.tool"
)

// Decision is an answer and the rule that gave it.
type Decision struct {
	Allowed bool
	Rule    Rule
	// Name is the allow rule, deny rule, blocklist entry or credential behind Rule, if there is one.
	Name string
	// Private lets the host be on a private address.
	Private bool
}

// Listed reports whether something other than the mode allowed it.
func (d Decision) Listed() bool { return d.Allowed && d.Rule != OpenMode && d.Rule != Read }
