package github

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/github/graph"
	"cage.dev/cage/dispatcher/internal/github/rule"
)

var introspection = regexp.MustCompile(`__type\s*\(`)

func (g *Gateway) serveGraphQL(x *exchange) error {
	release, err := g.hold(x)
	if err != nil {
		return err
	}
	defer release()
	plan, err := g.judgeGraphQL(x)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(x.r.Context(), callTimeout)
	defer cancel()
	if err := g.verify(ctx, plan); err != nil {
		return err
	}
	allowedBy := rule.Read
	if plan.Mutation != "" {
		allowedBy = rule.Write
	}
	if err := g.allow(x, allowedBy); err != nil {
		return err
	}
	response, err := g.post(ctx, plan.Request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := readAnswer(response, func(body []byte) ([]byte, error) {
		if plan.Mutation == "addComment" {
			g.memory.add(graph.NewComment(body))
		}
		return graph.Filter(body)
	})
	if err != nil {
		return err
	}
	if slices.Contains([]string{"createPullRequest", "closePullRequest", "reopenPullRequest"}, plan.Mutation) {
		_, _ = g.OwnPullRequest(ctx) // Only for the report, which the next push also refreshes.
	}
	g.relay(x, response, bytes.NewReader(answer))
	return nil
}

func (g *Gateway) judgeGraphQL(x *exchange) (graph.Plan, error) {
	body, err := io.ReadAll(io.LimitReader(x.r.Body, graph.MaxRequest+1))
	if err != nil {
		return graph.Plan{}, rule.RefuseMalformed("its body ends early")
	}
	// gh would keep a refusal with status 200 for a day, long after its cause is fixed.
	x.graphQL = x.r.Header.Get("X-Gh-Cache-Ttl") == "" && !introspection.Match(body)
	placeholder, err := sentPlaceholder(x.r)
	if err != nil {
		return graph.Plan{}, err
	}
	if err := g.checkToken(); err != nil {
		return graph.Plan{}, err
	}
	if !placeholder {
		return graph.Plan{}, &refusal.Error{
			Rule: rule.NoToken, What: "a GraphQL request without a token",
			Why: "GitHub has no anonymous GraphQL", Hint: "use gh, or send $GH_TOKEN as a bearer token",
		}
	}
	plan, err := graph.Judge(body, g.scope)
	if plan.Operation != "" {
		x.target = plan.Operation
	}
	return plan, err
}

// verify asks GitHub about the plan's node IDs. Nothing is remembered: an issue
// can move to another repository, and auto-merge can be turned on, at any time.
func (g *Gateway) verify(ctx context.Context, plan graph.Plan) error {
	if len(plan.Claims) == 0 {
		return nil
	}
	data, err := g.query(ctx, graph.Lookup(plan.Claims, g.scope))
	if err == nil {
		err = plan.Verify(data, g.scope, g.memory.has)
	}
	if _, refused := errors.AsType[*refusal.Error](err); refused || err == nil {
		return err
	}
	return &refusal.Error{
		Rule: rule.Unverified, What: "the " + plan.Operation,
		Why:  "cage could not ask GitHub what it would touch: " + err.Error(),
		Hint: "try again, and tell the user if it goes on",
	}
}

// graphQLHeader is the same for every call: no header of the agent's changes what GitHub runs.
func graphQLHeader() http.Header {
	return http.Header{
		"Content-Type":     {"application/json"},
		"Accept":           {"application/vnd.github.merge-info-preview+json, application/json"},
		"Graphql-Features": {"merge_queue"},
	}
}
