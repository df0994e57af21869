package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/gateway/bots"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/dispatcher/internal/wire"
	"cage.dev/cage/internal/hostapi"
)

// Branch is what the git host says about the sandbox's branch.
type Branch struct {
	// Repo has the repository's present name, which a rename changes.
	Repo hostapi.Repository
	// Open are the branch's open pull requests: in its repository, and in the one that it is a fork of.
	Open []hostapi.Pull
}

// AskAboutBranch also notes the pull request to report.
func (b *Base) AskAboutBranch(ctx context.Context) (branch Branch, err error) {
	if err := b.CheckToken(); err != nil {
		return branch, err
	}
	if branch.Repo, err = b.Client.Repository(ctx, b.Policy.Repo.Path); err != nil {
		return branch, err
	}
	names := []string{b.Policy.Home().Path}
	if b.Policy.Home() != b.Policy.Repo {
		names = append(names, b.Policy.Repo.Path)
	}
	if parent := branch.Repo.Parent; parent != nil && !strings.EqualFold(parent.FullName, names[0]) {
		names = append(names, parent.FullName)
	}
	for i, name := range names {
		pulls, err := b.Client.PullsFrom(ctx, name, branch.Repo, b.Policy.Branch)
		if err != nil {
			return branch, err
		}
		if i == 0 {
			b.remember(pulls)
		}
		branch.Open = append(branch.Open, slices.DeleteFunc(pulls, func(p hostapi.Pull) bool { return p.Outcome() != report.PullRequestOpen })...)
	}
	return branch, nil
}

// remember takes the newest that is open, or else the last that this sandbox had. One that has ended may be from an earlier branch of the same name.
func (b *Base) remember(pulls []hostapi.Pull) {
	id := func(p hostapi.Pull) string { return cmp.Or(p.NodeID, fmt.Sprint("pull-", p.Number)) }
	i := slices.IndexFunc(pulls, func(p hostapi.Pull) bool { return p.Outcome() == report.PullRequestOpen })
	if i < 0 {
		i = slices.IndexFunc(pulls, func(p hostapi.Pull) bool { return b.Memory.Pushed(p.Head.SHA) || b.Memory.Has(id(p)) })
	}
	if i < 0 {
		return
	}
	b.Memory.Add(id(pulls[i]))
	b.lastPull.Store(&report.PullRequest{Number: pulls[i].Number, URL: pulls[i].URL, State: pulls[i].Outcome()})
}

// LastPullRequest returns the own pull request as it was last seen, without asking.
func (b *Base) LastPullRequest() *report.PullRequest { return b.lastPull.Load() }

// Opened reports a pull request that the agent has just opened, even if the git host then stops answering.
func (b *Base) Opened(number int, address string) {
	if number > 0 && strings.Contains(strings.ToLower(address), "/"+strings.ToLower(b.Policy.Home().Path)+"/pull") {
		b.lastPull.Store(&report.PullRequest{Number: number, URL: address, State: report.PullRequestOpen})
	}
}

// MergingLabel returns a label of p's on which a bot merges, or "".
func (b *Base) MergingLabel(p hostapi.Pull) string {
	i := slices.IndexFunc(p.Labels, func(l hostapi.Label) bool { return bots.Merges(l.Name) })
	if i < 0 || b.Policy.BotCommands {
		return ""
	}
	return p.Labels[i].Name
}

// CheckBranch asks about the branch, and returns it unless the checks that all git hosts share refuse the push.
func (b *Base) CheckBranch(ctx context.Context, added []wire.ID) (Branch, error) {
	branch, err := b.AskAboutBranch(ctx)
	if err != nil {
		return Branch{}, err
	}
	return branch, b.checkPulls(ctx, branch, added)
}

// checkPulls refuses a push of these commits that would amount to a merge, by what every host with an API can tell.
func (b *Base) checkPulls(ctx context.Context, branch Branch, added []wire.ID) error {
	if branch.Repo.DefaultBranch == b.Policy.Branch {
		return b.refusePush(rule.DefaultBranch, "it is the repository's default branch", elsewhere)
	}
	for _, p := range branch.Open {
		if p.AutoMerge != nil {
			return b.RefuseArmed()
		}
		if label := b.MergingLabel(p); label != "" {
			return b.refusePush(rule.AutoMerge, fmt.Sprintf("its pull request has the label %s, so a bot could merge new commits unread", rule.Quote(label)),
				"remove the label with "+b.Client.Host.Program()+", then push again")
		}
	}
	incoming, err := b.Client.PullsInto(ctx, b.Policy.Repo.Path, b.Policy.Branch)
	for _, p := range incoming {
		if slices.Contains(added, wire.ID(p.Head.SHA)) {
			return b.refusePush(rule.MergesOther, fmt.Sprintf("it brings in all of pull request #%d, which would then show as merged", p.Number),
				"push your own commits alone, and ask the user to merge that pull request")
		}
	}
	return err
}

const elsewhere = "ask the user for a sandbox on another branch"

// RefuseArmed refuses a push to a branch that the git host is waiting to merge.
func (b *Base) RefuseArmed() error {
	return b.refusePush(rule.AutoMerge, "its pull request has auto-merge on or is in the merge queue, so new commits could merge unread",
		"ask the user to turn auto-merge off or to dequeue it, then push again")
}

// RefuseProtected refuses a push to a protected branch. The git host would not always stop it: the token's user may be allowed to.
func (b *Base) RefuseProtected(by string) *refusal.Error {
	return b.refusePush(rule.ProtectedBranch, "it is protected by "+by, elsewhere)
}

func (b *Base) refusePush(name, why, hint string) *refusal.Error {
	return &refusal.Error{Rule: name, What: fmt.Sprintf("push to %q", b.Policy.Branch), Why: why, Hint: hint}
}
