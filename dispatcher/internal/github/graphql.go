package github

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/gateway"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/dispatcher/internal/gateway/wording"
	"cage.dev/cage/dispatcher/internal/github/graph"
	"cage.dev/cage/internal/hostapi"
)

var introspection = regexp.MustCompile(`__type\s*\(`)

func (g Gateway) scope(x *gateway.Exchange) graph.Scope {
	p := g.Policy
	scope := graph.Scope{
		Repo: p.Repo.Path, Upstream: p.Upstream.Path, Branch: p.Branch, ReadsPublic: g.readsPublic(x),
		Write: p.Push, WriteIssues: p.WriteIssues, Rules: wording.Of(p),
	}
	for _, r := range p.ReadRepos {
		scope.ReadRepos = append(scope.ReadRepos, r.Path)
	}
	return scope
}

func (g Gateway) serveGraphQL(x *gateway.Exchange) error {
	release, err := g.Hold(x)
	if err != nil {
		return err
	}
	defer release()
	plan, err := g.judgeGraphQL(x)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(x.R.Context(), hostapi.CallTimeout)
	defer cancel()
	readable, err := g.verify(ctx, plan, g.scope(x))
	if err != nil {
		return err
	}
	allowedBy := rule.Read
	if plan.Mutation != "" {
		allowedBy = rule.Write
	}
	if err := g.Allow(x, allowedBy); err != nil {
		return err
	}
	response, err := g.post(ctx, plan.Request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := g.ReadAnswer(response, func(body []byte) ([]byte, error) {
		written := graph.Written(body)
		g.Memory.Add(written.Node.ID)
		g.Opened(written.Number, written.URL)
		return graph.Filter(body, readable, func(name, commit string) *graph.Rollup { return g.rollup(ctx, name, commit) })
	})
	if err != nil {
		return err
	}
	if slices.Contains([]string{"createPullRequest", "closePullRequest", "reopenPullRequest"}, plan.Mutation) {
		_, _ = g.AskAboutBranch(ctx) // Only for the report, which the next push also refreshes.
	}
	gateway.Relay(x, response, bytes.NewReader(answer))
	return nil
}

func (g Gateway) judgeGraphQL(x *gateway.Exchange) (graph.Plan, error) {
	body, err := io.ReadAll(io.LimitReader(x.R.Body, graph.MaxRequest+1))
	if err != nil {
		return graph.Plan{}, rule.RefuseMalformed("its body ends early")
	}
	// gh would keep a refusal with status 200 for a day, long after its cause is fixed.
	x.GraphQL = x.R.Header.Get("X-Gh-Cache-Ttl") == "" && !introspection.Match(body)
	placeholder, err := gateway.SentPlaceholder(x.R)
	if err != nil {
		return graph.Plan{}, err
	}
	if err := g.CheckToken(); err != nil {
		return graph.Plan{}, err
	}
	if !placeholder {
		return graph.Plan{}, &refusal.Error{
			Rule: rule.NoToken, What: "a GraphQL request without a token",
			Why: "GitHub has no anonymous GraphQL", Hint: "use gh, or send $GH_TOKEN as a bearer token",
		}
	}
	plan, err := graph.Judge(body, g.scope(x))
	if plan.Operation != "" {
		x.Target = plan.Operation
	}
	return plan, err
}

// verify asks GitHub about the plan's claims, and returns the IDs of the repositories that may be read. Nothing is
// remembered: an issue can move to another repository, and auto-merge can be turned on, at any time.
func (g Gateway) verify(ctx context.Context, plan graph.Plan, scope graph.Scope) (readable []string, err error) {
	if len(plan.Claims) == 0 {
		return nil, nil
	}
	data, err := g.query(ctx, graph.Lookup(plan.Claims, scope))
	if err == nil {
		readable, err = plan.Verify(data, scope, g.Memory.Has)
	}
	if _, refused := errors.AsType[*refusal.Error](err); refused || err == nil {
		return readable, err
	}
	return nil, rule.RefuseUnverified("the "+plan.Operation, err)
}

func (g Gateway) post(ctx context.Context, request graph.Request) (*http.Response, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, fmt.Errorf("encode GraphQL request: %w", err)
	}
	return g.Client.GraphQL(ctx, body)
}

// query runs a query of our own and returns its data. A missing object is null
// there. Any other error fails the whole, since its null would read as "no".
func (g Gateway) query(ctx context.Context, request graph.Request) (json.RawMessage, error) {
	response, err := g.post(ctx, request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := g.Client.Body(response)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data   json.RawMessage
		Errors []struct {
			Type string
			Path []json.RawMessage
		}
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return nil, fmt.Errorf("read GitHub's answer: %w", err)
	}
	for _, e := range answer.Errors {
		if strings.HasPrefix(e.Type, "RATE_LIMIT") {
			return nil, g.Client.Failure(response, nil)
		}
		if e.Type != "NOT_FOUND" || len(e.Path) > 1 {
			// The message is left out: it may name the owner of a node that the agent only guessed.
			return nil, fmt.Errorf("GitHub answered with an error of type %q", e.Type)
		}
	}
	return answer.Data, nil
}

// rollup reads by REST the checks that GraphQL has withheld from the token, or returns nil.
func (g Gateway) rollup(ctx context.Context, name, commit string) *graph.Rollup {
	if name = g.granted(ctx, name); name == "" {
		return nil
	}
	checks, err := g.Client.Checks(ctx, name, commit)
	if err != nil {
		return nil
	}
	rollup := &graph.Rollup{State: map[report.Checks]string{report.ChecksFailing: "FAILURE", report.ChecksPassing: "SUCCESS"}[hostapi.Sum(checks)]}
	rollup.State = cmp.Or(rollup.State, "PENDING")
	for _, c := range checks {
		if c.IsStatus {
			rollup.Add(graph.Check{Context: c.Name, State: strings.ToUpper(c.Conclusion), Description: c.Description, TargetURL: c.URL, CreatedAt: c.StartedAt})
			continue
		}
		run := graph.Check{
			Name: c.Name, Status: strings.ToUpper(c.Status), Conclusion: strings.ToUpper(c.Conclusion),
			DetailsURL: c.URL, StartedAt: c.StartedAt, CompletedAt: c.CompletedAt,
		}
		run.CheckSuite.WorkflowRun.Event, run.CheckSuite.WorkflowRun.Workflow.Name = c.Run.Event, c.Run.Name
		rollup.Add(run)
	}
	return rollup
}
