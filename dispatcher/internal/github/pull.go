package github

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/github/graph"
)

// maxPages bounds our own listings, at 100 items a page.
const maxPages = 10

const branchQuery = `query CageBranch($owner: String!, $name: String!, $branch: String!, $ref: String!, $after: String) {
	repository(owner: $owner, name: $name) {
		id nameWithOwner defaultBranchRef { name }
		ref(qualifiedName: $ref) {
			associatedPullRequests(states: [OPEN], first: 100) { nodes { isInMergeQueue autoMergeRequest { enabledAt } } }
		}
		pullRequests(headRefName: $branch, states: [OPEN], first: 100, after: $after, orderBy: {field: CREATED_AT, direction: DESC}) {
			pageInfo { hasNextPage endCursor }
			nodes { id number url headRefName headRepository { id } isInMergeQueue autoMergeRequest { enabledAt } labels(first: 100) { nodes { name } } }
		}
		ended: pullRequests(headRefName: $branch, states: [MERGED, CLOSED], first: 100, orderBy: {field: CREATED_AT, direction: DESC}) {
			nodes { id number url merged headRefOid headRepository { id } }
		}
		incoming: pullRequests(baseRefName: $branch, states: [OPEN], first: 100) { pageInfo { hasNextPage } nodes { number headRefOid } }
	}
}`

type pull struct {
	Number                  int
	ID, URL                 string
	HeadRefName, HeadRefOid string
	Merged                  bool
	Labels                  graph.Labels
	HeadRepository          struct{ ID string }
	IsInMergeQueue          bool
	AutoMergeRequest        *struct{}
}

func (p pull) armed() bool { return p.AutoMergeRequest != nil || p.IsInMergeQueue }

type pullPage struct {
	Nodes    []pull
	PageInfo struct {
		HasNextPage bool
		EndCursor   string
	}
}

// branchFacts is what GraphQL says about the sandbox's branch.
type branchFacts struct {
	// repository is its present "owner/name", which a rename changes.
	repository    string
	defaultBranch string
	// pulls are the branch's own open pull requests, newest first.
	pulls []pull
	// armed says that GitHub is waiting to merge the branch, here or, from a fork, into its parent.
	armed bool
	// incoming are the open pull requests into the branch, unless there are tooMany to list.
	incoming []pull
	tooMany  bool
}

// OwnPullRequest asks GitHub for the newest open pull request from the sandbox's branch,
// or else the last one that this sandbox had. It returns nil if there is none, or no API to ask.
func (g *Gateway) OwnPullRequest(ctx context.Context) (*report.PullRequest, error) {
	if !g.policy.Repo.OnGitHub() || g.policy.Token == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := g.askAboutBranch(ctx); err != nil {
		return nil, fmt.Errorf("find the pull request of branch %q: %w", g.scope.Branch, err)
	}
	return g.LastPullRequest(), nil
}

// LastPullRequest returns the own pull request as it was last seen, without asking.
func (g *Gateway) LastPullRequest() *report.PullRequest { return g.lastPull.Load() }

func (g *Gateway) askAboutBranch(ctx context.Context) (branchFacts, error) {
	owner, name, _ := strings.Cut(g.scope.Repo, "/")
	variables := map[string]any{"owner": owner, "name": name, "branch": g.scope.Branch, "ref": "refs/heads/" + g.scope.Branch}
	var facts branchFacts
	for range maxPages { // Forks' branches of the same name are listed too.
		data, err := g.query(ctx, graph.Request{Query: branchQuery, Variables: variables})
		if err != nil {
			return branchFacts{}, err
		}
		var answer struct {
			Repository struct {
				ID, NameWithOwner             string
				DefaultBranchRef              struct{ Name string }
				Ref                           struct{ AssociatedPullRequests struct{ Nodes []pull } }
				PullRequests, Ended, Incoming pullPage
			}
		}
		if err := json.Unmarshal(data, &answer); err != nil {
			return branchFacts{}, fmt.Errorf("read GitHub's answer: %w", err)
		}
		r := answer.Repository
		if r.ID == "" {
			return branchFacts{}, errors.New("GitHub shows the token no repository " + g.scope.Repo)
		}
		facts.repository, facts.defaultBranch = r.NameWithOwner, r.DefaultBranchRef.Name
		for _, p := range r.PullRequests.Nodes {
			if p.HeadRepository.ID == r.ID && p.HeadRefName == g.scope.Branch {
				facts.pulls = append(facts.pulls, p)
			}
		}
		if !r.PullRequests.PageInfo.HasNextPage {
			facts.armed = slices.ContainsFunc(slices.Concat(facts.pulls, r.Ref.AssociatedPullRequests.Nodes), pull.armed)
			facts.incoming, facts.tooMany = r.Incoming.Nodes, r.Incoming.PageInfo.HasNextPage
			g.remember(facts.pulls, slices.DeleteFunc(r.Ended.Nodes, func(p pull) bool { return p.HeadRepository.ID != r.ID }))
			return facts, nil
		}
		variables["after"] = r.PullRequests.PageInfo.EndCursor
	}
	return branchFacts{}, fmt.Errorf("more than %d open pull requests come from branches of that name", maxPages*100)
}

// remember notes the pull request to report. One that ended may be from an earlier branch of the same name.
func (g *Gateway) remember(open, ended []pull) {
	last := slices.IndexFunc(ended, func(p pull) bool { return g.memory.Pushed(p.HeadRefOid) || g.memory.has(p.ID) })
	var own pull
	var state report.PullRequestState
	switch {
	case len(open) > 0:
		own, state = open[0], report.PullRequestOpen
	case last < 0:
		g.lastPull.Store(nil)
		return
	case ended[last].Merged:
		own, state = ended[last], report.PullRequestMerged
	default:
		own, state = ended[last], report.PullRequestClosed
	}
	g.memory.add(own.ID)
	g.lastPull.Store(&report.PullRequest{Number: own.Number, URL: own.URL, State: state})
}
