// Package rule names the rules for GitHub's API and words the refusals that
// REST and GraphQL have in common.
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

// The rules that refuse a push because of what GitHub says about the branch.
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
		Why:  "a sandbox deletes nothing on GitHub",
		Hint: "say in your pull request what should be deleted",
	}
}

func RefuseUnlisted(what string) *refusal.Error {
	return &refusal.Error{
		Rule: NotListed, What: what,
		Why:  "it is not among the API operations that a sandbox may use",
		Hint: "use git, gh pr, gh issue list/view, gh run list/view, gh release list or gh repo view",
	}
}

// RefuseOtherRepository refuses what is not shown to be about own, an "owner/name".
func RefuseOtherRepository(what, own string) *refusal.Error {
	return &refusal.Error{
		Rule: OtherRepository, What: what,
		Why:  fmt.Sprintf("this sandbox's token is used only for what belongs to %s", own),
		Hint: fmt.Sprintf("work with %s; read a public repository with git clone", own),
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
