//go:build linux

package runner

import (
	"cmp"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/internal/stored"
)

const turnFile, turnVersion = "turn.json", 1

// turn is what the agent's hooks have said since it last started.
type turn struct {
	Version int `json:"version"`
	// ID changes with each prompt. Run is the record of that prompt, if cage delivered it.
	ID  string `json:"id,omitempty"`
	Run string `json:"run,omitempty"`
	// Session is the agent's name for its conversation.
	Session string `json:"session,omitempty"`
	// State is empty for an agent that has no hooks.
	State  report.AgentState `json:"state,omitempty"`
	Since  time.Time         `json:"since,omitzero"`
	Over   bool              `json:"over,omitempty"`
	Task   string            `json:"task,omitempty"`
	Words  string            `json:"words,omitempty"`
	Reason string            `json:"reason,omitempty"`
	// Pane is the agent's in tmux, once it has started there.
	Pane string `json:"pane,omitempty"`
}

func (a Agent) turn() turn {
	t, _ := stored.Read[turn](a.path(turnFile), turnVersion) // One that cannot be read says nothing.
	return t
}

func (a Agent) storeTurn(t turn) error {
	t.Version = turnVersion
	return stored.Write(a.path(turnFile), t)
}

// underWay is also true while a dialog of the agent's waits for its answer.
func (t turn) underWay() bool { return t.ID != "" && !t.Over }

// HookEvent is what Claude Code, Codex and Gemini CLI give a hook on stdin.
type HookEvent struct {
	Name    string `json:"hook_event_name"`
	Session string `json:"session_id"`
	Source  string
	Prompt  string
	// Said is Claude Code's and Codex's last message, and Response Gemini CLI's.
	Said      string                                          `json:"last_assistant_message"`
	Response  string                                          `json:"prompt_response"`
	ToolInput struct{ Questions []struct{ Question string } } `json:"tool_input"`
	Message   string
	Error     string
}

// after returns the turn once e has happened.
func (t turn) after(e HookEvent, now time.Time) turn {
	switched := e.Name == "SessionStart" && e.Source != "startup" && e.Source != "compact"
	if t.underWay() && e.Session != t.Session && !switched {
		return t // It comes from an agent that the agent has started.
	}
	next := t
	next.Session = e.Session
	switch e.Name {
	case "UserPromptSubmit", "BeforeAgent":
		next = turn{Version: t.Version, ID: rand.Text(), Session: e.Session, State: report.AgentWorking, Task: excerpt(e.Prompt), Pane: t.Pane}
	case "PreToolUse", "BeforeTool", "Notification": // The hooks are set only for the tools and the notices that ask.
		question := "It waits for an answer on its terminal."
		if asked := e.ToolInput.Questions; len(asked) > 0 {
			question = asked[0].Question
		}
		if t.State != report.AgentAsking || t.Over {
			next.State, next.Over, next.Words = report.AgentAsking, false, excerpt(cmp.Or(e.Message, question))
		}
	case "PostToolUse", "PostToolUseFailure", "AfterTool":
		if t.State == report.AgentAsking && !t.Over {
			next.State = report.AgentWorking
		}
	case "Stop", "AfterAgent":
		said := strings.TrimSpace(cmp.Or(e.Said, e.Response))
		next.State, next.Over, next.Words = report.AgentFinished, true, excerpt(said)
		if last := said[strings.LastIndexByte(said, '\n')+1:]; strings.HasSuffix(strings.TrimRight(last, "*_) "), "?") && next.Words != withheld {
			next.State, next.Words = report.AgentAsking, excerpt(last)
		}
	case "StopFailure":
		next.State, next.Over, next.Reason = report.AgentFailed, true, excerpt(cmp.Or(e.Said, e.Error))
	case "Interrupt":
		next.State, next.Over, next.Reason = report.AgentIdle, true, report.InterruptedByUser
	}
	if switched && t.underWay() {
		next.State, next.Over = report.AgentIdle, true
	}
	if next.State != t.State || next.ID != t.ID {
		next.Since = now
	}
	return next
}

// Hook takes in an event of the agent's, and reports whether that changed anything.
func (a Agent) Hook(e HookEvent) (changed bool, err error) {
	err = a.changing(func() error {
		was := a.turn()
		if !a.running() { // The user has started one in a shell.
			return nil
		}
		if e.Name == "Interrupt" {
			e.Session = cmp.Or(e.Session, was.Session)
		}
		now := was.after(e, time.Now())
		if changed = now != was; !changed {
			return nil
		}
		if !a.wasInteractive() { // The worker keeps the record of a run.
			return a.storeTurn(now)
		}
		var err error
		switch {
		case now.ID != was.ID:
			err = a.edit(was.Run, end(0, "", was.Words))
			now.Run = a.confirm(e.Prompt)
		case now.Over && now.State == report.AgentFailed:
			err = a.edit(now.Run, end(1, now.Reason, now.Words))
		case now.Over && now.State == report.AgentIdle:
			err = a.edit(now.Run, end(session.InterruptedStatus, report.InterruptedByUser, now.Words))
		case now.Over:
			err = a.edit(now.Run, end(0, "", now.Words))
		}
		return errors.Join(err, a.storeTurn(now))
	})
	return changed, err
}

// confirm marks the message that was last typed as delivered, if prompt is that message, and returns its ID.
func (a Agent) confirm(prompt string) string {
	oneLine := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, run := range slices.Backward(a.records()) {
		if !run.Typed {
			continue
		}
		request, err := a.request(run.ID)
		if err != nil || run.Delivery != session.Unsure || !strings.Contains(oneLine(prompt), oneLine(request.Prompt)) {
			break
		}
		if run.Delivery, run.Ended, run.Status, run.Reason = session.Delivered, (time.Time{}), 0, ""; a.store(run) == nil {
			return run.ID
		}
	}
	return ""
}
