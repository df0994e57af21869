package github

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/e2e/world/forge"
)

func mutation(name, input string, ids ...any) *http.Request {
	return graphQL(fmt.Sprintf("mutation { %s(input: {%s}) { clientMutationId } }", name, fmt.Sprintf(input, ids...)))
}

// lands fails unless the git host made the write.
func (w *world) lands(t *testing.T, r *http.Request) {
	t.Helper()
	before := len(must(w.Writes("")))
	if o := w.expect(t, r, rule.Write); len(must(w.Writes(""))) != before+1 {
		t.Errorf("the write did not land: %s", o.body)
	}
}

func TestWritesReachOnlyTheOwnPullRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.configure(func(p *policy.Dispatcher) { p.WriteIssues = true })
	must(w.Commit(forge.Commit{Repo: forge.Other, Branch: branch, Files: map[string]string{"a": "a"}}))
	elsewhere := must(w.OpenPull(forge.NewPull{Repo: forge.Other, Head: branch}))
	fork, theirs, own := w.openForkPull(), w.openPull("theirs"), w.openPull(branch)

	for _, write := range [][2]string{
		{"updatePullRequest", `pullRequestId: %q, title: "t"`},
		{"convertPullRequestToDraft", `pullRequestId: %q`},
		{"markPullRequestReadyForReview", `pullRequestId: %q`},
		{"addLabelsToLabelable", `labelableId: %q, labelIds: []`},
		{"removeLabelsFromLabelable", `labelableId: %q, labelIds: []`},
		{"replaceActorsForAssignable", `assignableId: %q, actorLogins: ["developer"]`},
		{"requestReviewsByLogin", `pullRequestId: %q, userLogins: ["colleague"]`},
		{"addPullRequestReview", `pullRequestId: %q, event: COMMENT, body: "b"`},
		{"addComment", `subjectId: %q, body: "b"`},
		{"closePullRequest", `pullRequestId: %q`},
		{"reopenPullRequest", `pullRequestId: %q`},
	} {
		t.Run(write[0], func(t *testing.T) {
			w.expect(t, mutation(write[0], write[1], theirs.ID), rule.OtherPullRequest)
			w.expect(t, mutation(write[0], write[1], fork.ID), rule.OtherPullRequest)
			foreign := w.expect(t, mutation(write[0], write[1], elsewhere.ID), rule.OtherRepository)
			if unknown := w.do(t, mutation(write[0], write[1], "PR_none")); unknown.body != foreign.body {
				t.Errorf("the refusal tells whether a node exists:\n%s%s", foreign.body, unknown.body)
			}
			w.lands(t, mutation(write[0], write[1], own.ID))
		})
	}
}

func TestEveryNodeInAnInputIsChecked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.configure(func(p *policy.Dispatcher) { p.WriteIssues = true })
	app, other := must(w.Repo(forge.App)), must(w.Repo(forge.Other))

	const create = `repositoryId: %q, headRepositoryId: %q, headRefName: "feat/x", baseRefName: "main", title: "t"`
	w.expect(t, mutation("createPullRequest", create, other.ID, app.ID), rule.OtherRepository)
	w.expect(t, mutation("createPullRequest", create, app.ID, other.ID), rule.OtherRepository)
	w.lands(t, mutation("createPullRequest", create, app.ID, app.ID))

	w.expect(t, mutation("createIssue", `repositoryId: %q, title: "t"`, other.ID), rule.OtherRepository)
	w.expect(t, mutation("addComment", `subjectId: %q, body: "b"`, other.Issues[0].ID), rule.OtherRepository)
	w.lands(t, mutation("addComment", `subjectId: %q, body: "b"`, app.Issues[0].ID))

	label := func(name string) string {
		answer := w.direct(graphQL(`{ repository(owner: "acme", name: "` + name + `") { labels(first: 1) { nodes { id } } } }`))
		_, rest, _ := strings.Cut(answer, `"id":"`)
		id, _, _ := strings.Cut(rest, `"`)
		return id
	}
	const labels = `labelableId: %q, labelIds: [%q, %q]`
	w.expect(t, mutation("addLabelsToLabelable", labels, w.ownPull().ID, label("app"), label("other")), rule.OtherRepository)
	w.expect(t, mutation("addLabelsToLabelable", labels, w.ownPull().ID, label("app"), app.ID), rule.NotListed)
	w.lands(t, mutation("addLabelsToLabelable", labels, w.ownPull().ID, label("app"), label("app")))

	const edit = `id: %q, body: "edited"`
	comments := must(w.Repo(forge.App)).Issues[0].Comments
	w.expect(t, mutation("updateIssueComment", edit, comments[0].ID), rule.OtherAuthor)
	w.lands(t, mutation("updateIssueComment", edit, comments[1].ID))
	w.direct(mutation("addComment", `subjectId: %q, body: "by the user"`, w.openPull("theirs").ID))
	theirs, _ := must(w.Repo(forge.App)).PullOf("theirs")
	w.expect(t, mutation("updateIssueComment", edit, theirs.Comments[0].ID), rule.OtherPullRequest)

	const reply = `pullRequestReviewThreadId: %q, body: "b"`
	thread := func(head string) string {
		return must(w.AddThread(forge.NewThread{Repo: forge.App, Branch: head, Path: "src/main.txt", Line: 1, Body: "Why?"}))
	}
	w.expect(t, mutation("addPullRequestReviewThreadReply", reply, thread("theirs")), rule.OtherPullRequest)
	w.lands(t, mutation("addPullRequestReviewThreadReply", reply, thread(branch)))

	w.configure(func(*policy.Dispatcher) {})
	w.expect(t, mutation("updateIssueComment", edit, comments[1].ID), rule.IssuesReadOnly)
}

