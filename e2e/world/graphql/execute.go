// Package graphql runs GraphQL requests over plain Go values.
//
// A field is answered by the method or struct field of the same name, in any
// case. A method may take the request's scope and a struct for the field's
// arguments, and may return an error after its value. Behind an interface or
// union, a value's Go type name is its GraphQL type name, in any case. A slice
// answers a connection. A field that the value lacks is null where the schema
// allows that, and otherwise empty.
package graphql

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/validator"
	"github.com/vektah/gqlparser/v2/validator/rules"
)

// Request is the body of a GraphQL POST.
type Request struct {
	Query         string         `json:"query"`
	OperationName string         `json:"operationName"`
	Variables     map[string]any `json:"variables"`
}

// Response is its answer.
type Response struct {
	Data   map[string]any `json:"data,omitempty"`
	Errors []Error        `json:"errors,omitempty"`
}

// Error is an error in GitHub's form.
type Error struct {
	Type    string `json:"type,omitempty"`
	Path    []any  `json:"path,omitempty"`
	Message string `json:"message"`
}

func (e Error) Error() string { return e.Message }

// Roots are the values that a request runs over.
type Roots struct {
	Query, Mutation any
	// Scope is passed to every method that has a parameter of its type.
	Scope any
	// Unmodelled runs in place of a mutation that has no method.
	Unmodelled func(input map[string]any) error
	// Mutated is told of each mutation that ran without an error, modelled or not.
	Mutated func(field string, input map[string]any)
}

type execution struct {
	Roots
	schema    *ast.Schema
	variables map[string]any
	errors    []Error
}

// Execute validates a request against schema and runs it.
func Execute(schema *ast.Schema, request Request, roots Roots) Response {
	checks := rules.NewDefaultRules()
	checks.RemoveRule(rules.OverlappingFieldsCanBeMergedRule.Name) // gh's own queries break it.
	document, problems := gqlparser.LoadQueryWithRules(schema, request.Query, checks)
	if len(problems) > 0 {
		return failure(problems[0].Message)
	}
	operation := document.Operations.ForName(request.OperationName)
	if operation == nil {
		return failure("An operation name is required, and must name one of the document's operations")
	}
	variables, err := validator.VariableValues(schema, operation, request.Variables)
	if err != nil {
		return failure(err.Error())
	}
	x := &execution{Roots: roots, schema: schema, variables: variables}
	root, definition := roots.Query, schema.Query
	if operation.Operation == ast.Mutation {
		root, definition = roots.Mutation, schema.Mutation
	}
	data := x.object(reflect.ValueOf(root), definition, operation.SelectionSet, nil)
	return Response{Data: data, Errors: x.errors}
}

func failure(message string) Response { return Response{Errors: []Error{{Message: message}}} }

func (x *execution) object(value reflect.Value, definition *ast.Definition, set ast.SelectionSet, path []any) map[string]any {
	result := map[string]any{}
	for _, field := range x.collect(definition, set, nil) {
		at := append(slices.Clone(path), field.Alias)
		if field.Name == "__typename" {
			result[field.Alias] = definition.Name
			continue
		}
		member, err := x.field(value, definition, field)
		if err != nil {
			x.fail(err, at)
			result[field.Alias] = nil
			continue
		}
		result[field.Alias] = x.complete(member, field.Definition.Type, field.SelectionSet, at)
	}
	return result
}

func (x *execution) fail(err error, path []any) {
	problem := Error{Type: "UNPROCESSABLE", Message: err.Error()}
	errors.As(err, &problem)
	problem.Path = path
	x.errors = append(x.errors, problem)
}

