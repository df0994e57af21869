package graph

import (
	"encoding/json"
	"fmt"

	"github.com/vektah/gqlparser/v2/ast"
)

// The aliases that we add to a query, and take out of its answer. Repositories
// are compared by ID, which a rename does not change.
const (
	ownMark     = reserved + "own"     // At the root: the sandbox's repository.
	homeMark    = reserved + "home"    // On an issue or a pull request: its repository.
	idMark      = reserved + "id"      // On a linked repository.
	privateMark = reserved + "private" // On a linked repository.
	commentMark = reserved + "comment" // On the answer to addComment: the new comment.
)

func idOnly() ast.SelectionSet { return ast.SelectionSet{&ast.Field{Name: "id"}} }

func (w *walker) ownRepository() ast.Selection {
	return &ast.Field{Alias: ownMark, Name: "repository", Arguments: w.ownName(), SelectionSet: idOnly()}
}

func newComment() ast.Selection {
	return &ast.Field{Alias: commentMark, Name: "commentEdge", SelectionSet: ast.SelectionSet{&ast.Field{Name: "node", SelectionSet: idOnly()}}}
}

// NewComment returns the ID of the comment that a Plan's request added, given GitHub's answer, or "".
func NewComment(answer []byte) string {
	var whole struct {
		Data map[string]map[string]json.RawMessage
	}
	var edge struct{ Node identity }
	_ = json.Unmarshal(answer, &whole) // An answer of another shape names no comment.
	for _, payload := range whole.Data {
		_ = json.Unmarshal(payload[commentMark], &edge)
	}
	return edge.Node.ID
}

// marks returns the selections that make an object of view v say whose it is.
func marks(v *view) ast.SelectionSet {
	switch {
	case v.name == "Repository/linked":
		return ast.SelectionSet{&ast.Field{Alias: idMark, Name: "id"}, &ast.Field{Alias: privateMark, Name: "isPrivate"}}
	case v.typeName() == "Issue" || v.typeName() == "PullRequest":
		return ast.SelectionSet{&ast.Field{Alias: homeMark, Name: "repository", SelectionSet: idOnly()}}
	}
	var all ast.SelectionSet
	for _, member := range v.members {
		if inner := marks(member); len(inner) > 0 {
			all = append(all, &ast.InlineFragment{TypeCondition: member.typeName(), SelectionSet: inner})
		}
	}
	return all
}

// Filter returns GitHub's answer to a Plan's request without our own fields,
// other repositories' issues and pull requests, and other private repositories.
// These leave a list, and become null elsewhere.
func Filter(answer []byte) ([]byte, error) {
	var whole map[string]any
	if err := Decode(answer, &whole); err != nil {
		return nil, fmt.Errorf("read GitHub's answer: %w", err)
	}
	if data, ok := whole["data"].(map[string]any); ok {
		own := idOf(data[ownMark])
		delete(data, ownMark)
		prune(data, own)
	}
	return json.Marshal(whole)
}

// prune filters value in place, and reports whether it may stay.
func prune(value any, own string) (kept any, stays bool) {
	switch v := value.(type) {
	case []any:
		items := v[:0]
		for _, item := range v {
			if item, stays := prune(item, own); stays {
				items = append(items, item)
			}
		}
		return items, true
	case map[string]any:
		if home, marked := v[homeMark]; marked && (own == "" || idOf(home) != own) {
			return nil, false
		}
		if id, marked := v[idMark]; marked && id != own && v[privateMark] != false {
			return nil, false
		}
		delete(v, homeMark)
		delete(v, idMark)
		delete(v, privateMark)
		delete(v, commentMark)
		for key, child := range v {
			v[key], _ = prune(child, own)
		}
	}
	return value, true
}

func idOf(value any) string {
	object, _ := value.(map[string]any)
	id, _ := object["id"].(string)
	return id
}
