package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/validator"

	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/e2e/world/graphql"
	"cage.dev/cage/e2e/world/tools"
)

var loadSchema = sync.OnceValues(func() (*ast.Schema, error) {
	return graphql.LoadSchema(tools.Path("github-schema.graphql"))
})

func githubSchema(t *testing.T) *ast.Schema {
	t.Helper()
	schema, err := loadSchema()
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

// checkValid fails unless GitHub's schema accepts the request and its variables.
func checkValid(t *testing.T, request Request) {
	t.Helper()
	doc, errs := gqlparser.LoadQueryWithRules(githubSchema(t), request.Query, nil)
	if len(errs) > 0 {
		t.Fatalf("GitHub would reject the query: %v\n%s", errs, request.Query)
	}
	if _, err := validator.VariableValues(githubSchema(t), doc.Operations[0], request.Variables); err != nil {
		t.Fatalf("GitHub would reject the variables %v: %v", request.Variables, err)
	}
}

func TestEveryUnlistedMutationIsRefused(t *testing.T) {
	var refused, listed int
	for _, field := range githubSchema(t).Mutation.Fields {
		spec, ok := writes()[field.Name]
		input := fmt.Sprintf(`{%s: "ID_1", headRefName: null}`, spec.target)
		switch {
		case !ok:
			input = `{id: "ID_1"}`
		case field.Name == "createPullRequest":
			input = `{repositoryId: "ID_1", headRefName: "fix", baseRefName: "main", title: "t"}`
		case field.Name == "addPullRequestReview":
			input = `{pullRequestId: "ID_1", event: COMMENT}`
		}
		_, err := judge(t, widest(), fmt.Sprintf(`mutation { %s(input: %s) { clientMutationId } }`, field.Name, input), "")
		got := ruleOf(t, err)
		switch {
		case ok && got == "":
			listed++
		case !ok && slices.Contains([]string{rule.NotListed, rule.Merge, rule.Approve, rule.Delete}, got):
			refused++
		default:
			t.Errorf("%s: listed is %v, and the rule is %q", field.Name, ok, got)
		}
	}
	t.Logf("%d mutations refused, %d listed", refused, listed)
	if listed != 15 || refused < 200 {
		t.Errorf("%d mutations are listed and %d refused, want 15 and at least 200", listed, refused)
	}
}

func TestEveryUnlistedFieldOfTheRootsIsRefused(t *testing.T) {
	places := map[string]string{
		"Query":       `{ %s }`,
		"User":        `{ viewer { %s } }`,
		"Repository":  `{ repository(owner: "acme", name: "app") { %s } }`,
		"PullRequest": `{ repository(owner: "acme", name: "app") { pullRequest(number: 1) { %s } } }`,
		"Issue":       `{ repository(owner: "acme", name: "app") { issue(number: 1) { %s } } }`,
	}
	for name, query := range places {
		for _, field := range githubSchema(t).Types[name].Fields {
			if _, listed := views()[name].fields[field.Name]; listed {
				continue
			}
			if _, err := judge(t, widest(), fmt.Sprintf(query, field.Name), ""); ruleOf(t, err) != rule.NotListed {
				t.Errorf("%s.%s: got %v", name, field.Name, err)
			}
		}
	}
}

func TestAllowListMatchesSchema(t *testing.T) {
	schema := githubSchema(t)
	for name, v := range views() {
		definition := schema.Types[v.typeName()]
		if definition == nil || len(v.fields)+len(v.members) == 0 {
			t.Errorf("view %s is empty, or is not one of GitHub's types", name)
			continue
		}
		for _, member := range v.members {
			if !slices.Contains(schema.GetPossibleTypes(definition), schema.Types[member.typeName()]) {
				t.Errorf("a %s cannot be a %s", name, member.name)
			}
		}
		for fieldName, next := range v.fields {
			field := definition.Fields.ForName(fieldName)
			switch {
			case field == nil:
				t.Errorf("%s.%s does not exist", name, fieldName)
			case next == nil && !schema.Types[field.Type.Name()].IsLeafType(), next != nil && next.typeName() != field.Type.Name():
				t.Errorf("%s.%s has the type %s", name, fieldName, field.Type)
			case strings.Contains(strings.ToLower(fieldName), "token"), field.Type.Name() == "HTML":
				t.Errorf("%s.%s may hold a credential", name, fieldName)
			}
		}
	}
}

// A node ID in an argument reaches anything that the token can see.
func TestEveryIDArgumentIsJudged(t *testing.T) {
	var got []string
	for _, v := range views() {
		for fieldName := range v.fields {
			for _, argument := range githubSchema(t).Types[v.typeName()].Fields.ForName(fieldName).Arguments {
				if argument.Type.Name() == "ID" {
					got = append(got, fmt.Sprintf("%s.%s(%s)", v.name, fieldName, argument.Name))
				}
			}
		}
	}
	slices.Sort(got)
	want := []string{"CheckRun.isRequired(pullRequestId)", "Query.node(id)", "StatusContext.isRequired(pullRequestId)"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("arguments that take an ID (-judged +in the schema):\n%s", diff)
	}
}

func TestWritesMatchSchema(t *testing.T) {
	schema := githubSchema(t)
	if diff := cmp.Diff(slices.Sorted(maps.Keys(views()["Mutation"].fields)), slices.Sorted(maps.Keys(writes()))); diff != "" {
		t.Fatalf("mutations (-allow list +rules):\n%s", diff)
	}
	for name, spec := range writes() {
		if got := schema.Mutation.Fields.ForName(name).Arguments.ForName("input").Type.Name(); got != inputType(name) {
			t.Errorf("%s takes a %s", name, got)
		}
		inputs := map[string]input{spec.target: {text, spec.need}}
		maps.Copy(inputs, spec.inputs)
		for key, in := range inputs {
			field := schema.Types[inputType(name)].Fields.ForName(key)
			if field == nil {
				t.Errorf("%s has no input %s", name, key)
				continue
			}
			kind := field.Type.Name()
			if (kind == "ID") != (in.need != 0) || (kind == "Boolean") != (in.shape == flag) || (field.Type.Elem != nil) != (in.shape == list) {
				t.Errorf("the input %s of %s is a %s, and is judged as %+v", key, name, field.Type, in)
			}
		}
	}
}

func TestNarrowViewsLeadNoFurther(t *testing.T) {
	for name, v := range views() {
		linked, written := strings.HasSuffix(name, "/linked"), strings.HasSuffix(name, "/written") || strings.HasSuffix(name, "Payload")
		for fieldName, next := range v.fields {
			switch {
			case next == nil:
			case written && !strings.HasSuffix(next.name, "/written"),
				linked && !strings.HasSuffix(next.name, "/linked") && next.name != "PageInfo" && next.name != "RepositoryOwner",
				next.name == "Repository" && name != "Query":
				t.Errorf("%s.%s leads to %s", name, fieldName, next.name)
			}
		}
	}
}

func TestLookupIsValid(t *testing.T) {
	checkValid(t, Lookup([]Claim{{ID: "A", Need: Readable}, {ID: "B", Need: Label}}, widest()))
}