func (x *execution) field(value reflect.Value, definition *ast.Definition, field *ast.Field) (reflect.Value, error) {
	arguments := field.ArgumentMap(x.variables)
	for _, a := range field.Definition.Arguments {
		if given := arguments[a.Name]; given != nil && a.Type.Elem != nil && reflect.TypeOf(given).Kind() != reflect.Slice {
			arguments[a.Name] = []any{given} // One value stands for a list of it.
		}
	}
	if definition == x.schema.Query && strings.HasPrefix(field.Name, "__") {
		return resolve(reflect.ValueOf(introspection{x.schema}), field.Name[2:], arguments, x.Scope)
	}
	member, err := resolve(value, field.Name, arguments, x.Scope)
	if err != nil {
		return member, err
	}
	if definition == x.schema.Mutation {
		input, _ := arguments["input"].(map[string]any)
		if !member.IsValid() {
			if err := x.Unmodelled(input); err != nil {
				return member, err
			}
			member = reflect.ValueOf(struct{}{})
		}
		x.Mutated(field.Name, input)
	}
	if strings.HasSuffix(field.Definition.Type.NamedType, "Connection") {
		return x.connection(member, field, arguments)
	}
	return member, nil
}

// collect flattens fragments, and merges the fields that share a response key.
func (x *execution) collect(definition *ast.Definition, set ast.SelectionSet, fields []*ast.Field) []*ast.Field {
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.Field:
			if !x.included(s.Directives) {
				continue
			}
			if i := slices.IndexFunc(fields, func(f *ast.Field) bool { return f.Alias == s.Alias }); i >= 0 {
				fields[i].SelectionSet = slices.Concat(fields[i].SelectionSet, s.SelectionSet)
			} else {
				fields = append(fields, new(*s))
			}
		case *ast.InlineFragment:
			if x.included(s.Directives) && x.applies(s.TypeCondition, definition) {
				fields = x.collect(definition, s.SelectionSet, fields)
			}
		case *ast.FragmentSpread:
			if x.included(s.Directives) && x.applies(s.Definition.TypeCondition, definition) {
				fields = x.collect(definition, s.Definition.SelectionSet, fields)
			}
		}
	}
	return fields
}

func (x *execution) included(directives ast.DirectiveList) bool {
	skip, include := directives.ForName("skip"), directives.ForName("include")
	return (skip == nil || skip.ArgumentMap(x.variables)["if"] != true) &&
		(include == nil || include.ArgumentMap(x.variables)["if"] == true)
}

func (x *execution) applies(condition string, definition *ast.Definition) bool {
	return condition == "" || condition == definition.Name || slices.Contains(x.schema.PossibleTypes[condition], definition)
}

// complete turns a Go value into the JSON value of a field of type t.
func (x *execution) complete(value reflect.Value, t *ast.Type, set ast.SelectionSet, path []any) any {
	if value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if value.Kind() == reflect.Pointer && value.IsNil() {
		value = reflect.Value{}
	}
	if !value.IsValid() && !t.NonNull {
		return nil
	}
	if value.IsValid() && value.Type().Implements(reflect.TypeFor[error]()) { // An item of a list.
		x.fail(value.Interface().(error), path)
		return nil
	}
	if t.Elem != nil {
		list := []any{}
		for i := 0; value.IsValid() && i < value.Len(); i++ {
			list = append(list, x.complete(value.Index(i), t.Elem, set, append(slices.Clone(path), i)))
		}
		return list
	}
	definition := x.schema.Types[t.NamedType]
	switch {
	case !definition.IsLeafType():
		return x.object(value, x.concrete(value, definition), set, path)
	case !value.IsValid():
		return emptyLeaf(definition)
	case definition.Kind == ast.Enum && value.IsZero() && !t.NonNull:
		return nil
	}
	return value.Interface()
}

func (x *execution) concrete(value reflect.Value, definition *ast.Definition) *ast.Definition {
	if !definition.IsAbstractType() {
		return definition
	}
	possible := x.schema.PossibleTypes[definition.Name]
	if !value.IsValid() {
		return possible[0]
	}
	name := reflect.Indirect(value).Type().Name()
	i := slices.IndexFunc(possible, func(d *ast.Definition) bool { return strings.EqualFold(d.Name, name) })
	if i < 0 {
		panic(fmt.Sprintf("Go type %s is no kind of %s", name, definition.Name))
	}
	return possible[i]
}

func emptyLeaf(definition *ast.Definition) any {
	switch definition.Name {
	case "Int", "Float":
		return 0
	case "Boolean":
		return false
	case "DateTime", "GitTimestamp", "PreciseDateTime":
		return "2020-01-01T00:00:00Z"
	}
	if definition.Kind == ast.Enum {
		return definition.EnumValues[0].Name
	}
	return ""
}
