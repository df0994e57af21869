// Package gateway is what the gateways to every git host's API have in common. A gateway holds
// the token, and uses it only for listed operations on the repositories that the sandbox may use.
package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	answers "cage.dev/cage/dispatcher/internal/answer"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/internal/hostapi"
)

// maxBuffered is how many requests may hold a whole answer in memory at once. Others wait.
const maxBuffered = 4

// Base applies one policy to one host. It is cheap to make, and safe for concurrent use.
type Base struct {
	Policy policy.Dispatcher
	// Client has the token only if the sandbox's repository is on its host.
	Client *hostapi.Client
	Memory Memory

	log      *audit.Log
	buffers  chan struct{}
	lastPull atomic.Pointer[report.PullRequest]
}

// New returns a Base that reaches host through transport.
func New(p policy.Dispatcher, host githost.Host, transport http.RoundTripper, log *audit.Log, memory Memory) *Base {
	client := &hostapi.Client{Host: host, Transport: transport}
	if host.Name == p.Repo.Host {
		client.Token, client.Username = p.Token, cmp.Or(p.Username, policy.DefaultUsername)
	}
	return &Base{Policy: p, Client: client, Memory: memory, log: log, buffers: make(chan struct{}, maxBuffered)}
}

// Granted returns the policy's spelling of a repository that gets the token, or "". Git hosts ignore letter case.
func (b *Base) Granted(name string) string {
	for _, r := range append([]repo.Repo{b.Policy.Repo}, b.Policy.ReadRepos...) {
		if r.Host == b.Client.Host.Name && strings.EqualFold(r.Path, name) {
			return r.Path
		}
	}
	return ""
}

// IsHome reports whether a name from Granted is that of the sandbox's repository, or of its upstream.
func (b *Base) IsHome(name string) bool {
	return name == b.Policy.Repo.Path || name == b.Policy.Home().Path
}

// Exchange is one request from the agent.
type Exchange struct {
	W http.ResponseWriter
	R *http.Request
	// Target is what the audit line says was asked for.
	Target string
	// GraphQL is set when a refusal should take the form of a GraphQL error.
	GraphQL bool
}

// Serve has serve judge a request and forward it, and answers for it if that ends in a refusal or a failure.
func (b *Base) Serve(w http.ResponseWriter, r *http.Request, serve func(*Exchange) error) {
	x := &Exchange{W: w, R: r, Target: r.Host + r.URL.EscapedPath()}
	err := serve(x)
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		b.refuse(x, refused)
	} else if err != nil {
		x.Fail(http.StatusBadGateway, err.Error())
	}
}

// Allow records a request that is about to go out. If it fails, the request must not.
func (b *Base) Allow(x *Exchange, name string) error {
	return b.log.Write(audit.Record{Action: x.R.Method, Target: x.Target, Verdict: audit.Allowed, Rule: name})
}

// problem is an error in the form that gh and tea print.
type problem struct {
	Type    string `json:"type,omitempty"`
	Message string `json:"message"`
}

// Fail answers with a failure that is no refusal.
func (x *Exchange) Fail(status int, cause string) {
	writeJSON(x.W, status, problem{Message: "cage: " + plain.Line(cause)})
}

func (b *Base) refuse(x *Exchange, refused *refusal.Error) {
	if answers.AskEgress(x.W, x.R, refused) {
		return
	}
	record := audit.Record{Action: x.R.Method, Target: x.Target, Rule: refused.Rule, Detail: refused.What, Grants: refused.Grants}
	if refused.Rule == rule.NoAnonymousReads && x.R.Method != http.MethodPost {
		answers.Remedy(&record, refused, x.R, b.Policy.Branch, x.R.URL.EscapedPath())
	}
	answers.Refused(b.log, record)
	x.W.Header().Set(refusal.RuleHeader, refused.Rule)
	if !x.GraphQL {
		writeJSON(x.W, http.StatusForbidden, problem{Message: refused.Error()})
		return
	}
	writeJSON(x.W, http.StatusOK, struct {
		Errors []problem `json:"errors"`
	}{[]problem{{Type: "FORBIDDEN", Message: refused.Error()}}})
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only when the agent has gone.
}

// Hold waits for room to buffer an answer.
func (b *Base) Hold(x *Exchange) (release func(), err error) {
	select {
	case b.buffers <- struct{}{}:
		return func() { <-b.buffers }, nil
	case <-x.R.Context().Done():
		return nil, fmt.Errorf("wait for other API requests: %w", x.R.Context().Err())
	}
}
