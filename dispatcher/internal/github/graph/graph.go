// Package graph judges GraphQL requests to GitHub. It asks nobody anything.
//
// A request is never passed on as it came. Judge builds a new one from the
// fields that the allow list names and the values that it has read, so GitHub's
// parser cannot find in it anything that ours missed.
package graph

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/formatter"
	"github.com/vektah/gqlparser/v2/parser"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/dispatcher/internal/gateway/wording"
)

// MaxRequest bounds a request's body, and its query once fragments are expanded.
// It holds GitHub's longest comment with every character escaped.
const MaxRequest = 1 << 20

// The other limits on a request. Each is several times what gh needs.
const (
	maxTokens     = 10_000
	maxDepth      = 30
	maxSelections = 5_000
	maxRoots      = 10
	maxClaims     = 100
)

// Scope is what a sandbox may touch.
type Scope struct {
	// Repo is "owner/name". So are Upstream, which is empty unless Repo is a fork, and ReadRepos, which has that too.
	Repo, Upstream string
	ReadRepos      []string
	Branch         string
	// ReadsPublic lets it read any public repository.
	ReadsPublic bool
	// Write is false in a read-only sandbox.
	Write       bool
	WriteIssues bool
	wording.Rules
}

// Request is the body of a GraphQL call.
type Request struct {
	Query         string         `json:"query"`
	OperationName string         `json:"operationName,omitempty"`
	Variables     map[string]any `json:"variables,omitempty"`
}

// Plan is a request that may be sent once its claims are shown to hold.
type Plan struct {
	// Operation is the kind and the root fields, such as "mutation addComment".
	Operation string
	// Mutation is the root field of a write, and empty for a read.
	Mutation string
	// Claims are what must be true of the nodes and the repositories that the request names.
	Claims []Claim
	// Request is what to send. Its answer must go through Filter.
	Request Request

	// fromFork is the input of a new pull request from a fork, which Verify completes.
	fromFork map[string]any
}

// Judge reads the body of a GraphQL call. Its error is a *refusal.Error, beside
// which the Plan holds only the Operation, if the request has got that far.
func Judge(body []byte, scope Scope) (Plan, error) {
	request, doc, err := parse(body)
	if err != nil {
		return Plan{}, err
	}
	w := &walker{scope: scope, doc: doc, in: doc.Operations[0], given: map[string]any{}, values: map[string]any{}}
	maps.Copy(w.given, request.Variables)
	selections, err := w.operation()
	plan := Plan{Operation: strings.TrimSpace(string(w.in.Operation) + " " + strings.Join(w.roots, ","))}
	if err != nil {
		return plan, err
	}
	if w.in.Operation == ast.Mutation {
		plan.Mutation = w.roots[0]
	}
	out := &ast.OperationDefinition{Operation: w.in.Operation, Name: w.in.Name, VariableDefinitions: w.variables, SelectionSet: selections}
	var text strings.Builder
	formatter.NewFormatter(&text, formatter.WithIndent("")).FormatQueryDocument(&ast.QueryDocument{Operations: ast.OperationList{out}})
	plan.Claims, plan.fromFork, plan.Request = w.claims, w.fromFork, Request{Query: text.String(), Variables: w.values}
	return plan, nil
}

// parse returns a request whose document has exactly one operation.
func parse(body []byte) (Request, *ast.QueryDocument, error) {
	if len(body) > MaxRequest {
		return Request{}, nil, rule.RefuseTooLarge(fmt.Sprintf("its body is larger than %d bytes", MaxRequest))
	}
	var request Request
	if err := Decode(body, &request); err != nil {
		return Request{}, nil, rule.RefuseMalformed("its body is not one JSON object with a query and variables")
	}
	doc, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: request.Query}, maxTokens)
	switch {
	case err != nil:
		return Request{}, nil, rule.RefuseMalformed("its query does not parse: " + plain.Clip(err.Error(), 200))
	case len(doc.Operations) != 1:
		return Request{}, nil, rule.RefuseMalformed(fmt.Sprintf("its query has %d operations, not one", len(doc.Operations)))
	case request.OperationName != "" && request.OperationName != doc.Operations[0].Name:
		return Request{}, nil, rule.RefuseMalformed("its operationName is not the name of its operation")
	}
	return request, doc, nil
}

// Decode reads exactly one JSON value, and keeps its numbers as they were written.
func Decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows the JSON value")
	}
	return nil
}
