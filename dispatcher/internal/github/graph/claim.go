package graph

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/github/rule"
)

// Need is what a node must be. Every one implies that it is in the sandbox's repository.
type Need int

// The needs.
const (
	// Readable is an issue or a pull request.
	Readable Need = iota + 1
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

var nodeID = regexp.MustCompile(`^[A-Za-z0-9_=+/-]{1,256}$`)

func (w *walker) claim(c Claim) error {
	switch {
	case !nodeID.MatchString(c.ID):
		return rule.RefuseMalformed("a node ID is missing or is not in GitHub's form")
	case slices.Contains(w.claims, c):
		return nil
	case len(w.claims) == maxClaims:
		return rule.RefuseTooLarge(fmt.Sprintf("it names more than %d nodes", maxClaims))
	}
	w.claims = append(w.claims, c)
	return nil
}

const nodeFacts = `
fragment pull on PullRequest { headRefName baseRefName headRepository { id } isInMergeQueue autoMergeRequest { enabledAt } }
fragment facts on Node {
	__typename id
	... on PullRequest { repository { id } ...pull labels(first: 100) { nodes { id name } } }
	... on Issue { repository { id } }
	... on Label { repository { id } name }
	... on Milestone { repository { id } }
	... on IssueComment { repository { id } viewerDidAuthor commentOn: pullRequest { ...pull } }
	... on PullRequestReviewThread { repository { id } threadOn: pullRequest { ...pull } }
}`

type identity struct{ ID string }

// node is the answer to nodeFacts. Its zero value meets no need.
type node struct {
	Type                       string `json:"__typename"`
	ID, Name                   string
	Labels                     Labels
	Repository, HeadRepository identity
	HeadRefName, BaseRefName   string
	IsInMergeQueue             bool
	AutoMergeRequest           *struct{}
	ViewerDidAuthor            bool
	CommentOn, ThreadOn        *node
}

// Lookup returns the one query whose answer Verify needs.
func Lookup(claims []Claim, scope Scope) Request {
	owner, name, _ := strings.Cut(scope.Repo, "/")
	variables := map[string]any{"owner": owner, "name": name}
	var declared, selected strings.Builder
	for i, c := range claims {
		variables[fmt.Sprintf("n%d", i)] = c.ID
		fmt.Fprintf(&declared, ", $n%d: ID!", i)
		fmt.Fprintf(&selected, " n%[1]d: node(id: $n%[1]d) { ...facts }", i)
	}
	const query = "query CageNodes($owner: String!, $name: String!%s) { own: repository(owner: $owner, name: $name) { id }%s }%s"
	return Request{Query: fmt.Sprintf(query, &declared, &selected, nodeFacts), Variables: variables}
}

// Verify checks a plan's claims against the data that GitHub gave for Lookup, and the comments that this sandbox wrote.
// A node that does not exist is refused in the same words as a foreign one.
// An error that is not a *refusal.Error means that the data settles nothing.
func (p Plan) Verify(data []byte, scope Scope, wrote func(id string) bool) error {
	var nodes map[string]node
	if err := json.Unmarshal(data, &nodes); err != nil {
		return fmt.Errorf("read GitHub's answer: %w", err)
	}
	own := nodes["own"].ID
	if own == "" {
		return errors.New("GitHub shows the token no repository " + scope.Repo)
	}
	what := "the " + p.Operation
	var named []node
	for i, c := range p.Claims {
		n := nodes[fmt.Sprintf("n%d", i)]
		if err := c.check(n, own, scope, what); err != nil {
			return err
		}
		if c.Need == OwnComment && !wrote(n.ID) { // To GitHub, the sandbox and its token's owner are one author.
			return refuseOtherAuthor(what)
		}
		named = append(named, n)
	}
	if scope.BotCommands {
		return nil
	}
	return checkLabels(p.Claims, named, what)
}

func (c Claim) check(n node, own string, scope Scope, what string) error {
	if n.ID != own && n.Repository.ID != own {
		return rule.RefuseOtherRepository(what, scope.Repo)
	}
	if !slices.Contains(c.Need.types(), n.Type) {
		return rule.RefuseUnlisted(fmt.Sprintf("%s on a node of type %s", what, rule.Quote(n.Type)))
	}
	pull := &n
	switch c.Need {
	case Readable, Repository, Label, LabelToRemove, Milestone:
		return nil
	case OwnThread:
		pull = n.ThreadOn
	case OwnComment:
		if !n.ViewerDidAuthor {
			return refuseOtherAuthor(what)
		}
		pull = n.CommentOn
	}
	onIssue := n.Type == "Issue" || c.Need == OwnComment && pull == nil
	switch {
	case onIssue && scope.WriteIssues:
		return nil
	case onIssue:
		return rule.RefuseIssueWrite(what)
	case pull == nil || pull.HeadRepository.ID != own || pull.HeadRefName != scope.Branch:
		return rule.RefuseOtherPullRequest(what, scope.Branch)
	case c.Need == IdlePullRequest && (n.IsInMergeQueue || n.AutoMergeRequest != nil) && c.UnlessBase != n.BaseRefName:
		return &refusal.Error{
			Rule: rule.Merge, What: what,
			Why:  "the pull request has auto-merge on or is in the merge queue, so this change could merge it",
			Hint: "ask the user to make the change, or to turn auto-merge off",
		}
	}
	return nil
}

func refuseOtherAuthor(what string) error {
	return &refusal.Error{Rule: rule.OtherAuthor, What: what, Why: "this sandbox did not write that comment", Hint: "add a comment of your own"}
}

// types returns the GraphQL types that can meet a need.
func (n Need) types() []string {
	switch n {
	case Readable, Commentable:
		return []string{"Issue", "PullRequest"}
	case Repository:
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
