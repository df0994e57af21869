// Package rules holds the git gateway's decisions, as pure functions.
package rules

import "cage.dev/cage/api/audit"

// The names of the rules that allow. They appear in audit lines, and never change.
const (
	OwnRepo       = "git.own-repo"
	ReadRepo      = "git.read-repo"
	OwnBranch     = audit.RuleOwnBranch
	NewBranch     = audit.RuleNewBranch
	LFSScanned    = audit.RuleLFSUpload
	DryRun        = "git.dry-run"
	AnonymousRead = "forge.anonymous-read"
)

// The names of the rules that refuse. They appear in refusals and audit lines, and never change.
const (
	OtherRef         = "git.other-ref"
	DeleteRef        = "git.delete-ref"
	AllOrNothing     = "git.all-or-nothing"
	OtherRepo        = "git.other-repo"
	ReadOnly         = "git.read-only"
	DefaultBranch    = "git.default-branch"
	BranchUnknown    = "git.branch-unknown"
	Stale            = "git.stale"
	ForcePush        = "git.force-push"
	ProtectedPath    = audit.RuleProtectedPath
	MaskMarker       = audit.RuleMaskMarker
	SymbolicRef      = "git.symbolic-ref"
	TooLarge         = "git.too-large"
	Malformed        = "git.malformed"
	Credential       = "git.credential"
	Upstream         = "git.upstream"
	Failed           = "git.failed"
	NoLFSUpload      = "git.lfs-upload"
	LFSLock          = "git.lfs-lock"
	SecretFound      = "secret.found"
	Unscannable      = "secret.unscannable"
	ScanFailed       = "secret.scan-failed"
	ForgeWrite       = "forge.write"
	ForgeHost        = "forge.host"
	NoAnonymousReads = "forge.no-anonymous-reads"
	NeedsLogin       = "forge.needs-login"
	BadPolicy        = "forge.bad-policy"
	PolicyChanged    = "git.policy-changed"
	AuditFailed      = "forge.audit-failed"
)
