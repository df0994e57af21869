// Package github stands between the agent and GitHub's API. It holds the token,
// and uses it only for listed operations on the sandbox's own repository.
package github

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	answers "cage.dev/cage/dispatcher/internal/answer"
	"cage.dev/cage/dispatcher/internal/github/graph"
	"cage.dev/cage/dispatcher/internal/github/rule"
)

const (
	apiHost    = "api." + repo.GitHub
	uploadHost = "uploads." + repo.GitHub
)

// maxBuffered is how many requests may hold a whole answer in memory at once. Others wait.
const maxBuffered = 4

// Gateway applies one policy. It is cheap to make, and safe for concurrent use.
type Gateway struct {
	policy    policy.Dispatcher
	scope     graph.Scope
	transport http.RoundTripper
	log       *audit.Log
	memory    Memory

	buffers  chan struct{}
	lastPull atomic.Pointer[report.PullRequest]
}

// New returns a Gateway that reaches GitHub through transport.
func New(p policy.Dispatcher, transport http.RoundTripper, log *audit.Log, memory Memory) *Gateway {
	return &Gateway{
		policy:    p,
		scope:     graph.Scope{Repo: p.Repo.Path, Branch: p.Branch, Write: p.Push, WriteIssues: p.WriteIssues, BotCommands: p.BotCommands},
		transport: transport,
		log:       log,
		memory:    memory,
		buffers:   make(chan struct{}, maxBuffered),
	}
}

// Serves reports whether requests for a canonical host belong to a Gateway.
func Serves(host string) bool { return host == apiHost || host == uploadHost }

// exchange is one request from the agent.
type exchange struct {
	w http.ResponseWriter
	r *http.Request
	// target is what the audit line says was asked for.
	target string
	// graphQL is set when a refusal should take the form of a GraphQL error.
	graphQL bool
}

// ServeHTTP judges a request, writes one audit line, and answers or forwards it.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{w: w, r: r, target: r.Host + r.URL.EscapedPath()}
	serve := g.serveREST
	if r.Host == apiHost && r.Method == http.MethodPost && r.URL.EscapedPath() == "/graphql" {
		serve = g.serveGraphQL
	}
	err := serve(x)
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		g.refuse(x, refused)
	} else if err != nil {
		writeJSON(w, http.StatusBadGateway, problem{Message: "cage: " + plain.Line(err.Error())})
	}
}

// allow records a request that is about to go out. If it fails, the request must not.
func (g *Gateway) allow(x *exchange, name string) error {
	return g.log.Write(audit.Record{Action: x.r.Method, Target: x.target, Verdict: audit.Allowed, Rule: name})
}

// problem is an error in the form that GitHub's clients print.
type problem struct {
	Type    string `json:"type,omitempty"`
	Message string `json:"message"`
}

func (g *Gateway) refuse(x *exchange, refused *refusal.Error) {
	if answers.AskEgress(x.w, x.r, refused) {
		return
	}
	record := audit.Record{Action: x.r.Method, Target: x.target, Rule: refused.Rule, Detail: refused.What}
	if refused.Rule == rule.NoAnonymousReads {
		answers.Remedy(&record, refused, x.r, g.scope.Branch, x.r.URL.EscapedPath())
	}
	answers.Refused(g.log, record)
	x.w.Header().Set(refusal.RuleHeader, refused.Rule)
	if !x.graphQL {
		writeJSON(x.w, http.StatusForbidden, problem{Message: refused.Error()})
		return
	}
	writeJSON(x.w, http.StatusOK, struct {
		Errors []problem `json:"errors"`
	}{[]problem{{Type: "FORBIDDEN", Message: refused.Error()}}})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only when the agent has gone.
}

// hold waits for room to buffer an answer.
func (g *Gateway) hold(x *exchange) (release func(), err error) {
	select {
	case g.buffers <- struct{}{}:
		return func() { <-g.buffers }, nil
	case <-x.r.Context().Done():
		return nil, fmt.Errorf("wait for other API requests: %w", x.r.Context().Err())
	}
}

// sentPlaceholder reports whether the request asks for the sandbox's token.
// Any other credential is refused: it would act as somebody else.
func sentPlaceholder(r *http.Request) (bool, error) {
	values, query := r.Header.Values("Authorization"), r.URL.Query()
	inQuery := query.Has("access_token") || query.Has("client_secret")
	if len(values) == 0 && !inQuery {
		return false, nil
	}
	if len(values) == 1 && !inQuery {
		scheme, token, _ := strings.Cut(values[0], " ")
		if _, password, ok := r.BasicAuth(); ok {
			scheme, token = "token", password
		}
		if token == policy.ForgePlaceholder && (strings.EqualFold(scheme, "token") || strings.EqualFold(scheme, "bearer")) {
			return true, nil
		}
	}
	return false, &refusal.Error{
		Rule: rule.ForeignToken, What: "a request with a credential of its own",
		Why:  "a sandbox uses GitHub only as the account that it was given",
		Hint: "send the value that GH_TOKEN had when the sandbox started",
	}
}

// checkToken refuses when the sandbox has no token for GitHub's API.
func (g *Gateway) checkToken() error {
	const what = "a request to GitHub's API"
	switch {
	case !g.policy.Repo.OnGitHub():
		return &refusal.Error{
			Rule: rule.OtherForge, What: what,
			Why:  fmt.Sprintf("this sandbox's repository is on %s, where cage offers git and no API", g.policy.Repo.Host),
			Hint: "push your branch, and ask the user to open the pull request",
		}
	case g.policy.Token == "":
		return &refusal.Error{
			Rule: rule.NoToken, What: what,
			Why:  "this sandbox has no GitHub token",
			Hint: `ask the user to run "cage auth set github"`,
		}
	}
	return nil
}
