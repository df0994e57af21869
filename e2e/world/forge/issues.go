package forge

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// remark is anything that a user wrote.
type remark struct {
	identity
	Author    *user
	Body, URL string
}

func (r *remark) BodyText() string                { return r.Body }
func (r *remark) ViewerDidAuthor(s *session) bool { return r.Author == s.viewer }

func (r *remark) AuthorAssociation() string {
	if r.repo.forge.role(r.Author.Login, r.repo) == "write" {
		return "MEMBER"
	}
	return "NONE"
}

// topic is what issues and pull requests share.
type topic struct {
	remark
	Number       int
	Title, State string
	ClosedAt     *time.Time
	Comments     []*issueComment
	Assignees    []*user
	labels       []*label
}

// discussed is an issue or a pull request.
type discussed interface {
	node
	core() *topic
}

func (r *repository) newTopic(n node, prefix, folder string, author *user, title, body string) topic {
	r.numbered++
	url := fmt.Sprintf("%s/%s/%d", r.URL, folder, r.numbered)
	return topic{remark: remark{r.forge.register(prefix, n, r), author, body, url}, Number: r.numbered, Title: title, State: "OPEN"}
}

func (t *topic) core() *topic            { return t }
func (t *topic) Closed() bool            { return t.State != "OPEN" }
func (t *topic) Labels() []*label        { return t.labels }
func (t *topic) AssignedActors() []*user { return t.Assignees }
func (t *topic) ViewerCanUpdate() bool   { return true }

func (t *topic) hasLabel(name string) bool {
	return slices.Contains(t.labels, t.repo.Label(struct{ Name string }{name}))
}

func (t *topic) setState(state string) error {
	if t.State == "MERGED" {
		return invalid("Pull request #%d is already merged", t.Number)
	}
	if t.State, t.ClosedAt = state, nil; t.Closed() {
		t.ClosedAt = new(now())
	}
	return nil
}

// edit changes the fields that are given.
type edit struct{ Title, Body, State *string }

func (t *topic) edit(e edit) error {
	assign(&t.Title, e.Title)
	assign(&t.Body, e.Body)
	if e.State != nil {
		return t.setState(strings.ToUpper(*e.State))
	}
	return nil
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

type issueComment struct {
	remark
	on *topic
}

func (t *topic) addComment(author *user, body string) *issueComment {
	c := &issueComment{on: t}
	id := t.repo.forge.register("IC", c, t.repo)
	c.remark = remark{id, author, body, fmt.Sprintf("%s#issuecomment-%d", t.URL, id.DatabaseID)}
	t.Comments = append(t.Comments, c)
	return c
}

func (c *issueComment) PullRequest() *pullRequest {
	return find(c.repo.pulls, func(p *pullRequest) bool { return p.core() == c.on })
}

// Issue is the pull request's other face when the comment is on one.
func (c *issueComment) Issue() *issue { return &issue{topic: *c.on} }

func (c *issueComment) remove() error {
	c.on.Comments = filter(c.on.Comments, func(other *issueComment) bool { return other != c })
	delete(c.repo.forge.nodes, c.ID)
	return nil
}

type issue struct {
	topic
	// related is an issue of another repository, at the far end of every edge between issues.
	related *issue
}

func (r *repository) openIssue(author *user, title, body string) *issue {
	i := &issue{}
	i.topic = r.newTopic(i, "I", "issues", author, title, body)
	r.issues = append(r.issues, i)
	return i
}

func (i *issue) Parent(s *session) *issue {
	if i.related == nil || !s.sees(i.related.repo) {
		return nil
	}
	return i.related
}

func (i *issue) SubIssues(s *session) []*issue {
	return filter([]*issue{i.Parent(s)}, func(related *issue) bool { return related != nil })
}

func (i *issue) BlockedBy(s *session) []*issue { return i.SubIssues(s) }
func (i *issue) Blocking(s *session) []*issue  { return i.SubIssues(s) }

type crossReferencedEvent struct{ Source *issue }

func (i *issue) TimelineItems(s *session) []crossReferencedEvent {
	return each(i.SubIssues(s), func(source *issue) crossReferencedEvent { return crossReferencedEvent{source} })
}
