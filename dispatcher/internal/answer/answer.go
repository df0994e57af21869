// Package answer records the git gateway's decisions, and words its refusals for HTTP clients.
package answer

import (
	"cmp"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/rules"
)

// LFSType is the media type of LFS's API.
const LFSType = "application/vnd.git-lfs+json"

// maxPath bounds the path in a suggested rule.
const maxPath = 512

// Call is one request of the agent's, and the means to decide it on the record.
type Call struct {
	W      http.ResponseWriter
	R      *http.Request
	Action string
	Log    *audit.Log
}

// Target is the request's host and path, which the egress has scanned.
func (c Call) Target() string { return c.R.Host + c.R.URL.EscapedPath() }

// Allow records that rule lets the request go on. If that fails it refuses the request and returns false.
func (c Call) Allow(rule string) bool {
	if refused := Allowed(c.Log, audit.Record{Action: c.Action, Target: c.Target(), Rule: rule}); refused != nil {
		c.Refuse(http.StatusForbidden, refused)
		return false
	}
	return true
}

func (c Call) Refuse(status int, e *refusal.Error) {
	e.Asked = Refused(c.Log, c.record(e))
	c.Send(status, e)
}

// AskEgress hands an anonymous read back to the egress if that has yet to charge it, and reports whether it did.
// Nothing is decided, so nothing is recorded: the egress refuses the read or sends it again.
func AskEgress(w http.ResponseWriter, r *http.Request, refused *refusal.Error) bool {
	if refused.Rule != policy.NoAnonymousReads || r.Header.Get(policy.AnonymousReadsHeader) != policy.AnonymousReadsAsk {
		return false
	}
	_, _ = io.Copy(io.Discard, r.Body) // The server would cut off a long one, and the answer with it.
	w.Header().Set(refusal.RuleHeader, refused.Rule)
	w.WriteHeader(http.StatusForbidden)
	return true
}

// RefuseRead is Refuse for a read under path that an allow rule would let through.
func (c Call) RefuseRead(e *refusal.Error, branch, path string) {
	record := c.record(e)
	Remedy(&record, e, c.R, branch, path)
	e.Asked = Refused(c.Log, record)
	c.Send(http.StatusForbidden, e)
}

func (c Call) record(e *refusal.Error) audit.Record {
	return audit.Record{Action: c.Action, Target: c.Target(), Rule: e.Rule, Detail: e.Why, Grants: e.Grants, Findings: e.Findings}
}

// Remedy adds to a record, and to its refusal's hint, the narrowest rule that allows r, a read under path.
func Remedy(record *audit.Record, e *refusal.Error, r *http.Request, branch, path string) {
	to := url.URL{Host: r.Host}
	port, err := strconv.ParseUint(cmp.Or(to.Port(), "443"), 10, 16)
	if err != nil || len(path) > maxPath {
		return
	}
	method := http.MethodGet // For the network rules, that covers a git fetch.
	if r.Method == http.MethodHead {
		method = r.Method
	}
	record.Host, record.Port, record.Needs = to.Hostname(), uint16(port), &audit.Need{Methods: []string{method}, PathPrefix: path}
	e.Hint += "; if it is public, ask the user to run: " + plain.Command(append([]string{"cage"}, record.AllowCommand(branch)...)...)
}

// Send gives the agent a refusal, in a form that git or git-lfs prints.
func (c Call) Send(status int, e *refusal.Error) {
	header := c.W.Header()
	header.Set(refusal.RuleHeader, e.Rule)
	header.Set("X-Content-Type-Options", "nosniff")
	// A write fails only if the agent has gone.
	if strings.Contains(c.R.URL.Path, "/info/lfs/") {
		header.Set("Content-Type", LFSType)
		c.W.WriteHeader(status)
		_ = json.NewEncoder(c.W).Encode(struct {
			Message string `json:"message"`
		}{e.Error()})
		return
	}
	header.Set("Content-Type", "text/plain; charset=utf-8")
	c.W.WriteHeader(status)
	_, _ = io.WriteString(c.W, e.Text())
}

// Allowed writes the audit line for something that is about to go on, and returns a refusal if it cannot.
func Allowed(to *audit.Log, record audit.Record) *refusal.Error {
	record.Verdict = audit.Allowed
	if err := to.Write(record); err != nil {
		slog.Error("record a decision", "error", err)
		return &refusal.Error{Rule: rules.AuditFailed, What: record.Action, Why: "it cannot be recorded in the audit log", Hint: "tell the user"}
	}
	return nil
}

// Refused writes the audit line for a refusal, which stands even if that fails. It returns what the user is asked.
func Refused(to *audit.Log, record audit.Record) []audit.Request {
	record.Verdict = audit.Refused
	if err := to.Write(record); err != nil {
		slog.Error("record a decision", "error", err)
	}
	return record.Requests()
}
