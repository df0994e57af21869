package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/github/rule"
	"cage.dev/cage/dispatcher/internal/wire"
)

// CheckPush asks GitHub whether a push that adds these commits to the sandbox's branch would amount to a
// merge. It returns a *refusal.Error if so, and another error if it cannot tell.
// The caller writes the audit line.
func (g *Gateway) CheckPush(ctx context.Context, added []wire.ID) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	what := fmt.Sprintf("push to %q", g.scope.Branch)
	const elsewhere = "ask the user for a sandbox on another branch"

	facts, err := g.askAboutBranch(ctx)
	if err != nil {
		return fmt.Errorf("ask about branch %q: %w", g.scope.Branch, err)
	}
	if facts.defaultBranch == g.scope.Branch {
		return &refusal.Error{Rule: rule.DefaultBranch, What: what, Why: "it is the repository's default branch", Hint: elsewhere}
	}
	if facts.armed {
		return &refusal.Error{
			Rule: rule.AutoMerge, What: what,
			Why:  "its pull request has auto-merge on or is in the merge queue, so new commits could merge unread",
			Hint: "ask the user to turn auto-merge off or to dequeue it, then push again",
		}
	}
	for _, p := range facts.pulls {
		if label := p.Labels.Merging(); label != "" && !g.scope.BotCommands {
			return &refusal.Error{
				Rule: rule.AutoMerge, What: what,
				Why:  fmt.Sprintf("its pull request has the label %s, so a bot could merge new commits unread", rule.Quote(label)),
				Hint: "remove the label with gh pr edit --remove-label, then push again",
			}
		}
	}
	if facts.tooMany {
		return fmt.Errorf("more than 100 open pull requests have branch %q as their base", g.scope.Branch)
	}
	for _, p := range facts.incoming {
		if slices.Contains(added, wire.ID(p.HeadRefOid)) {
			return &refusal.Error{
				Rule: rule.MergesOther, What: what,
				Why:  fmt.Sprintf("it brings in all of pull request #%d, which GitHub would then show as merged", p.Number),
				Hint: "push your own commits alone, and ask the user to merge that pull request",
			}
		}
	}
	protection, err := g.protection(ctx, facts.repository)
	if err != nil {
		return fmt.Errorf("ask whether branch %q is protected: %w", g.scope.Branch, err)
	}
	if protection != "" {
		return &refusal.Error{Rule: rule.ProtectedBranch, What: what, Why: "it is protected by " + protection, Hint: elsewhere}
	}
	return nil
}

// Rewindable reports whether no ruleset forbids force pushes to the branch.
func (g *Gateway) Rewindable(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	facts, err := g.askAboutBranch(ctx)
	if err != nil {
		return false, err
	}
	rules, err := g.rulesetRules(ctx, "/repos/"+facts.repository+"/rules/branches/"+url.PathEscape(g.scope.Branch))
	return !slices.Contains(rules, "non_fast_forward"), err
}

// protection names what protects the branch, or returns "". GitHub would not
// always stop the push itself: the token's user may be allowed to bypass it.
// Both routes need only read access, unlike the protection settings themselves.
func (g *Gateway) protection(ctx context.Context, repository string) (string, error) {
	prefix, name := "/repos/"+repository, url.PathEscape(g.scope.Branch)
	var branch struct {
		Protected  bool // By either mechanism.
		Protection struct{ Enabled bool }
	}
	err := g.get(ctx, prefix+"/branches/"+name, &branch)
	status, _ := errors.AsType[*statusError](err)
	// The old name of a renamed branch redirects.
	absent := status != nil && (status.status == http.StatusNotFound || status.status == http.StatusMovedPermanently)
	if err != nil && !absent {
		return "", err
	}
	rules, err := g.rulesetRules(ctx, prefix+"/rules/branches/"+name)
	if err != nil {
		return "", err
	}
	if branch.Protection.Enabled || branch.Protected && len(rules) == 0 {
		return "a branch protection rule", nil
	}
	for _, kind := range rules {
		if guardsBranch(kind, absent) {
			return fmt.Sprintf("a ruleset's %q rule", kind), nil
		}
	}
	return "", nil
}

// guardsBranch tells the rules that keep direct pushes off a branch from those
// that only shape commits, which organizations set on all branches. A rule that
// we do not know counts as a guard.
func guardsBranch(kind string, absent bool) bool {
	switch kind {
	case "required_signatures", "required_linear_history", "non_fast_forward", "deletion", "copilot_code_review",
		"branch_name_pattern", "commit_message_pattern", "commit_author_email_pattern", "committer_email_pattern",
		"file_path_restriction", "file_extension_restriction", "max_file_path_length", "max_file_size":
		return false
	case "creation":
		return absent
	}
	return true
}

// rulesetRules returns the type of each active rule. The branch need not exist.
func (g *Gateway) rulesetRules(ctx context.Context, path string) ([]string, error) {
	var kinds []string
	for page := 1; page <= maxPages; page++ {
		var rules []struct{ Type string }
		err := g.get(ctx, fmt.Sprintf("%s?per_page=100&page=%d", path, page), &rules)
		if status, ok := errors.AsType[*statusError](err); ok && status.status == http.StatusForbidden && strings.HasPrefix(status.message, "Upgrade to GitHub") {
			return nil, nil // A private repository on the free plan has no rulesets, and only these words say so.
		}
		if err != nil {
			return nil, err
		}
		for _, r := range rules {
			kinds = append(kinds, r.Type)
		}
		if len(rules) < 100 {
			return kinds, nil
		}
	}
	return nil, fmt.Errorf("at least %d rules apply to it", maxPages*100)
}

func (g *Gateway) get(ctx context.Context, target string, into any) error {
	response, err := g.sendWithToken(ctx, http.MethodGet, target, http.Header{"Accept": {jsonMedia}}, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return decodeAnswer(response, into)
}
