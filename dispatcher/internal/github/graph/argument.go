package graph

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

// arguments returns the arguments of a field's copy. Those that choose what the
// field reaches are judged, and bound to the judged value. The others only page,
// sort and filter what is allowed anyway.
func (w *walker) arguments(v *view, f *ast.Field) (ast.ArgumentList, error) {
	switch {
	case v.name == "Mutation":
		return w.mutation(f)
	case v.name == "Query" && f.Name == "repository":
		named := w.text(f, "owner") + "/" + w.text(f, "name")
		return w.name(named), w.claimRepository(named)
	case v.name == "Query" && f.Name == "node":
		return w.nodeArgument(f, "id")
	case v.name == "Query" && f.Name == "search":
		return w.search(f)
	case v.name == "Repository" && f.Name == "object":
		expression := w.text(f, "expression")
		revision, _, _ := strings.Cut(expression, ":")
		return ast.ArgumentList{w.bind("expression", "String", expression)}, CheckRevision(revision)
	case f.Name == "isRequired" && f.Arguments.ForName("pullRequestId") != nil:
		return w.nodeArgument(f, "pullRequestId")
	}
	return w.keep(f.Arguments)
}

var shortCommit = regexp.MustCompile(`(?i)(^|-g)[0-9a-f]{4,39}$`)

// CheckRevision refuses the start of a commit's ID. A repository shares its objects with its forks, private ones too, and a start can be guessed.
func CheckRevision(revision string) error {
	if shortCommit.MatchString(revision) || repo.CheckBranch("x/"+revision) != nil {
		return rule.RefuseMalformed("its ref is not one branch, tag or whole commit ID; write a name that looks like an ID as refs/heads/NAME")
	}
	return nil
}

// name returns the arguments that name a repository.
func (w *walker) name(repository string) ast.ArgumentList {
	owner, name, _ := strings.Cut(repository, "/")
	return ast.ArgumentList{w.bind("owner", "String", owner), w.bind("name", "String", name)}
}

func (w *walker) nodeArgument(f *ast.Field, name string) (ast.ArgumentList, error) {
	id := w.text(f, name)
	if err := w.claim(Claim{ID: id, Need: Readable}); err != nil {
		return nil, err
	}
	return ast.ArgumentList{w.bind(name, "ID", id)}, nil
}

func (w *walker) search(f *ast.Field) (ast.ArgumentList, error) {
	kind := w.text(f, "type")
	if kind != plainSearch && kind != advancedSearch {
		return nil, rule.RefuseUnlisted("a search of type " + rule.Quote(kind))
	}
	search, err := ReadSearch(w.text(f, "query"), w.scope.Repo)
	if search.Repo = cmp.Or(search.Repo, w.scope.Upstream, w.scope.Repo); err == nil {
		err = w.claimRepository(search.Repo)
	}
	if err != nil {
		return nil, err
	}
	query, grouped := search.Text()
	if grouped {
		kind = advancedSearch
	}
	paging, err := w.keep(slices.DeleteFunc(slices.Clone(f.Arguments), func(a *ast.Argument) bool {
		return !slices.Contains([]string{"first", "last", "after", "before"}, a.Name)
	}))
	return append(paging, w.bind("query", "String", query), w.bind("type", "SearchType", kind)), err
}

// bind makes an argument whose value is a new variable, so that no judged text
// is ever quoted into the query.
func (w *walker) bind(name, typeName string, value any) *ast.Argument {
	variable := fmt.Sprintf("%s%d", reserved, len(w.variables))
	w.variables = append(w.variables, &ast.VariableDefinition{Variable: variable, Type: ast.NonNullNamedType(typeName, nil)})
	w.values[variable] = value
	return &ast.Argument{Name: name, Value: &ast.Value{Kind: ast.Variable, Raw: variable}}
}

// keep passes arguments on as they are, with the variables that they use.
func (w *walker) keep(arguments ast.ArgumentList) (ast.ArgumentList, error) {
	for _, argument := range arguments {
		if err := w.keepVariables(argument.Value); err != nil {
			return nil, err
		}
	}
	return arguments, nil
}

func (w *walker) keepVariables(value *ast.Value) error {
	for _, child := range value.Children {
		if err := w.keepVariables(child.Value); err != nil {
			return err
		}
	}
	if value.Kind != ast.Variable {
		return nil
	}
	declared := w.in.VariableDefinitions.ForName(value.Raw)
	switch {
	case declared == nil:
		return rule.RefuseMalformed("its query does not declare the variable " + rule.Quote(value.Raw))
	case strings.HasPrefix(value.Raw, reserved):
		return rule.RefuseMalformed(fmt.Sprintf("variables that start with %q are reserved", reserved))
	case w.variables.ForName(value.Raw) != nil:
		return nil
	}
	w.variables = append(w.variables, &ast.VariableDefinition{Variable: value.Raw, Type: declared.Type, DefaultValue: declared.DefaultValue})
	if given, ok := w.given[value.Raw]; ok {
		w.values[value.Raw] = given
	}
	return nil
}

// text returns an argument's value, or "" if it is missing or not a string.
func (w *walker) text(f *ast.Field, name string) string {
	argument := f.Arguments.ForName(name)
	if argument == nil {
		return ""
	}
	s, _ := w.resolve(argument.Value).(string)
	return s
}

// number stands for any number in a query: no judged value may be one.
type number struct{}

// resolve returns a value as JSON would hold it, with variables and their defaults filled in.
func (w *walker) resolve(value *ast.Value) any {
	switch value.Kind {
	case ast.Variable:
		if given, ok := w.given[value.Raw]; ok {
			return given
		}
		if declared := w.in.VariableDefinitions.ForName(value.Raw); declared != nil && declared.DefaultValue != nil {
			// The parser allows no variable in a default. It is resolved once, however often it is used.
			w.given[value.Raw] = w.resolve(declared.DefaultValue)
			return w.given[value.Raw]
		}
		return nil
	case ast.ListValue:
		list := make([]any, len(value.Children))
		for i, child := range value.Children {
			list[i] = w.resolve(child.Value)
		}
		return list
	case ast.ObjectValue:
		object := map[string]any{}
		for _, child := range value.Children {
			object[child.Name] = w.resolve(child.Value)
		}
		return object
	case ast.StringValue, ast.BlockValue, ast.EnumValue:
		return value.Raw
	case ast.BooleanValue:
		return value.Raw == "true"
	case ast.NullValue:
		return nil
	default:
		return number{}
	}
}
