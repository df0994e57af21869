package github

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"cage.dev/cage/dispatcher/internal/gateway"
	"cage.dev/cage/dispatcher/internal/github/graph"
	"cage.dev/cage/dispatcher/internal/wire"
	"cage.dev/cage/internal/hostapi"
)

// CheckPush asks GitHub whether a push that adds these commits to the sandbox's branch would amount to a
// merge. It returns a *refusal.Error if so, and another error if it cannot tell.
// The caller writes the audit line.
func (g Gateway) CheckPush(ctx context.Context, added []wire.ID) error {
	branch, err := g.CheckBranch(ctx, added)
	if err != nil {
		return err
	}
	if armed, err := g.armed(ctx, branch); err != nil {
		return err
	} else if armed {
		return g.RefuseArmed()
	}
	p, err := g.protection(ctx, g.Policy.Repo.Path, g.Policy.Branch)
	if err != nil {
		return err
	}
	if p.classic {
		return g.RefuseProtected("a branch protection rule")
	}
	for _, kind := range p.rules {
		guards, known := guardsBranch(kind, p.absent)
		if guards || !known && !slices.Contains(g.Policy.IgnoredRules, kind) {
			refused := g.RefuseProtected(fmt.Sprintf("a ruleset's %q rule", kind))
			if !known {
				refused.Hint = fmt.Sprintf("cage does not know that rule; if it does not keep pushes off a branch, ask the user to add %q to forge.ignoredRules", kind)
			}
			return refused
		}
	}
	return nil
}

// Rewindable reports whether no ruleset forbids force pushes to the branch.
func (g Gateway) Rewindable(ctx context.Context) (bool, error) {
	rules, err := g.rules(ctx, g.Policy.Repo.Path, g.Policy.Branch)
	return !slices.Contains(rules, "non_fast_forward"), err
}

const armedQuery = `query CageBranch($owner: String!, $name: String!, $ref: String!) {
	repository(owner: $owner, name: $name) {
		ref(qualifiedName: $ref) {
			associatedPullRequests(states: [OPEN], first: 100) { nodes { isInMergeQueue autoMergeRequest { enabledAt } } }
		}
	}
}`

// armed asks what only GraphQL tells: whether a pull request of the branch, in any repository, waits in a merge queue.
// A user's tokens share its hourly budget. Once that is spent, it is enough that no base can have a queue.
func (g Gateway) armed(ctx context.Context, branch gateway.Branch) (bool, error) {
	owner, name, _ := strings.Cut(branch.Repo.FullName, "/")
	data, err := g.query(ctx, graph.Request{Query: armedQuery, Variables: map[string]any{"owner": owner, "name": name, "ref": wire.Heads + g.Policy.Branch}})
	if !hostapi.LimitedUntil(err).IsZero() {
		for _, pull := range branch.Open {
			if p, restErr := g.protection(ctx, pull.Base.Repo.FullName, pull.Base.Ref); restErr != nil || p.classic || slices.Contains(p.rules, "merge_queue") {
				return false, err
			}
		}
		return false, nil
	}
	if err != nil {
		return false, err
	}
	type pull struct {
		IsInMergeQueue   bool
		AutoMergeRequest *struct{}
	}
	var answer struct {
		Repository *struct {
			Ref struct{ AssociatedPullRequests struct{ Nodes []pull } }
		}
	}
	if err := json.Unmarshal(data, &answer); err != nil || answer.Repository == nil {
		return false, errors.New("GitHub's answer does not show the repository")
	}
	return slices.ContainsFunc(answer.Repository.Ref.AssociatedPullRequests.Nodes, func(p pull) bool { return p.IsInMergeQueue || p.AutoMergeRequest != nil }), nil
}

// protection is how a branch is protected.
type protection struct {
	// classic is a branch protection rule, which shows only on a branch that exists.
	absent, classic bool
	// rules are the types of the rulesets' rules.
	rules []string
}

// protection asks two routes that need only read access, unlike the protection settings themselves.
func (g Gateway) protection(ctx context.Context, repository, name string) (p protection, err error) {
	branch, err := hostapi.Get[struct {
		Protected  bool // By either mechanism.
		Protection struct{ Enabled bool }
	}](ctx, g.Client, "/repos/"+repository+"/branches/"+url.PathEscape(name))
	// The old name of a renamed branch redirects.
	if p.absent = hostapi.Answered(err, http.StatusNotFound, http.StatusMovedPermanently); err != nil && !p.absent {
		return p, err
	}
	p.rules, err = g.rules(ctx, repository, name)
	p.classic = branch.Protection.Enabled || branch.Protected && len(p.rules) == 0
	return p, err
}

// guardsBranch tells the rules that keep direct pushes off a branch from those that only shape commits,
// which organizations set on all branches, and from an enterprise's policies for whole repositories.
func guardsBranch(kind string, absent bool) (guards, known bool) {
	switch kind {
	case "required_signatures", "required_linear_history", "non_fast_forward", "deletion", "copilot_code_review",
		"branch_name_pattern", "tag_name_pattern", "commit_message_pattern", "commit_author_email_pattern", "committer_email_pattern",
		"file_path_restriction", "file_extension_restriction", "max_file_path_length", "max_file_size":
		return false, true
	case "update", "pull_request", "merge_queue", "required_status_checks", "required_deployments", "workflows",
		"code_scanning", "code_quality", "code_coverage", "license_compliance_scanning":
		return true, true
	case "creation":
		return absent, true
	}
	return false, strings.HasPrefix(kind, "repository_")
}

// rules returns the type of each active rule. The branch need not exist.
func (g Gateway) rules(ctx context.Context, repository, branch string) (kinds []string, err error) {
	rules, err := hostapi.List[struct{ Type string }](ctx, g.Client, "/repos/"+repository+"/rules/branches/"+url.PathEscape(branch), "")
	if e, ok := errors.AsType[*hostapi.Error](err); ok && e.Status == http.StatusForbidden && strings.HasPrefix(e.Message, "Upgrade to GitHub") {
		return nil, nil // A private repository on the free plan has no rulesets, and only these words say so.
	}
	for _, r := range rules {
		kinds = append(kinds, r.Type)
	}
	return kinds, err
}
