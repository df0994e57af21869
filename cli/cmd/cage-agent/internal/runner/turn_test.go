//go:build linux

package runner

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/egress/scan/scantest"
	"cage.dev/cage/internal/stored"
)

func TestHooksTellTheState(t *testing.T) {
	var now turn
	for _, step := range []struct {
		name, session, rest string
		state               report.AgentState
		words               string
	}{
		{"UserPromptSubmit", "a", `"prompt":"Fix it"`, report.AgentWorking, ""},
		{"Stop", "nested", `"last_assistant_message":"Done."`, report.AgentWorking, ""},
		{"PreToolUse", "a", `"tool_input":{"questions":[{"question":"Which?"}]}`, report.AgentAsking, "Which?"},
		{"Notification", "a", `"message":"It needs your attention"`, report.AgentAsking, "Which?"},
		{"PostToolUse", "a", `"tool_input":"text"`, report.AgentWorking, "Which?"},
		{"Stop", "a", `"last_assistant_message":"Done.\n\nAll pass."`, report.AgentFinished, "Done. All pass."},
		{"BeforeAgent", "b", `"prompt":"More"`, report.AgentWorking, ""},
		{"AfterAgent", "b", `"prompt_response":"I see two ways.\n**Which one?**"`, report.AgentAsking, "**Which one?**"},
		{"Stop", "b", fmt.Sprintf(`"last_assistant_message":"%s %s"`, strings.Repeat("x", 280), scantest.GitHubToken()), report.AgentFinished, withheld},
		{"UserPromptSubmit", "b", `"prompt":"More"`, report.AgentWorking, ""},
		{"SessionStart", "c", `"source":"clear"`, report.AgentIdle, ""},
		{"StopFailure", "c", `"error":"rate_limit"`, report.AgentFailed, ""},
	} {
		var e HookEvent
		_ = json.Unmarshal(fmt.Appendf(nil, `{"hook_event_name":%q,"session_id":%q,%s}`, step.name, step.session, step.rest), &e)
		if now = now.after(e, time.Now()); now.State != step.state || now.Words != step.words {
			t.Errorf("after %s with %.60s: %+v", step.name, step.rest, now)
		}
	}
}

// terminalAgent has no command for a run, so its messages stay queued.
func terminalAgent(t *testing.T) Agent {
	return Agent{Home: t.TempDir(), Memory: t.TempDir(), Session: session.Session{Profile: &profile.Profile{Command: []string{"agent"}}}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAMessageThatWasHandedOverIsNeverQueuedAgain(t *testing.T) {
	a := terminalAgent(t)
	for _, id := range []string{"first", "second"} {
		must(t, a.queue(session.RunRequest{ID: id, Prompt: "say " + id}))
	}
	if a.queue(session.RunRequest{ID: "first"}) == nil || a.queue(session.RunRequest{ID: "../x"}) == nil {
		t.Error("it took an ID twice, or one that is a path")
	}
	first := a.queued()[0]
	first.Typed = true
	must(t, a.handOver(first)) // And then the pod is lost.
	if facts, left := a.state(t.Context()), a.queued(); facts.Unsure != 1 || facts.Queued != 1 || left[0].ID != "second" {
		t.Errorf("after the loss: %+v", facts)
	}
	if a.confirm("another prompt") != "" || a.confirm("say\nfirst") != "first" || a.state(t.Context()).Unsure != 0 {
		t.Error("only its own text should confirm it")
	}
}

func TestRunsAreKeptWithinABound(t *testing.T) {
	a := terminalAgent(t)
	must(t, a.queue(session.RunRequest{ID: "waits"}))
	for i := range maxRuns + 5 {
		at := time.Now().Add(time.Duration(i-1000) * time.Second)
		document, _ := json.Marshal(session.Run{Version: session.RunVersion, ID: fmt.Sprint("old-", i), Started: at, Ended: at})
		must(t, os.WriteFile(a.runFile(fmt.Sprint("old-", i), recordEnd), document, 0o600))
	}
	must(t, a.queue(session.RunRequest{ID: "new"}))
	if runs := a.Runs(); len(runs) != maxRuns || runs[0].ID != "old-7" || len(a.queued()) != 2 {
		t.Errorf("%d are kept, from %s on", len(runs), runs[0].ID)
	}
}

func TestTheLastRunOfTheFirstReleaseIsKept(t *testing.T) {
	a := terminalAgent(t)
	must(t, stored.WriteFile(a.path("output.txt"), []byte("said\n")))
	must(t, stored.WriteFile(a.path("run.json"), []byte(`{"version":1,"id":"A2","started":"2026-01-01T00:00:00Z","ended":"2026-01-01T00:01:00Z","status":3}`)))
	for range 2 {
		must(t, a.AdoptLastRun())
	}
	var out strings.Builder
	must(t, a.Output(t.Context(), &out, "", false))
	if run, err := a.Run(""); err != nil || run.Status != 3 || run.Delivery != session.Delivered || out.String() != "said\n" {
		t.Errorf("got %+v, %q, %v", run, out.String(), err)
	}
}
