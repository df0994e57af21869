// Package audit is the record of the sidecars' decisions: one JSON line each.
package audit

import (
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/plain"
)

// Version is the format of the lines that this package writes.
const Version = 1

// maxText bounds each field that the agent can influence.
const maxText = 512

type Component string

// The components.
const (
	Egress     Component = "egress"
	Dispatcher Component = "dispatcher"
)

type Verdict string

// The verdicts.
const (
	// Allowed means that it went on unchanged.
	Allowed Verdict = "allowed"
	// Refused means that it did not go on.
	Refused Verdict = "refused"
	// Masked means that it went on with its secrets blanked.
	Masked Verdict = "masked"
	// Unscanned means that it went on unread, under a raw TCP rule.
	Unscanned Verdict = "unscanned"
)

// Record is one decision. It never holds a body, a query string or a secret.
type Record struct {
	Version   int       `json:"version"`
	Time      time.Time `json:"time"`
	Sandbox   string    `json:"sandbox"`
	Component Component `json:"component"`
	// Action is an HTTP method, or a word such as "push", "fetch" or "connect".
	Action string `json:"action"`
	// Target is a host and path, a ref, or an API operation.
	Target  string  `json:"target"`
	Verdict Verdict `json:"verdict"`
	// Rule is the stable name of the rule that decided.
	Rule string `json:"rule"`
	// Detail adds what the rule alone does not say. It may quote the agent, so it is shown and never parsed.
	Detail string `json:"detail,omitempty"`
	// Host, in canonical form, and Port are where the request was going. They are empty where the host may hold a secret.
	Host string `json:"host,omitempty"`
	Port uint16 `json:"port,omitempty"`
	// Needs is set on a refusal that an allow rule for Host and Port would lift.
	Needs *Need `json:"needs,omitempty"`
	// Findings are all that the secret scan found in what was refused or masked.
	Findings []Finding `json:"findings,omitempty"`
	// Grants would lift a refusal that neither Needs nor Findings covers.
	Grants []approval.Grant `json:"grants,omitempty"`
	// Probe marks what could not have gone through whatever the user allowed, such as the tries of "cage verify".
	Probe bool `json:"probe,omitempty"`
}

// Parse reads one line. It reports false for a line that is not a record, such
// as a diagnostic in the same container log.
func Parse(line []byte) (Record, bool) {
	var r Record
	if err := json.Unmarshal(line, &r); err != nil || r.Version == 0 || r.Verdict == "" {
		return Record{}, false
	}
	return r, true
}

// Keeper stores records. It is safe for concurrent use.
type Keeper interface {
	// Keep takes a record beside its line.
	Keep(r Record, line []byte) error
	// Refusals counts the refusals that are kept.
	Refusals() int64
}

// Log writes one component's records. It is safe for concurrent use.
type Log struct {
	sandbox   string
	component Component
	refusals  atomic.Int64
	keeper    Keeper
	recent    recent
}

// NewLog returns a Log whose count of refusals goes on from the keeper's.
func NewLog(keeper Keeper, sandbox string, component Component) *Log {
	l := &Log{keeper: keeper, sandbox: sandbox, component: component}
	l.refusals.Store(keeper.Refusals())
	return l
}

// Write stamps r with the version, time, sandbox and component, and writes it.
// A caller that cannot record an allowed request must refuse it.
func (l *Log) Write(r Record) error {
	r.Version, r.Time, r.Sandbox, r.Component = Version, time.Now().UTC(), l.sandbox, l.component
	r.Action, r.Target, r.Detail = plain.Clip(r.Action, maxText), plain.Clip(r.Target, maxText), plain.Clip(r.Detail, maxText)
	line, err := json.Marshal(r)
	if err != nil {
		return fmt.Errorf("encode audit record: %w", err)
	}
	if r.Verdict == Refused {
		l.refusals.Add(1)
		l.recent.add(r.Requests())
	}
	if err := l.keeper.Keep(r, append(line, '\n')); err != nil {
		return fmt.Errorf("write audit record: %w", err)
	}
	return nil
}

func (l *Log) Refusals() int64 { return l.refusals.Load() }
