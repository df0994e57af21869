// Package rule names the rules for git hosts' APIs and words the refusals that they have in common.
// The names say "github" on every host, so that a script needs to know only one set.
package rule

import (
	"fmt"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/refusal"
)

// The rules that allow a request.
const (
	Read          = "github.read"
	Write         = audit.RuleGitHubWrite
	AnonymousRead = "forge.anonymous-read"
)

// The rules that refuse a request.
const (
	Merge            = audit.RuleGitHubMerge
	Approve          = "github.approve"
	BotCommand       = audit.RuleBotCommand
	Delete           = audit.RuleGitHubDelete
	NotListed        = audit.RuleGitHubNotListed
	OtherRepository  = "github.other-repository"
	OtherPullRequest = "github.other-pull-request"
	OtherRun         = "github.other-run"
	OtherAuthor      = "github.other-author"
	IssuesReadOnly   = "github.issues-read-only"
	ReadOnly         = "github.read-only"
	ForeignToken     = "github.foreign-token"
	NoToken          = "github.no-token"
	OtherForge       = "github.other-forge"
	NoAnonymousReads = "forge.no-anonymous-reads"
	Malformed        = "github.malformed"
	TooLarge         = "github.too-large"
	Unverified       = "github.unverified"
)

// The rules that refuse a push because of what the git host says about the branch.
const (
	DefaultBranch   = "git.default-branch"
	ProtectedBranch = "git.protected-branch"
	AutoMerge       = "git.auto-merge"
	MergesOther     = "git.merges-pull-request"
)

// maxQuoted bounds the agent's own words in a refusal.
const maxQuoted = 120

// Quote returns the agent's words in a form that a refusal can repeat.
func Quote(s string) string { return `"` + plain.Clip(s, maxQuoted) + `"` }

func RefuseMerge(what string) *refusal.Error {
	return &refusal.Error{
		Rule: Merge, What: what,
		Why:  "a sandbox proposes changes, and a person merges them",
		Hint: "ask for a review with gh pr ready; to bring your branch up to date, merge or rebase with git and push",
	}
}

// RefuseApproval refuses any verdict on a pull request.
func RefuseApproval(what string) *refusal.Error {
	return &refusal.Error{
		Rule: Approve, What: what,
		Why:  "only a person approves a pull request, requests changes or dismisses a review",
		Hint: "use gh pr review --comment",
	}
}

// RefuseBotCommand refuses what a merge or deploy bot would obey. act completes "it would ...".
func RefuseBotCommand(what, act, hint string) *refusal.Error {
	return &refusal.Error{
		Rule: BotCommand, What: what,
		Why:  "it would " + act + ", which a bot could take as an order to merge or deploy",
		Hint: hint + ", or ask the user to set forge.botCommands",
	}
}

func RefuseDeletion(what string) *refusal.Error {
	return &refusal.Error{
		Rule: Delete, What: what,
		Why:  "a sandbox deletes nothing on the git host",
		Hint: "say in your pull request what should be deleted",
	}
}

func RefuseUnlisted(what string) *refusal.Error {
	return &refusal.Error{
		Rule: NotListed, What: what,
		Why:  "it is not among the API operations that a sandbox may use",
		Hint: "use git, gh pr, gh issue list/view, gh run list/view, gh search, gh release list or gh repo view",
	}
}

// RefuseOtherRepository refuses what is not shown to be about a repository that the sandbox on own, an "owner/name", may use so.
func RefuseOtherRepository(what, own string) *refusal.Error {
	return &refusal.Error{
		Rule: OtherRepository, What: what,
		Why:  fmt.Sprintf("this sandbox's token writes only to %s, and reads only that, git.readRepos and, where the network rules allow, what is public", own),
		Hint: "check the name, or ask the user to add the repository to git.readRepos",
	}
}

// RefuseReadOnly refuses any write in a sandbox that cannot push.
func RefuseReadOnly(what string) *refusal.Error {
	return &refusal.Error{
		Rule: ReadOnly, What: what,
		Why:  "this sandbox is read-only, and changes nothing on the git host",
		Hint: "leave your work in the workspace for the user to collect",
	}
}

// RefuseOtherAuthor refuses an edit of a comment.
func RefuseOtherAuthor(what string) *refusal.Error {
	return &refusal.Error{Rule: OtherAuthor, What: what, Why: "this sandbox did not write that comment", Hint: "add a comment of your own"}
}

// RefuseArmed refuses a change that the git host would merge on.
func RefuseArmed(what string) *refusal.Error {
	return &refusal.Error{
		Rule: Merge, What: what,
		Why:  "the pull request has auto-merge on or is in the merge queue, so this change could merge it",
		Hint: "ask the user to make the change, or to turn auto-merge off",
	}
}

// RefuseUnverified refuses what could not be judged, because the git host gave cause.
func RefuseUnverified(what string, cause error) *refusal.Error {
	return &refusal.Error{
		Rule: Unverified, What: what,
		Why:  "cage could not ask the git host what it would touch: " + cause.Error(),
		Hint: "try again, and tell the user if it goes on",
	}
}

// RefuseOtherPullRequest refuses a change to a pull request that is not from branch.
func RefuseOtherPullRequest(what, branch string) *refusal.Error {
	return &refusal.Error{
		Rule: OtherPullRequest, What: what,
		Why:  fmt.Sprintf("this sandbox can open and change only the pull request from its branch %q", branch),
		Hint: "run the command on that branch, without naming a pull request",
	}
}

// RefuseIssueWrite refuses a write to an issue in a sandbox that has not opted in.
func RefuseIssueWrite(what string) *refusal.Error {
	return &refusal.Error{
		Rule: IssuesReadOnly, What: what,
		Why:  "this sandbox can only read issues",
		Hint: "say it in your pull request, or ask the user to set spec.forge.writeIssues",
	}
}

// RefuseMalformed refuses a request that cannot be judged.
func RefuseMalformed(why string) *refusal.Error {
	return &refusal.Error{Rule: Malformed, What: "an API request", Why: why, Hint: "correct the request"}
}

// RefuseTooLarge refuses a request or an answer that is past a limit.
func RefuseTooLarge(why string) *refusal.Error {
	return &refusal.Error{Rule: TooLarge, What: "an API request", Why: why, Hint: "ask for less at a time"}
}
