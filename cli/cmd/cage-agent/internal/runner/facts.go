//go:build linux

package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/cmd/cage-agent/internal/inside"
	"cage.dev/cage/cli/cmd/cage-agent/internal/workspace"
)

// memo is what one teller leaves for the next, since counting the work is too slow for a hook.
type memo struct {
	Uncommitted, Unpushed int32
	// Refused is the digest of texts in which the egress found a secret that we do not know.
	Refused string
}

func (a Agent) memoFile() string { return filepath.Join(a.Memory, ".cage-facts") }

// withMemo calls use while no other teller does, so that an older status never overtakes a newer.
func (a Agent) withMemo(use func(*memo) error) error {
	return a.alone("facts", func() error {
		var m memo
		document, _ := os.ReadFile(a.memoFile()) // There is none before the first.
		_ = json.Unmarshal(document, &m)
		err := use(&m)
		document, _ = json.Marshal(m)
		return cmp.Or(err, os.WriteFile(a.memoFile(), document, 0o600))
	})
}

// CountWork counts what only the workspace has, for the next Tell.
func (a Agent) CountWork(ctx context.Context) {
	work := workspace.Glance(ctx, a.Workspace)
	_ = a.withMemo(func(m *memo) error { // The next count makes up for a failure.
		m.Uncommitted, m.Unpushed = work.Uncommitted, work.Unpushed
		return nil
	})
}

// Tell sends the egress the agent's present status, and counts as a use of the sandbox.
func (a Agent) Tell(ctx context.Context) error {
	a.NoteUse()
	return a.tell(ctx)
}

func (a Agent) tell(ctx context.Context) error {
	return a.withMemo(func(m *memo) error {
		facts := a.state(ctx)
		facts.Uncommitted, facts.Unpushed, facts.Setup, facts.Uncached = m.Uncommitted, m.Unpushed, a.setupState(), a.lastSetup().Uncached
		facts.Reasons = a.asks().Reasons
		if facts.State == report.AgentWorking || facts.Setup == report.SetupRunning {
			a.NoteUse()
		}
		facts.Idle = a.unusedFor()
		texts, _ := json.Marshal(report.Facts{Reason: facts.Reason, Task: facts.Task, Words: facts.Words, Reasons: facts.Reasons})
		if m.Refused != policy.Digest(texts) {
			if reply, err := post(ctx, facts); reply.Rule == "" {
				return err
			}
			m.Refused = policy.Digest(texts)
		}
		facts.Reason, facts.Task, facts.Words, facts.Reasons = "", "", withheld, nil
		_, err := post(ctx, facts)
		return err
	})
}

func post(ctx context.Context, facts report.Facts) (inside.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // A hook holds the agent up meanwhile.
	defer cancel()
	document, _ := json.Marshal(facts) // It holds only text and numbers.
	return inside.Post(ctx, report.FactsPath, document)
}

func (a Agent) state(ctx context.Context) report.Facts {
	runs := a.Runs()
	facts := report.Facts{State: report.AgentIdle}
	if a.wasInteractive() {
		facts = a.terminalState(ctx)
	} else if run, err := lastRun(runs); err == nil {
		facts = runState(run)
	}
	facts.Round, facts.TakesRounds = a.endedRound(runs), true
	for _, run := range runs {
		switch {
		case run.Delivery == session.Queued, run.Delivery == session.Unsure && run.Typed && isOpen(run):
			facts.Queued++
		case run.Delivery == session.Unsure && !isOpen(run):
			facts.Unsure++
		case run.Delivery == session.Delivered:
			facts.Unsure = 0
		}
	}
	return facts
}

func (a Agent) terminalState(ctx context.Context) report.Facts {
	t := a.turn()
	facts := report.Facts{State: cmp.Or(t.State, report.AgentWorking), Run: t.Run, Turn: t.ID, Over: t.Over, Task: t.Task, Words: t.Words, Reason: t.Reason}
	switch {
	case !a.running():
		facts.State, facts.Over, facts.Reason = report.AgentIdle, true, ""
	case facts.State == report.AgentWorking && t.quietFor(ctx) > quietAfter: // An agent at work keeps its screen moving.
		facts.State = report.AgentWaiting
	}
	return facts
}

func runState(run session.Run) report.Facts {
	facts := report.Facts{State: report.AgentFailed, Run: run.ID, Turn: run.ID, Over: !isOpen(run), Task: run.Task, Words: run.Words, Reason: run.Reason}
	switch {
	case isOpen(run):
		facts.State = report.AgentWorking
	case run.Status == 0:
		facts.State = report.AgentFinished
	case run.Reason == report.InterruptedByUser:
		facts.State = report.AgentIdle
	}
	return facts
}
