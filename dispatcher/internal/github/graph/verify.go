package graph

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

const nodeFacts = `
fragment pull on PullRequest { headRefName baseRefName headRepository { id } isInMergeQueue autoMergeRequest { enabledAt } }
fragment facts on Node {
	__typename id
	... on PullRequest { repository { id isPrivate } ...pull labels(first: 100) { nodes { id name } } }
	... on Issue { repository { id isPrivate } }
	... on Label { repository { id } name }
	... on Milestone { repository { id } }
	... on IssueComment { repository { id } viewerDidAuthor commentOn: pullRequest { ...pull } }
	... on PullRequestReviewThread { repository { id } threadOn: pullRequest { ...pull } }
}`

type identity struct {
	ID        string
	IsPrivate *bool
}

// node is the answer to nodeFacts. Its zero value meets no need.
type node struct {
	Type string `json:"__typename"`
	identity
	Name                       string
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
	variables := map[string]any{}
	var declared, selected strings.Builder
	repository := func(alias, name string) {
		variables[alias+"o"], variables[alias+"n"], _ = strings.Cut(name, "/")
		fmt.Fprintf(&declared, "$%[1]so: String!, $%[1]sn: String!, ", alias)
		fmt.Fprintf(&selected, "%[1]s: repository(owner: $%[1]so, name: $%[1]sn) { __typename id isPrivate } ", alias)
	}
	repository("own", scope.Repo)
	if scope.Upstream != "" {
		repository("upstream", scope.Upstream)
	}
	if slices.ContainsFunc(claims, func(c Claim) bool { return c.Need <= ReadableName }) {
		for i, name := range scope.ReadRepos {
			repository(fmt.Sprint("r", i), name)
		}
	}
	fragments := ""
	for i, c := range claims {
		if c.Need == ReadableName {
			repository(fmt.Sprint("n", i), c.ID)
			continue
		}
		variables[fmt.Sprint("n", i)], fragments = c.ID, nodeFacts
		fmt.Fprintf(&declared, "$n%d: ID!, ", i)
		fmt.Fprintf(&selected, "n%[1]d: node(id: $n%[1]d) { ...facts } ", i)
	}
	return Request{Query: fmt.Sprintf("query CageNodes(%s) { %s}%s", strings.TrimSuffix(declared.String(), ", "), &selected, fragments), Variables: variables}
}

// Verify checks a plan's claims against the data that GitHub gave for Lookup, and the comments that this sandbox wrote.
// It returns the IDs of the repositories that may be read. A node that does not exist is refused in the same
// words as a foreign one. An error that is not a *refusal.Error means that the data settles nothing.
func (p Plan) Verify(data []byte, scope Scope, wrote func(id string) bool) (readable []string, err error) {
	var nodes map[string]node
	if err := json.Unmarshal(data, &nodes); err != nil {
		return nil, fmt.Errorf("read GitHub's answer: %w", err)
	}
	own := nodes["own"].ID
	if own == "" {
		return nil, errors.New("GitHub shows the token no repository " + scope.Repo)
	}
	homes := []string{own, cmp.Or(nodes["upstream"].ID, own)}
	readable = slices.Clone(homes)
	for i := range scope.ReadRepos {
		readable = append(readable, cmp.Or(nodes[fmt.Sprint("r", i)].ID, own))
	}
	what := "the " + p.Operation
	var named []node
	for i, c := range p.Claims {
		n := nodes[fmt.Sprint("n", i)]
		in, within := n.Repository, homes
		if n.Type == "Repository" {
			in = n.identity
		}
		if c.Need <= ReadableName {
			if scope.ReadsPublic && in.ID != "" && in.IsPrivate != nil && !*in.IsPrivate {
				readable = append(readable, in.ID)
			}
			within = readable
		}
		if !slices.Contains(within, in.ID) {
			return nil, rule.RefuseOtherRepository(what, scope.Repo)
		}
		if err := c.check(n, own, scope, what); err != nil {
			return nil, err
		}
		if c.Need == OwnComment && !wrote(n.ID) { // To GitHub, the sandbox and its token's owner are one author.
			return nil, rule.RefuseOtherAuthor(what)
		}
		named = append(named, n)
	}
	if p.fromFork != nil { // Its owner may also own the upstream, with a branch of that name.
		p.fromFork["headRepositoryId"] = own
	}
	if scope.BotCommands {
		return readable, nil
	}
	return readable, checkLabels(p.Claims, named, what)
}

func (c Claim) check(n node, own string, scope Scope, what string) error {
	if !slices.Contains(c.Need.types(), n.Type) {
		return rule.RefuseUnlisted(fmt.Sprintf("%s on a node of type %s", what, rule.Quote(n.Type)))
	}
	pull := &n
	switch c.Need {
	case Readable, ReadableName, Repository, Label, LabelToRemove, Milestone:
		return nil
	case OwnThread:
		pull = n.ThreadOn
	case OwnComment:
		if !n.ViewerDidAuthor {
			return rule.RefuseOtherAuthor(what)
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
		return rule.RefuseArmed(what)
	}
	return nil
}
