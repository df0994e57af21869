package graph

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

// Need is what a node must be. All but the first two imply that it is in the sandbox's repository, or in its upstream.
type Need int

// The needs.
const (
	// Readable is an issue or a pull request of a repository that the sandbox may read.
	Readable Need = iota + 1
	// ReadableName is such a repository. Its claim has "owner/name" for an ID.
	ReadableName
	Repository
	// Label is one of its labels, to be set.
	Label
	LabelToRemove
	Milestone
	// OwnPullRequest has the sandbox's repository and branch as its head.
	OwnPullRequest
	// IdlePullRequest is an OwnPullRequest that neither GitHub nor a bot is waiting to merge.
	IdlePullRequest
	// RelabelledPullRequest is an OwnPullRequest that loses every label that the request does not name.
	RelabelledPullRequest
	// OwnThread is a review thread of an OwnPullRequest.
	OwnThread
	// Commentable is an OwnPullRequest, or an issue if the scope allows.
	Commentable
	// OwnComment is a comment that this sandbox wrote on something Commentable.
	OwnComment
)

// Claim is what a request implies about one node ID. IDs are opaque, so only GitHub can confirm it.
type Claim struct {
	ID   string
	Need Need
	// UnlessBase excuses an IdlePullRequest from being idle when this is its base already.
	UnlessBase string
}

var (
	nodeID         = regexp.MustCompile(`^[A-Za-z0-9_=+/-]{1,256}$`)
	repositoryName = regexp.MustCompile(`^[\w.-]{1,100}/[\w.-]{1,100}$`)
)

// claimRepository claims that a name is one to read. After a rename, that is also the new name of the sandbox's own.
func (w *walker) claimRepository(name string) error {
	switch {
	case strings.EqualFold(name, w.scope.Repo):
		return nil
	case !repositoryName.MatchString(name):
		return rule.RefuseOtherRepository("reading the repository "+rule.Quote(name), w.scope.Repo)
	}
	return w.claim(Claim{ID: name, Need: ReadableName})
}

func (w *walker) claim(c Claim) error {
	switch {
	case c.Need != ReadableName && !nodeID.MatchString(c.ID):
		return rule.RefuseMalformed("a node ID is missing or is not in GitHub's form")
	case slices.Contains(w.claims, c):
		return nil
	case len(w.claims) == maxClaims:
		return rule.RefuseTooLarge(fmt.Sprintf("it names more than %d nodes", maxClaims))
	}
	w.claims = append(w.claims, c)
	return nil
}

// types returns the GraphQL types that can meet a need.
func (n Need) types() []string {
	switch n {
	case Readable, Commentable:
		return []string{"Issue", "PullRequest"}
	case ReadableName, Repository:
		return []string{"Repository"}
	case Label, LabelToRemove:
		return []string{"Label"}
	case Milestone:
		return []string{"Milestone"}
	case OwnPullRequest, IdlePullRequest, RelabelledPullRequest:
		return []string{"PullRequest"}
	case OwnThread:
		return []string{"PullRequestReviewThread"}
	case OwnComment:
		return []string{"IssueComment"}
	}
	return nil
}