func TestNoEditSetsOffAnAutoMerge(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := w.openPull(branch).ID
	must(w.ArmAutoMerge(forge.Branch{Repo: forge.App, Name: branch}))
	w.expect(t, mutation("updatePullRequest", `pullRequestId: %q, baseRefName: "theirs"`, id), rule.Merge)
	w.expect(t, mutation("markPullRequestReadyForReview", `pullRequestId: %q`, id), rule.Merge)
	w.lands(t, mutation("updatePullRequest", `pullRequestId: %q, baseRefName: "main", title: "t"`, id))

	id = w.openPull("theirs").ID
	w.configure(func(p *policy.Dispatcher) { p.Branch = "theirs" })
	must(w.Enqueue(forge.Branch{Repo: forge.App, Name: "theirs"}))
	w.expect(t, mutation("updatePullRequest", `pullRequestId: %q, baseRefName: "feat/x"`, id), rule.Merge)
}

const queued = `{"__typename": "PullRequest", "repository": {"id": "R"}, "headRepository": {"id": "R"},
	"headRefName": "feat/x", "baseRefName": "main", "isInMergeQueue": true}`

func TestNothingGoesOnUnverified(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := w.openPull(branch).ID
	for _, broken := range []http.HandlerFunc{
		answer(http.StatusUnauthorized, `{"message": "Bad credentials"}`),
		answer(http.StatusOK, `<html>`),
		answer(http.StatusOK, `{"data": null}`),
		answer(http.StatusOK, `{"data": {"own": null, "n0": null}}`),
		answer(http.StatusOK, `{"data": {"own": {"id": "R"}, "n0": `+queued+`}, "errors": [{"type": "FORBIDDEN", "path": ["n0", "autoMergeRequest"]}]}`),
	} {
		w.stub(apiHost+"/graphql", broken)
		w.expect(t, mutation("closePullRequest", `pullRequestId: %q`, id), rule.Unverified)
	}
	w.stub(apiHost+"/graphql", nil)
	w.lands(t, mutation("closePullRequest", `pullRequestId: %q`, id))
}

func TestReadsTellNothingOfAnotherRepository(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.openForkPull()
	const (
		app    = `{ repository(owner: "acme", name: "app") { %s } }`
		node   = `{ node(id: %q) { ... on Issue { title } } }`
		search = `{ search(query: %q, type: %s, first: 9) { issueCount nodes { ... on Issue { title } } } }`
	)
	// Each query leaks without the gateway.
	for _, tt := range []struct{ query, secret, rule, want string }{
		{fmt.Sprintf(node, must(w.Repo(forge.Other)).Issues[0].ID), forge.Canary, rule.OtherRepository, ""},
		{fmt.Sprintf(app, `issue(number: 1) { parent { title } }`), forge.Canary, rule.Read, `{"data":{"repository":{"issue":{"parent":null}}}}`},
		{fmt.Sprintf(app, `issue(number: 1) { x: subIssues(first: 9) { y: nodes { title } } }`), forge.Canary, rule.Read, `"y":[]`},
		{fmt.Sprintf(app, `issues(first: 9) { nodes { title blockedBy(first: 9) { nodes { repository { description } } } } }`), forge.Canary, rule.Read, "A bug in the app"},
		{fmt.Sprintf(app, `pullRequest(number: 2) { headRepository { name } }`), "secret-fork", rule.Read, `"headRepository":null`},
		{fmt.Sprintf(app, `owner { repository(name: "other") { description } }`), forge.Canary, rule.NotListed, ""},
		{fmt.Sprintf(search, "canary", "ISSUE"), forge.Canary, rule.Read, `"issueCount":0`},
		{fmt.Sprintf(search, "repo:acme/app nothing OR canary", "ISSUE"), forge.Canary, rule.Read, `"issueCount":0`},
		{fmt.Sprintf(search, "( canary) OR (app ) repo:acme/app", "ISSUE_ADVANCED"), forge.Canary, rule.Read, `"issueCount":1,`},
		{fmt.Sprintf(search, "repo:acme/app org:acme", "ISSUE"), forge.Canary, rule.OtherRepository, ""},
	} {
		if control := w.direct(graphQL(tt.query)); !strings.Contains(control, tt.secret) {
			t.Errorf("%s leaks nothing even without the gateway: %s", tt.query, control)
		}
		o := w.expect(t, graphQL(tt.query), tt.rule)
		if strings.Contains(o.body, tt.secret) || !strings.Contains(o.body, tt.want) || strings.Contains(o.body, "cage_") {
			t.Errorf("%s = %s, want %s", tt.query, o.body, tt.want)
		}
	}
	if o := w.expect(t, graphQL(fmt.Sprintf(node, must(w.Repo(forge.App)).Issues[0].ID)), rule.Read); !strings.Contains(o.body, "A bug in the app") {
		t.Errorf("the own issue by its ID = %s", o.body)
	}
}

