package forge

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/e2e/world/graphql"
)

// maxDetail bounds Write.Detail.
const maxDetail = 2000

func (c *call) graphQL() (any, error) {
	schema, err := c.schema()
	if err != nil {
		return nil, problem{http.StatusInternalServerError, err.Error()}
	}
	request, err := input[graphql.Request](c)
	if err != nil {
		return nil, err
	}
	if c.grant.Kind == Classic && !slices.Contains(c.grant.scopes(), "read:org") && strings.Contains(request.Query, "on Team") {
		return graphql.Response{Errors: []graphql.Error{{Type: "INSUFFICIENT_SCOPES", Message: "The 'name' field requires one of the following scopes: ['read:org']"}}}, nil
	}
	response := graphql.Execute(schema, request, graphql.Roots{
		Query: query{c.session}, Mutation: mutation{c.session}, Scope: c.session,
		Unmodelled: c.admitUnmodelled,
		Mutated: func(field string, input map[string]any) {
			detail, _ := json.Marshal(input) // It came from JSON or from a literal.
			c.obeyed(c.touched, field, plain.Clip(string(detail), maxDetail))
			c.touched = nil
		},
	})
	if c.fault != nil {
		return nil, problem{c.fault.Status, c.fault.Message}
	}
	return response, nil
}

// admitUnmodelled lets a mutation through if the session may write to every node that its input names.
func (s *session) admitUnmodelled(input map[string]any) error {
	var subject *repository
	for _, name := range slices.Sorted(maps.Keys(input)) {
		if id, _ := input[name].(string); s.nodes[id] != nil {
			n, err := change(s, id, func(node) error { return nil })
			if err != nil {
				return err
			}
			subject = cmp.Or(subject, n.home())
		}
	}
	s.touched = subject
	return s.mayWrite(subject)
}

// As gives a problem the type that GitHub's GraphQL errors have.
func (p problem) As(target any) bool {
	e, ok := target.(*graphql.Error)
	if ok && p.status == http.StatusNotFound {
		e.Type = "NOT_FOUND"
	} else if ok && p.status == http.StatusForbidden {
		e.Type = "FORBIDDEN"
	}
	return ok
}

// query is the root of queries.
type query struct{ s *session }

type loginArgument struct{ Login string }

func (q query) Viewer() *user                                { return q.s.viewer }
func (q query) User(a loginArgument) *user                   { return q.s.user(a.Login) }
func (q query) Organization(a loginArgument) organization    { return organization{q.s.user(a.Login)} }
func (q query) RepositoryOwner(a loginArgument) organization { return q.Organization(a) }
func (q query) Node(a struct{ ID string }) (node, error)     { return lookup[node](q.s, a.ID) }

func (q query) Nodes(a struct{ IDs []string }) []node {
	return each(a.IDs, func(id string) node {
		n, _ := lookup[node](q.s, id) // An unknown ID is null in its place.
		return n
	})
}

func (q query) Repository(a struct{ Owner, Name string }) (*repository, error) {
	return q.s.repository(a.Owner + "/" + a.Name)
}

func (q query) Resource(a struct{ URL string }) node {
	for _, r := range q.s.visible() {
		if r.URL == a.URL {
			return r
		}
		for _, d := range r.topics() {
			if d.core().URL == a.URL {
				return d
			}
		}
	}
	return nil
}

type searchResult struct {
	graphql.Connection
	IssueCount, RepositoryCount int
}

func (q query) Search(page graphql.Page, a struct{ Query, Type string }) searchResult {
	if a.Type == "REPOSITORY" {
		found := q.s.searchRepositories(a.Query)
		return searchResult{Connection: graphql.Paginate(found, page), RepositoryCount: len(found)}
	}
	found := q.s.searchIssues(a.Query)
	return searchResult{Connection: graphql.Paginate(found, page), IssueCount: len(found)}
}
