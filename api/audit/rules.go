package audit

// The dispatcher's rules that other programs name too. They never change.
const (
	RuleOwnBranch       = "git.own-branch"
	RuleNewBranch       = "git.new-branch"
	RuleLFSUpload       = "git.lfs-scanned"
	RuleGitHubWrite     = "github.write"
	RuleGitHubNotListed = "github.not-listed"
	RuleCommandDenied   = "command.denied"
	RuleGitHubMerge     = "github.merge"
	RuleGitHubDelete    = "github.delete"
	RuleBotCommand      = "github.bot-command"
	RuleProtectedPath   = "git.protected-path"
	RuleMaskMarker      = "git.mask-marker"
)

// RuleAllowance is the egress's rule for a read of an unlisted host that the sandbox's allowance no longer covers.
const RuleAllowance = "network.allowance"

// Routine reports whether r is of a request that went on unchanged, and changed nothing on the git host.
func (r Record) Routine() bool {
	return r.Verdict == Allowed && r.Rule != RuleOwnBranch && r.Rule != RuleNewBranch && r.Rule != RuleLFSUpload && r.Rule != RuleGitHubWrite
}
