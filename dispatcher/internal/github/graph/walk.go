package graph

import (
	"fmt"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

// reserved starts the aliases and variables that we add, and none of the agent's.
const reserved = "cage_"

// walker copies the allowed parts of one operation into a new one.
type walker struct {
	scope Scope
	doc   *ast.QueryDocument
	in    *ast.OperationDefinition
	given map[string]any

	// variables and values are those of the new operation.
	variables ast.VariableDefinitionList
	values    map[string]any
	claims    []Claim
	roots     []string
	fromFork  map[string]any
	// marked says that the answer will need the repository's own ID.
	marked bool
	// selections and size count the new operation as fragments expand into it.
	selections, size int
}

func (w *walker) operation() (ast.SelectionSet, error) {
	if err := refuseDirectives(w.in.Directives); err != nil {
		return nil, err
	}
	switch w.in.Operation {
	case ast.Mutation:
		return w.selectionSet(views()["Mutation"], w.in.SelectionSet, 0)
	case ast.Query:
		out, err := w.selectionSet(views()["Query"], w.in.SelectionSet, 0)
		if w.marked {
			out = append(out, w.ownRepository())
		}
		return out, err
	default:
		return nil, rule.RefuseUnlisted("a GraphQL subscription")
	}
}

// selectionSet expands named fragments in place, since one fragment may be
// allowed in one view and not in another. The depth limit ends a cycle of them.
func (w *walker) selectionSet(v *view, in ast.SelectionSet, depth int) (ast.SelectionSet, error) {
	if depth > maxDepth {
		return nil, rule.RefuseTooLarge(fmt.Sprintf("its query nests deeper than %d levels", maxDepth))
	}
	out := make(ast.SelectionSet, 0, len(in))
	for _, selection := range in {
		if w.selections++; w.selections > maxSelections {
			return nil, rule.RefuseTooLarge(fmt.Sprintf("its query makes more than %d selections", maxSelections))
		}
		var copied ast.Selection
		var err error
		switch s := selection.(type) {
		case *ast.Field:
			copied, err = w.field(v, s, depth)
		case *ast.InlineFragment:
			copied, err = w.fragment(v, s, depth)
		case *ast.FragmentSpread:
			named := w.doc.Fragments.ForName(s.Name)
			if named == nil {
				return nil, rule.RefuseMalformed("its query does not define the fragment " + rule.Quote(s.Name))
			}
			copied, err = w.fragment(v, &ast.InlineFragment{TypeCondition: named.TypeCondition, Directives: s.Directives, SelectionSet: named.SelectionSet}, depth)
		}
		if err != nil {
			return nil, err
		}
		out = append(out, copied)
	}
	return out, nil
}

func (w *walker) fragment(v *view, in *ast.InlineFragment, depth int) (ast.Selection, error) {
	if err := refuseDirectives(in.Directives); err != nil {
		return nil, err
	}
	narrowed := v.narrow(in.TypeCondition)
	if narrowed == nil {
		return nil, rule.RefuseUnlisted(fmt.Sprintf("reading %s as %s", v.typeName(), rule.Quote(in.TypeCondition)))
	}
	selections, err := w.selectionSet(narrowed, in.SelectionSet, depth+1)
	return &ast.InlineFragment{TypeCondition: narrowed.typeName(), SelectionSet: selections}, err
}

func (w *walker) field(v *view, in *ast.Field, depth int) (ast.Selection, error) {
	if v.name == "Query" || v.name == "Mutation" {
		if w.roots = append(w.roots, in.Name); len(w.roots) > maxRoots {
			return nil, rule.RefuseTooLarge(fmt.Sprintf("its query has more than %d root fields", maxRoots))
		}
	}
	next, listed := v.fields[in.Name]
	switch {
	case !listed && v.name == "Mutation":
		return nil, refuseMutation(in.Name)
	case !listed && v.name == "Ref" && in.Name == "compare": // gh asks this before it updates a branch.
		return nil, rule.RefuseMerge("comparing a branch in order to update it")
	case !listed && in.Name != "__typename":
		return nil, rule.RefuseUnlisted("the field " + rule.Quote(v.typeName()+"."+in.Name))
	case strings.HasPrefix(in.Alias, reserved):
		return nil, rule.RefuseMalformed(fmt.Sprintf("aliases that start with %q are reserved", reserved))
	case (next == nil) != (len(in.SelectionSet) == 0):
		return nil, rule.RefuseMalformed(fmt.Sprintf("the sub-fields of %s.%s do not suit its type", v.typeName(), in.Name))
	}
	if err := refuseDirectives(in.Directives); err != nil {
		return nil, err
	}
	if err := w.measure(in); err != nil {
		return nil, err
	}
	arguments, err := w.arguments(v, in)
	out := &ast.Field{Alias: in.Alias, Name: in.Name, Arguments: arguments}
	if err != nil || next == nil {
		return out, err
	}
	if out.SelectionSet, err = w.selectionSet(next, in.SelectionSet, depth+1); err != nil {
		return nil, err
	}
	if w.in.Operation == ast.Query {
		added := marks(next)
		w.marked = w.marked || len(added) > 0
		if next.name == "Commit" {
			added = commitMarks()
		}
		out.SelectionSet = append(out.SelectionSet, added...)
	}
	if v.name == "Mutation" {
		out.SelectionSet = append(out.SelectionSet, writtenMarks(in.Name)...)
	}
	return out, nil
}

// measure stops a long literal in a fragment from being multiplied by its spreads.
func (w *walker) measure(f *ast.Field) error {
	w.size += len(f.Alias)
	for _, argument := range f.Arguments {
		w.size += len(argument.Name) + len(argument.Value.String())
	}
	if w.size > MaxRequest {
		return rule.RefuseTooLarge(fmt.Sprintf("its query expands to more than %d bytes", MaxRequest))
	}
	return nil
}

func refuseDirectives(directives ast.DirectiveList) error {
	if len(directives) > 0 {
		return rule.RefuseUnlisted("the directive " + rule.Quote("@"+directives[0].Name))
	}
	return nil
}
