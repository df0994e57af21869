package hostapi

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/report"
)

// Repository is a repository as the token sees it.
type Repository struct {
	ID            int64
	FullName      string `json:"full_name"`
	DefaultBranch string `json:"default_branch"`
	Private       bool
	// Parent is set for a fork, if the token sees that.
	Parent *Repository
}

// Repository reads the one that is, or was, called "owner/name".
func (c *Client) Repository(ctx context.Context, name string) (Repository, error) {
	return Get[Repository](ctx, c, "/repos/"+name)
}

// User is an account. On GitHub, an App's has the Type "Bot".
type User struct{ Login, Type string }

// Label is one of a repository's.
type Label struct {
	ID   int64
	Name string
}

// Issue is an issue, or what a pull request has in common with one.
type Issue struct {
	Number             int
	Title, Body, State string
	URL                string `json:"html_url"`
	Labels             []Label
	// PullRequest is set if a pull request has the number.
	PullRequest *struct{} `json:"pull_request"`
}

func (c *Client) Issue(ctx context.Context, name string, number int) (Issue, error) {
	return Get[Issue](ctx, c, fmt.Sprintf("/repos/%s/issues/%d", name, number))
}

// Pull is a pull request.
type Pull struct {
	Issue
	// NodeID and AutoMerge are only GitHub's.
	NodeID     string     `json:"node_id"`
	AutoMerge  *struct{}  `json:"auto_merge"`
	MergedAt   *time.Time `json:"merged_at"`
	Head, Base End
	Draft      bool
	// Mergeable is nil while GitHub works it out. Gitea says false meanwhile, and for a draft.
	Mergeable      *bool
	MergeableState string `json:"mergeable_state"`
}

// End is the head or the base of a pull request. Repo is zero if that is gone.
type End struct {
	Ref, SHA string
	Repo     Repository
}

// Outcome says what has become of p.
func (p Pull) Outcome() report.PullRequestState {
	switch {
	case p.MergedAt != nil:
		return report.PullRequestMerged
	case p.State == "open":
		return report.PullRequestOpen
	}
	return report.PullRequestClosed
}

// From reports whether p comes from that branch of r, and not from a fork's of the same name.
func (p Pull) From(r Repository, branch string) bool {
	return r.ID != 0 && p.Head.Repo.ID == r.ID && p.Head.Ref == branch
}

func (c *Client) Pull(ctx context.Context, name string, number int) (Pull, error) {
	return Get[Pull](ctx, c, fmt.Sprintf("/repos/%s/pulls/%d", name, number))
}

// PullsFrom lists the pull requests in the repository name that come from a branch of head, the newest first.
// Gitea cannot be asked for a head, so of those that have ended it gives only the latest.
func (c *Client) PullsFrom(ctx context.Context, name string, head Repository, branch string) (pulls []Pull, err error) {
	if route := "/repos/" + name + "/pulls?"; c.Host.Kind == githost.Gitea {
		open, openErr := List[Pull](ctx, c, route+"state=open", "")
		ended, endedErr := Get[[]Pull](ctx, c, route+"state=closed&sort=recentupdate&page=1&limit=20")
		pulls, err = append(open, ended...), cmp.Or(openErr, endedErr)
	} else {
		owner, _, _ := strings.Cut(head.FullName, "/")
		pulls, err = List[Pull](ctx, c, route+"state=all&head="+url.QueryEscape(owner+":"+branch), "")
	}
	slices.SortFunc(pulls, func(a, b Pull) int { return b.Number - a.Number })
	return slices.DeleteFunc(pulls, func(p Pull) bool { return !p.From(head, branch) }), err
}

// PullsInto lists the open pull requests that have a branch as their base.
func (c *Client) PullsInto(ctx context.Context, name, branch string) ([]Pull, error) {
	key := "base"
	if c.Host.Kind == githost.Gitea {
		key = "base_branch"
	}
	pulls, err := List[Pull](ctx, c, "/repos/"+name+"/pulls?state=open&"+key+"="+url.QueryEscape(branch), "")
	return slices.DeleteFunc(pulls, func(p Pull) bool { return p.Base.Ref != branch }), err // An older Gitea lists them all.
}