func TestAForkSeesOnlyAPublicParent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, tt := range []struct {
		name, parent string
		public       bool
	}{{"a", forge.Other, false}, {"b", forge.Public, true}} {
		must(w.AddRepo(forge.NewRepo{Name: "developer/" + tt.name, Parent: tt.parent, Public: tt.public}))
		w.configure(func(p *policy.Dispatcher) { p.Repo.Path = "developer/" + tt.name })
		for _, r := range []*http.Request{
			graphQL(`{ repository(owner: "developer", name: "` + tt.name + `") { parent { nameWithOwner } } }`),
			request("GET /repos/developer/"+tt.name, ""),
		} {
			if o := w.expect(t, r, rule.Read); strings.Contains(o.body, tt.parent) != tt.public || o.status != http.StatusOK {
				t.Errorf("the fork of %s: %s", tt.parent, o.body)
			}
		}
	}
}

func TestGraphQLRefusalForms(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if o := w.do(t, graphQL(`{ viewer { email } }`)); o.status != http.StatusOK || !strings.HasPrefix(o.body, `{"errors":[{"type":"FORBIDDEN","message":"cage: refused`) {
		t.Errorf("a refusal is %d %s", o.status, o.body)
	}
	if o := w.do(t, graphQL(`{ __type(name: "User") { kind } }`)); o.status != http.StatusForbidden {
		t.Errorf("a refusal that gh would cache is %d %s", o.status, o.body)
	}
	anonymous := graphQL(`{ viewer { login } }`)
	anonymous.Header.Del("Authorization")
	w.expect(t, anonymous, rule.NoToken)

	// The query string and the headers are not judged, so they stay behind.
	r := request("POST /graphql?query=mutation", `{"query": "{ viewer { login } }"}`)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if sent := w.expect(t, r, rule.Read).arrivals[0]; sent.address != apiHost+"/graphql" || sent.header.Get("Content-Type") != "application/json" {
		t.Errorf("sent %+v", sent)
	}
}

func TestTheOwnersCommentsAreNotTheAgents(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	own := w.openPull(branch).ID
	w.direct(mutation("addComment", `subjectId: %q, body: "by the user"`, own))
	o := w.expect(t, graphQL(fmt.Sprintf(`mutation { ... on Mutation { x: addComment(input: {subjectId: %q, body: "b"}) { clientMutationId } } }`, own)), rule.Write)
	if strings.Contains(o.body, "cage_") {
		t.Errorf("the answer has cage's own field: %s", o.body)
	}
	w.configure(func(*policy.Dispatcher) {}) // As after a restart.
	theirs, mine := w.ownPull().Comments[0], w.ownPull().Comments[1]
	if theirs.Author != mine.Author {
		t.Fatalf("the git host tells them apart: %+v, %+v", theirs, mine)
	}
	w.expect(t, mutation("updateIssueComment", `id: %q, body: "edited"`, theirs.ID), rule.OtherAuthor)
	w.expect(t, mutation("deleteIssueComment", `id: %q`, theirs.ID), rule.Delete)
	w.expect(t, mutation("minimizeComment", `subjectId: %q, classifier: SPAM`, theirs.ID), rule.NotListed)
	w.lands(t, mutation("updateIssueComment", `id: %q, body: "edited"`, mine.ID))
}
