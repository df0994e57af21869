package audit

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/plain"
)

// maxPerRefusal bounds the requests that come of one refusal.
const maxPerRefusal = approval.MaxRequests / 2

// Request is a grant that would have lifted a refusal.
type Request struct {
	Grant approval.Grant `json:"grant"`
	// Last is when it was last refused, and Detail what. Detail may quote the agent.
	Last   time.Time `json:"last"`
	Detail string    `json:"detail"`
}

// Requests returns what the user could allow to lift r. It reads only fields that a sidecar filled in.
func (r Record) Requests() (requests []Request) {
	if r.Verdict != Refused || r.Probe {
		return nil
	}
	add := func(g approval.Grant, detail string) {
		if len(requests) < maxPerRefusal && !slices.ContainsFunc(requests, func(has Request) bool { return has.Grant.ID() == g.ID() }) {
			requests = append(requests, Request{g, r.Time, plain.Clip(detail, 300)})
		}
	}
	what := r.Action + " " + r.Target
	for _, g := range r.Grants {
		add(g, what)
	}
	if need := r.Needs; r.AllowCommand("") != nil {
		g := approval.Grant{Host: r.Host, Methods: need.Methods, PathPrefix: need.PathPrefix, Private: need.Private, RawTCP: need.RawTCP}
		if need.RawTCP || (r.Port != 80 && r.Port != 443) {
			g.Port = int32(r.Port)
		}
		add(g, what)
	}
	for _, f := range r.Findings {
		if f.Fingerprint != "" && !strings.HasPrefix(f.Rule, "credential.") { // One of the user's own is never put to them as harmless.
			add(approval.Grant{Finding: f.Fingerprint}, fmt.Sprintf("%s in %s, of %s", f.Rule, f.Where, what))
		}
	}
	return requests
}

// recent holds the latest requests, each once, oldest first.
type recent struct {
	mu   sync.Mutex
	list []Request
}

func (r *recent) add(requests []Request) {
	for _, request := range requests {
		id := request.Grant.ID()
		r.mu.Lock()
		r.list = append(slices.DeleteFunc(r.list, func(has Request) bool { return has.Grant.ID() == id }), request)
		r.list = r.list[max(len(r.list)-approval.MaxRequests, 0):]
		r.mu.Unlock()
	}
}

// Requests returns the latest since the Log was made. The operator keeps the earlier ones.
func (l *Log) Requests() []Request {
	l.recent.mu.Lock()
	defer l.recent.mu.Unlock()
	return slices.Clone(l.recent.list)
}
