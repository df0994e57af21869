package graph

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
)

// The aliases that we add to a query, and take out of its answer. Repositories
// are compared by ID, which a rename does not change.
const (
	ownMark     = reserved + "own"     // At the root: the sandbox's repository.
	homeMark    = reserved + "home"    // On an issue or a pull request: its repository.
	idMark      = reserved + "id"      // On a linked repository.
	privateMark = reserved + "private" // On a linked repository.
	writtenMark = reserved + "written" // On the answer to a mutation: the new comment or pull request.
	oidMark     = reserved + "oid"     // On a commit.
	inMark      = reserved + "in"      // On a commit: its repository.
)

// fields selects fields that have no sub-fields.
func fields(names ...string) (set ast.SelectionSet) {
	for _, name := range names {
		set = append(set, &ast.Field{Name: name})
	}
	return set
}

func (w *walker) ownRepository() ast.Selection {
	return &ast.Field{Alias: ownMark, Name: "repository", Arguments: w.name(w.scope.Repo), SelectionSet: fields("id")}
}

func writtenMarks(mutation string) ast.SelectionSet {
	switch mutation {
	case "addComment":
		return ast.SelectionSet{&ast.Field{Alias: writtenMark, Name: "commentEdge", SelectionSet: ast.SelectionSet{&ast.Field{Name: "node", SelectionSet: fields("id")}}}}
	case "createPullRequest":
		return ast.SelectionSet{&ast.Field{Alias: writtenMark, Name: "pullRequest", SelectionSet: fields("number", "url")}}
	}
	return nil
}

// New is what a mutation has added: a comment, which is a Node, or a pull request.
type New struct {
	Node   struct{ ID string }
	Number int
	URL    string
}

// Written returns what a Plan's request added, given GitHub's answer.
func Written(answer []byte) (added New) {
	var whole struct {
		Data map[string]map[string]json.RawMessage
	}
	_ = json.Unmarshal(answer, &whole) // An answer of another shape names nothing.
	for _, payload := range whole.Data {
		_ = json.Unmarshal(payload[writtenMark], &added)
	}
	return added
}

// marks returns the selections that make an object of view v say whose it is.
func marks(v *view) ast.SelectionSet {
	switch {
	case v.name == "Repository/linked":
		return ast.SelectionSet{&ast.Field{Alias: idMark, Name: "id"}, &ast.Field{Alias: privateMark, Name: "isPrivate"}}
	case v.typeName() == "Issue" || v.typeName() == "PullRequest":
		return ast.SelectionSet{&ast.Field{Alias: homeMark, Name: "repository", SelectionSet: fields("id")}}
	}
	var all ast.SelectionSet
	for _, member := range v.members {
		if inner := marks(member); len(inner) > 0 {
			all = append(all, &ast.InlineFragment{TypeCondition: member.typeName(), SelectionSet: inner})
		}
	}
	return all
}

// Filter returns GitHub's answer to a Plan's request without our own fields, the issues and pull requests of
// repositories other than the sandbox's and the readable ones, and other private repositories. These leave a list,
// and become null elsewhere. checks stands in for the checks that GitHub has withheld.
func Filter(answer []byte, readable []string, checks func(repository, commit string) *Rollup) ([]byte, error) {
	var whole map[string]any
	if err := Decode(answer, &whole); err != nil {
		return nil, fmt.Errorf("read GitHub's answer: %w", err)
	}
	if data, ok := whole["data"].(map[string]any); ok {
		restoreChecks(whole, checks)
		prune(data, append(readable, idOf(data[ownMark])))
	}
	return json.Marshal(whole)
}

// prune filters value in place, and reports whether it may stay.
func prune(value any, readable []string) (kept any, stays bool) {
	known := func(id string) bool { return id != "" && slices.Contains(readable, id) }
	switch v := value.(type) {
	case []any:
		items := v[:0]
		for _, item := range v {
			if item, stays := prune(item, readable); stays {
				items = append(items, item)
			}
		}
		return items, true
	case map[string]any:
		if home, marked := v[homeMark]; marked && !known(idOf(home)) {
			return nil, false
		}
		if id, marked := v[idMark]; marked && !known(fmt.Sprint(id)) && v[privateMark] != false {
			return nil, false
		}
		for key, child := range v {
			if v[key], _ = prune(child, readable); strings.HasPrefix(key, reserved) {
				delete(v, key)
			}
		}
	}
	return value, true
}

func idOf(value any) string {
	object, _ := value.(map[string]any)
	id, _ := object["id"].(string)
	return id
}
