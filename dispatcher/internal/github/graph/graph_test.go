package graph

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

func widest() Scope { return Scope{Repo: "acme/app", Branch: "fix", Write: true, WriteIssues: true} }

func encode(t testing.TB, query, variables string) []byte {
	t.Helper()
	request := Request{Query: query}
	if variables != "" {
		if err := Decode([]byte(variables), &request.Variables); err != nil {
			t.Fatal(err)
		}
	}
	body, err := json.Marshal(request)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func judge(t *testing.T, scope Scope, query, variables string) (Plan, error) {
	t.Helper()
	return Judge(encode(t, query, variables), scope)
}

func ruleOf(t *testing.T, err error) string {
	t.Helper()
	if err == nil {
		return ""
	}
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok {
		t.Fatalf("%v is not a refusal", err)
	}
	return refused.Rule
}

func own(selection string) string {
	return `{ repository(owner: "acme", name: "app") { ` + selection + ` } }`
}

func mutate(name, input string) string {
	return fmt.Sprintf(`mutation { %s(input: {%s}) { clientMutationId } }`, name, input)
}

type judgeCase struct{ name, query, variables, want string }

func judgeCases() []judgeCase {
	const (
		merge   = `mergePullRequest(input: {pullRequestId: "P"}) { clientMutationId }`
		comment = `addComment(input: {subjectId: "P", body: "b"}) { clientMutationId }`
		review  = `mutation($e: PullRequestReviewEvent = %s) { addPullRequestReview(input: {pullRequestId: "P", event: $e}) { clientMutationId } }`
		named   = `query($o: String! = "acme", $n: String! = "app") { repository(owner: $o, name: $n) { name } }`
		create  = `repositoryId: "R", baseRefName: "main", title: "t", headRefName: `
	)
	return []judgeCase{
		{"own repository", own(`name issues(first: 3, states: [OPEN]) { nodes { title parent { title } } }`), "", ""},
		{"own repository in capitals", `{ repository(owner: "ACME", name: "App") { name } }`, "", ""},
		{"defaults name it", named, "", ""},
		{"a variable beats its default", named, `{"n": "other"}`, rule.OtherRepository},
		{"a null beats its default", named, `{"n": null}`, rule.OtherRepository},
		{"repository sharing its prefix", `{ repository(owner: "acme", name: "app2") { name } }`, "", rule.OtherRepository},
		{"second repository under an alias", `{ repository(owner: "acme", name: "app") { name } b: repository(owner: "acme", name: "other") { name } }`, "", rule.OtherRepository},
		{"other repository in a fragment", `{ ...f } fragment f on Query { repository(owner: "acme", name: "other") { name } }`, "", rule.OtherRepository},
		{"paging variables", `query($n: Int = 5, $unused: String) { repository(owner: "acme", name: "app") { labels(first: $n) { totalCount } a: labels(first: $n) { totalCount } } }`, `{"unused": "x"}`, ""},
		{"introspection of one type", `{ a: __type(name: "Release") { fields(includeDeprecated: true) { name } } }`, "", ""},
		{"node", `{ node(id: "P") { __typename ... on PullRequest { title } } }`, "", ""},
		{"search", `{ search(query: "a OR b", type: ISSUE, first: 5) { issueCount nodes { ... on Issue { title } } } }`, "", ""},
		{"search for repositories", `{ search(query: "a", type: REPOSITORY, first: 5) { nodes { __typename } } }`, "", rule.NotListed},
		{"node as a repository", `{ node(id: "R") { ... on Repository { name } } }`, "", rule.NotListed},
		{"node without an ID", `{ node { id } }`, "", rule.Malformed},
		{"clone token", own(`tempCloneToken`), "", rule.NotListed},
		{"clone token under an allowed name", own(`name: tempCloneToken`), "", rule.NotListed},
		{"the owner's other repositories", own(`owner { repositories(first: 9) { totalCount } }`), "", rule.NotListed},
		{"the same through a fragment", own(`owner { ... on Organization { repository(name: "other") { name } } }`), "", rule.NotListed},
		{"the parent's issues", own(`parent { issues(first: 1) { totalCount } }`), "", rule.NotListed},
		{"a linked issue's body", own(`issue(number: 1) { parent { body } }`), "", rule.NotListed},
		{"one fragment in two views", own(`...f parent { ...f }`) + ` fragment f on Repository { diskUsage }`, "", rule.NotListed},
		{"directive", own(`name @skip(if: true)`), "", rule.NotListed},
		{"subscription", `subscription { viewer { login } }`, "", rule.NotListed},
		{"our alias", own(`parent { cage_private: hasWikiEnabled }`), "", rule.Malformed},
		{"our variable", `query($cage_0: String) { repository(owner: "acme", name: "app") { label(name: $cage_0) { id } } }`, "", rule.Malformed},
		{"sub-fields of a leaf", own(`name { x }`), "", rule.Malformed},
		{"undefined fragment", `{ ...f }`, "", rule.Malformed},
		{"undeclared variable", own(`label(name: $x) { id }`), "", rule.Malformed},
		{"no operation", ``, "", rule.Malformed},
		{"fragment cycle", `{ viewer { ...a } } fragment a on User { ...a }`, "", rule.TooLarge},
		{"fragments that multiply", `{ viewer { ...a } } fragment a on User {` + strings.Repeat(" ...b", 99) + `} fragment b on User {` + strings.Repeat(" id", 99) + `}`, "", rule.TooLarge},
		{"literal that multiplies", own(strings.Repeat(" ...a", 99)) + `fragment a on Repository { label(name: "` + strings.Repeat("x", 20_000) + `") { id } }`, "", rule.TooLarge},
		{"many roots", `{` + strings.Repeat(" viewer { id }", maxRoots+1) + `}`, "", rule.TooLarge},
		{"many tokens", `{ viewer {` + strings.Repeat(" id", maxTokens) + `} }`, "", rule.Malformed},

		{"comment", `mutation { ` + comment + ` }`, "", ""},
		{"merge", `mutation { ` + merge + ` }`, "", rule.Merge},
		{"merge after a comment line", "# query\nmutation { " + merge + " }", "", rule.Merge},
		{"merge after a comment ended by a carriage return", "mutation { " + comment + " # x\r" + merge + " }", "", rule.Merge},
		{"merge under an allowed name", `mutation { addComment: ` + merge + ` }`, "", rule.Merge},
		{"merge after a harmless mutation", `mutation { ` + comment + merge + ` }`, "", rule.Merge},
		{"merge after a harmless operation", `query A { viewer { login } } mutation B { ` + merge + ` }`, "", rule.Malformed},
		{"merge in a fragment", `mutation { ...f } fragment f on Mutation { ` + merge + ` }`, "", rule.Merge},
		{"merge in a query", `{ ... on Mutation { ` + merge + ` } }`, "", rule.NotListed},
		{"two mutations", `mutation { a: ` + comment + ` b: ` + comment + ` }`, "", rule.NotListed},
		{"reading through a payload", `mutation { closePullRequest(input: {pullRequestId: "P"}) { pullRequest { repository { name } } } }`, "", rule.NotListed},
		{"review comment", fmt.Sprintf(review, "COMMENT"), "", ""},
		{"approval by default value", fmt.Sprintf(review, "APPROVE"), "", rule.Approve},
		{"approval by variable", fmt.Sprintf(review, "COMMENT"), `{"e": "APPROVE"}`, rule.Approve},
		{"approval by a repeated key", mutate("addPullRequestReview", `pullRequestId: "P", event: COMMENT, event: APPROVE`), "", rule.Approve},
		{"pending review", mutate("addPullRequestReview", `pullRequestId: "P"`), "", rule.Approve},
		{"pull request from the branch", mutate("createPullRequest", create+`"fix"`), "", ""},
		{"the same with its owner", mutate("createPullRequest", create+`"Acme:fix"`), "", ""},
		{"from a fork's branch", mutate("createPullRequest", create+`"mallory:fix"`), "", rule.OtherPullRequest},
		{"from another branch", mutate("createPullRequest", create+`"fix-2"`), "", rule.OtherPullRequest},
		{"unlisted input", mutate("createIssue", `repositoryId: "R", title: "t", parentIssueId: "I"`), "", rule.NotListed},
		{"unlisted input without a value", mutate("createIssue", `repositoryId: "R", title: "t", projectIds: null, assigneeIds: []`), "", ""},
		{"one ID where a list belongs", mutate("addLabelsToLabelable", `labelableId: "P", labelIds: "L"`), "", rule.Malformed},
		{"number as an ID", mutate("closePullRequest", `pullRequestId: 7`), "", rule.Malformed},
		{"long list", mutate("addLabelsToLabelable", `labelableId: "P", labelIds: [`+strings.Repeat(`"L",`, maxItems+1)+`]`), "", rule.TooLarge},
	}
}

func TestJudge(t *testing.T) {
	for _, tt := range judgeCases() {
		t.Run(tt.name, func(t *testing.T) {
			plan, err := judge(t, widest(), tt.query, tt.variables)
			if err == nil && slices.ContainsFunc(plan.Claims, func(c Claim) bool { return c.Need == ReadableName }) {
				_, err = plan.Verify([]byte(`{"own": {"id": "R"}, "n0": {"__typename": "Repository", "id": "S", "isPrivate": true}}`), widest(), nil)
			}
			if got := ruleOf(t, err); got != tt.want {
				t.Fatalf("rule = %q, want %q (%v)", got, tt.want, err)
			}
			if err == nil {
				checkValid(t, plan.Request)
			}
		})
	}
}

func TestJudgeReadsOneJSONObject(t *testing.T) {
	const viewer = `{"query": "{ viewer { login } }"`
	for body, want := range map[string]string{
		viewer + `}`:                       "",
		viewer + `, "variables": null}`:    "",
		`[` + viewer + `}]`:                rule.Malformed,
		viewer + `}` + viewer + `}`:        rule.Malformed,
		viewer + `, "variables": "{}"}`:    rule.Malformed,
		viewer + `, "operationName": "B"}`: rule.Malformed,
		viewer + `, "query": "mutation { deleteRef(input: {}) { clientMutationId } }"}`: rule.Delete,
		viewer + strings.Repeat(" ", MaxRequest) + `}`:                                  rule.TooLarge,
	} {
		if _, err := Judge([]byte(body), widest()); ruleOf(t, err) != want {
			t.Errorf("Judge(%.80s) = %v, want rule %q", body, err, want)
		}
	}
}

func TestOnlyWhatWasJudgedIsSent(t *testing.T) {
	body := `{"query": "mutation { deleteRef }", "extensions": {"persistedQuery": "x"},
		"query": "mutation M($input: X, $spare: ID) { # a remark\n addPullRequestReview(input: $input) { clientMutationId } } fragment spare on Mutation { deleteRef }",
		"variables": {"spare": "S", "input": {"pullRequestId": "P", "event": "APPROVE", "event": "COMMENT", "threads": []}}}`
	plan, err := Judge([]byte(body), widest())
	if err != nil {
		t.Fatal(err)
	}
	plan.Request.Query = strings.Join(strings.Fields(plan.Request.Query), " ")
	want := Plan{
		Operation: "mutation addPullRequestReview",
		Mutation:  "addPullRequestReview",
		Claims:    []Claim{{ID: "P", Need: OwnPullRequest}},
		Request: Request{
			Query:     "mutation M ($cage_0: AddPullRequestReviewInput!) { addPullRequestReview(input: $cage_0) { clientMutationId } }",
			Variables: map[string]any{"cage_0": map[string]any{"pullRequestId": "P", "event": "COMMENT"}},
		},
	}
	if diff := cmp.Diff(want, plan, cmp.AllowUnexported(Plan{})); diff != "" {
		t.Errorf("plan (-want +got):\n%s", diff)
	}
}

func TestReviewCommandIsAllowed(t *testing.T) {
	files, err := filepath.Glob("../../../../cli/cmd/cage-agent/internal/review/operations/*.graphql")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no operations: %v", err)
	}
	for _, file := range files {
		query, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		plan, err := judge(t, widest(), string(query), `{"owner": "acme", "name": "app", "branch": "fix", "thread": "T", "body": "b"}`)
		if err != nil || plan.Request.Query == "" {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func TestFilter(t *testing.T) {
	const own = `"cage_own": {"id": "R"}, `
	for data, want := range map[string]string{
		own + `"a": [{"cage_home": {"id": "R"}, "n": 1}, {"cage_home": {"id": "S"}, "n": 2}, null]`: `{"a":[{"n":1},null]}`,
		own + `"a": {"cage_id": "R", "cage_private": true, "n": 1}`:                                 `{"a":{"n":1}}`,
		own + `"a": {"cage_id": "S", "cage_private": false, "n": 1}`:                                `{"a":{"n":1}}`,
		own + `"a": {"cage_id": "S", "cage_private": true, "n": 1}`:                                 `{"a":null}`,
		own + `"a": {"cage_id": "S", "cage_private": null, "n": 1}`:                                 `{"a":null}`,
		`"cage_own": null, "a": {"cage_home": null, "n": 1}`:                                        `{"a":null}`,
	} {
		if got, err := Filter([]byte(`{"data": {`+data+`}}`), nil, nil); err != nil || string(got) != `{"data":`+want+`}` {
			t.Errorf("Filter(%s) = %s, %v; want %s", data, got, err, want)
		}
	}
}

// FuzzJudge reads each allowed request back as GitHub would, and checks its roots and fields.
func FuzzJudge(f *testing.F) {
	for _, tt := range judgeCases() {
		if len(tt.query) < 1000 {
			f.Add(encode(f, tt.query, tt.variables))
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		plan, err := Judge(body, widest())
		if ruleOf(t, err) != "" {
			return
		}
		doc, err := parser.ParseQuery(&ast.Source{Input: plan.Request.Query})
		if err != nil || len(doc.Operations) != 1 || len(doc.Fragments) != 0 {
			t.Fatalf("sent %q, which parses with %v", plan.Request.Query, err)
		}
		root := views()["Query"]
		if doc.Operations[0].Operation == ast.Mutation {
			root = views()["Mutation"]
		}
		checkSent(t, root, doc.Operations[0].SelectionSet, plan)
	})
}

func checkSent(t *testing.T, v *view, selections ast.SelectionSet, plan Plan) {
	claimed := func(name string) bool {
		return strings.EqualFold(name, "acme/app") || slices.Contains(plan.Claims, Claim{ID: name, Need: ReadableName})
	}
	for _, selection := range selections {
		if fragment, ok := selection.(*ast.InlineFragment); ok {
			checkSent(t, v.narrow(fragment.TypeCondition), fragment.SelectionSet, plan)
			continue
		}
		field := selection.(*ast.Field)
		value := func(name string) any { return plan.Request.Variables[field.Arguments.ForName(name).Value.Raw] }
		next, listed := v.fields[field.Name]
		switch place := v.name + "." + field.Name; {
		case !listed && field.Name != "__typename",
			place == "Query.repository" && !claimed(fmt.Sprint(value("owner"), "/", value("name"))),
			place == "Query.search" && !strings.HasPrefix(value("query").(string), "repo:acme/app"),
			(place == "Query.node" || v.name == "Mutation" && listed) && len(plan.Claims) == 0:
			t.Fatalf("sent %s in %+v", place, plan)
		}
		checkSent(t, next, field.SelectionSet, plan)
	}
}
