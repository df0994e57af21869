// Package dossier writes the report of a sandbox: one HTML page that loads nothing and runs nothing.
package dossier

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/suggest"
	"cage.dev/cage/cli/internal/summary"
)

// Dossier is all that a report says.
type Dossier struct {
	Sandbox          *v1alpha1.AgentSandbox
	ProjectApprovals []v1alpha1.Approval
	Made             time.Time
	// Records are the sidecars', oldest first.
	Records []audit.Record
	// Runs and Commits are the agent's own account. Missing names what it did not give.
	Runs         []session.Run
	Commits      []Commit
	Missing      []string
	Verification Verification
}

// Verification is the last "cage verify", or zero.
type Verification struct {
	Began  time.Time        `json:"began"`
	Ended  time.Time        `json:"ended"`
	Checks []agentcmd.Check `json:"checks"`
}

type Commit struct {
	ID, Author, Subject string
	Time                time.Time
}

//go:embed report.html
var page string

// Write writes the page. Every text passes through "text", which shows the characters that could reorder or hide it.
func (d Dossier) Write(w io.Writer) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"text":    func(value any) string { return plain.Clip(fmt.Sprint(value), 2000) },
		"when":    when,
		"outcome": summary.Run,
	}).Parse(page)
	if err != nil {
		return err
	}
	return t.Execute(w, d)
}

func when(t time.Time) string {
	if t.IsZero() {
		return "unknown"
	}
	return t.UTC().Format(time.DateTime)
}

// Used has a line for each model that was called.
func (d Dossier) Used() []string { return summary.ByModel(d.Sandbox, d.Sandbox.Status.Usage.Total) }

// Refusals groups those that came while the verification ran, or the others. Only the
// time tells them apart, since an agent could imitate anything else about its tries.
func (d Dossier) Refusals(verifying bool) []suggest.Group {
	own, _ := repo.Parse(d.Sandbox.Spec.Repo) // It only decides what to propose.
	return suggest.Groups(own, slices.DeleteFunc(slices.Clone(d.Records), func(r audit.Record) bool {
		return verifying != (r.Time.After(d.Verification.Began) && r.Time.Before(d.Verification.Ended))
	}))
}

// Host is what reached one host.
type Host struct {
	Name            string
	Requests        int
	Sent, Unscanned bool
	First, Last     time.Time
}

// Hosts lists those that the sandbox reached, by name.
func (d Dossier) Hosts() []Host {
	hosts := map[string]Host{}
	own, _ := repo.Parse(d.Sandbox.Spec.Repo) // Without it, only pushes have no host.
	for _, r := range d.Records {
		if r.Verdict == audit.Refused {
			continue
		}
		name := r.Host
		if named, _, isPath := strings.Cut(r.Target, "/"); name == "" && isPath && strings.Contains(named, ".") {
			name = named
		} else if name == "" {
			name = own.Host
		}
		h := hosts[name]
		reads := slices.Contains([]string{"GET", "HEAD", "fetch", "query"}, r.Action)
		hosts[name] = Host{name, h.Requests + 1, h.Sent || !reads, h.Unscanned || r.Verdict == audit.Unscanned, cmp.Or(h.First, r.Time), r.Time}
	}
	return slices.SortedFunc(maps.Values(hosts), func(a, b Host) int { return cmp.Compare(a.Name, b.Name) })
}

// Answer is one of the user's, or a request that has none.
type Answer struct{ Request, Outcome, Reason string }

// Answers lists the approvals, and then the other requests.
func (d Dossier) Answers() (answers []Answer) {
	requests := slices.Clone(d.Sandbox.Status.Requests)
	for i, a := range slices.Concat(d.Sandbox.Spec.Approvals, d.ProjectApprovals) {
		answer := Answer{Request: a.String(), Outcome: verdict(a)}
		if i >= len(d.Sandbox.Spec.Approvals) {
			answer.Outcome += " for the project"
		}
		if a.ExpiresAt != nil {
			answer.Outcome += " until " + when(a.ExpiresAt.Time)
		}
		if j := slices.IndexFunc(requests, func(r v1alpha1.Request) bool { return r.ID == a.ID() }); j >= 0 {
			answer.Reason = requests[j].AgentsReason
			requests = slices.Delete(requests, j, j+1)
		}
		answers = append(answers, answer)
	}
	for _, r := range requests {
		answers = append(answers, Answer{r.Grant.String(), string(r.State), r.AgentsReason})
	}
	return answers
}

func verdict(a v1alpha1.Approval) string {
	if a.Denied {
		return "Denied"
	}
	return "Allowed"
}

// Event is a line of the timeline.
type Event struct {
	Time       time.Time
	Kind, Text string
}

// Timeline lists what happened, in order. A kind of refusal is there once, at its last time.
func (d Dossier) Timeline() []Event {
	events := []Event{{d.Sandbox.CreationTimestamp.Time, "Sandbox", "created"}}
	add := func(at time.Time, kind, text string) {
		if !at.IsZero() {
			events = append(events, Event{at, kind, text})
		}
	}
	for _, run := range d.Runs {
		add(run.Started, "Prompt", run.Task)
		add(run.Ended, "Agent", summary.Run(run))
	}
	for _, c := range d.Commits {
		add(c.Time, "Commit", fmt.Sprintf("%.8s %s", c.ID, c.Subject))
	}
	for _, r := range d.Records {
		if r.Verdict == audit.Allowed && !r.Routine() {
			add(r.Time, "Git host", strings.TrimSpace(r.Action+" "+r.Target+" "+r.Detail))
		}
	}
	for _, g := range d.Refusals(false) {
		add(g.Last.Time, "Refused", g.What+" ("+g.Last.Rule+")")
	}
	for _, a := range slices.Concat(d.Sandbox.Spec.Approvals, d.ProjectApprovals) {
		if a.AnsweredAt != nil {
			add(a.AnsweredAt.Time, verdict(a), a.String())
		}
	}
	add(d.Verification.Ended, "Verify", "the promises were tried")
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events
}
