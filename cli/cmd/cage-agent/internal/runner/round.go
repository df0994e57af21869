//go:build linux

package runner

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/cmd/cage-agent/internal/inside"
	"cage.dev/cage/cli/cmd/cage-agent/internal/rounds"
)

// takeRound queues the session's round, unless it has a record already.
func (a Agent) takeRound(ctx context.Context) error {
	round := a.Round
	if round == nil || a.Held || exists(a.runFile(round.ID, recordEnd)) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	prompt, failure := rounds.Prompt(ctx, a.Session, inside.Transport())
	prompt = strings.Map(func(r rune) rune { // It may be typed on a terminal.
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, prompt)
	request := session.RunRequest{ID: round.ID, Prompt: prompt, Continue: round.Continue, Timeout: max(time.Until(round.Deadline).Round(time.Second), time.Second)}
	if failure == nil {
		return errors.Join(a.queue(request), a.Tell(ctx))
	}
	return errors.Join(a.changing(func() error {
		run, err := a.record(request)
		if err != nil {
			return err
		}
		run.Delivery, run.Started = session.Delivered, time.Now()
		end(1, failure.Error(), "")(&run)
		return a.store(run)
	}), a.Tell(ctx))
}

// endedRound returns the ID of the session's round if the agent is done with that, or "".
func (a Agent) endedRound(runs []session.Run) string {
	if a.Round != nil && slices.ContainsFunc(runs, func(run session.Run) bool { return run.ID == a.Round.ID && !run.Ended.IsZero() }) {
		return a.Round.ID
	}
	return ""
}
