//go:build linux

package runner

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
)

const (
	// quietAfter is how long a terminal must stand still for its agent to count as waiting.
	quietAfter = 10 * time.Second
	// settled is how long a new agent's screen, and a user's keyboard, must have been still before a message is typed.
	settled = 3 * time.Second
	// confirmTimeout is how long an agent has to say that it took a message.
	confirmTimeout = 20 * time.Second
)

func tmux(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "tmux", args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("tmux %s: %w", args[0], err)
	}
	return string(out), nil
}

// stillFor returns how long ago the latest of the times was that a command of tmux prints.
func stillFor(ctx context.Context, args ...string) time.Duration {
	stamps, _ := tmux(ctx, "", args...) // With no tmux, nothing has moved.
	var latest int64
	for stamp := range strings.FieldsSeq(stamps) {
		seconds, _ := strconv.ParseInt(stamp, 10, 64)
		latest = max(latest, seconds)
	}
	return time.Since(time.Unix(latest, 0))
}

func (t turn) quietFor(ctx context.Context) time.Duration {
	return stillFor(ctx, "display-message", "-p", "-t", t.Pane, "#{window_activity}")
}

// takesMessage reports whether the agent's terminal is ready for a message that was sent at that time.
func (a Agent) takesMessage(ctx context.Context, sent time.Time) bool {
	switch t := a.turn(); {
	case t.Pane == "":
		return false
	case t.State == report.AgentAsking && !t.Over:
		return sent.After(t.Since) // Only then can it be the answer.
	case t.Over:
		return true
	case t.State == report.AgentIdle: // It has just started, and may not read its keyboard yet.
		shown, _ := tmux(ctx, "", "capture-pane", "-p", "-t", t.Pane)
		return strings.Count(strings.TrimSpace(shown), "\n") > 3 && time.Since(t.Since) > settled &&
			(t.quietFor(ctx) > settled || time.Since(t.Since) > confirmTimeout)
	default:
		return t.quietFor(ctx) > quietAfter
	}
}

// typeNext types the first queued message into the agent's terminal, if that is ready for one.
func (a Agent) typeNext(ctx context.Context) error {
	if !a.mayHaveQueued() || !a.onTerminal() {
		return nil
	}
	var run session.Run
	err := a.changing(func() error {
		queued := a.queued()
		if len(queued) == 0 || !a.takesMessage(ctx, queued[len(queued)-1].Sent) || stillFor(ctx, "list-clients", "-F", "#{client_activity}") < settled {
			return nil
		}
		run = queued[0]
		run.Typed = true
		return a.handOver(run)
	})
	if err != nil || run.ID == "" {
		return err
	}
	reason := "the agent did not confirm that it took the message"
	if err := a.typeIn(ctx, run.ID); err != nil {
		reason = err.Error()
	}
	return errors.Join(a.changing(func() error {
		return a.edit(run.ID, func(run *session.Run) {
			if run.Delivery == session.Unsure {
				end(1, reason, "")(run)
			}
		})
	}), a.Tell(ctx))
}

// typeIn pastes a message once. An agent takes a Return that comes at once for part of a paste, so only that is repeated.
func (a Agent) typeIn(ctx context.Context, id string) error {
	request, err := a.request(id)
	t := a.turn()
	if err == nil && t.State == report.AgentAsking && !t.Over { // Its dialog would take the text for keys.
		err = a.escape(ctx)
		time.Sleep(time.Second)
	}
	if err == nil {
		_, err = tmux(ctx, request.Prompt, "copy-mode", "-q", "-t", t.Pane, ";", "load-buffer", "-b", "cage", "-", ";", "paste-buffer", "-dp", "-b", "cage", "-t", t.Pane)
	}
	if err != nil {
		return err
	}
	looks, began := 0, a.turn().ID
	err = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, confirmTimeout, false, func(ctx context.Context) (bool, error) {
		if looks++; !a.onTerminal() || a.turn().ID != began { // The shell that follows an agent would run the text.
			return true, nil
		}
		if looks%12 != 2 {
			return false, nil
		}
		_, err := tmux(ctx, "", "send-keys", "-t", t.Pane, "Enter")
		return t.State == "", err // With no hooks, nothing would ever say to stop.
	})
	if wait.Interrupted(err) {
		return nil
	}
	return err
}

// escape ends the turn of an agent on a terminal. Claude Code calls no hook for that.
func (a Agent) escape(ctx context.Context) error {
	t := a.turn()
	if t.Pane == "" || (t.State != "" && !t.underWay()) {
		return nil
	}
	key := "Escape"
	if t.State == "" {
		key = "C-c"
	}
	if _, err := tmux(ctx, "", "copy-mode", "-q", "-t", t.Pane, ";", "send-keys", "-t", t.Pane, key); err != nil || t.State == "" {
		return err
	}
	_, err := a.Hook(HookEvent{Name: "Interrupt"})
	return err
}

// hasHooks reports whether the agent is one of those that cage gives hooks.
func hasHooks(program string) bool {
	return slices.Contains([]string{"claude", "codex", "gemini"}, program)
}
