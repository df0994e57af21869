//go:build linux

package runner

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/session"
	"cage.dev/cage/internal/stored"
)

func TestTheConversationIsTheOneLastOpen(t *testing.T) {
	a := Agent{Session: session.Session{Agent: "claude", Profile: profile.BuiltIn("claude")}, Home: t.TempDir(), Workspace: "/workspace"}
	first, err := a.newConversation()
	expect := func(when, want string) {
		t.Helper()
		if got := a.conversation(); got != want || err != nil {
			t.Errorf("%s it is %q, want %q: %v", when, got, want, err)
		}
	}
	typed := func(after time.Duration) error {
		const line = `{"display":"hi","timestamp":%d,"project":%q,"sessionId":%q}` + "\n"
		at := time.Now().Add(after).UnixMilli()
		return stored.WriteFile(a.Home+"/.claude/history.jsonl", fmt.Appendf(nil, line+line+`{"disp`, at, a.Workspace, "typed", at, "/tmp", "elsewhere"))
	}
	err = typed(-time.Hour)
	expect("with an older prompt", first)

	var settings struct {
		Hooks struct {
			SessionStart []struct{ Hooks []struct{ Command string } }
		}
	}
	if err := json.Unmarshal([]byte(a.Profile.Resume[slices.Index(a.Profile.Resume, "--settings")+1]), &settings); err != nil {
		t.Fatal(err)
	}
	const cleared = "352ca48e-3144-40d9-86af-b06065c13c3e"
	hook := exec.Command("sh", "-c", settings.Hooks.SessionStart[0].Hooks[0].Command)
	hook.Env = []string{"HOME=" + a.Home, "PATH=/usr/bin:/bin"}
	hook.Stdin = strings.NewReader(fmt.Sprintf(`{"session_id":%q,"prompt_id":%q,"source":"clear"}`, cleared, first))
	err = hook.Run()
	expect("after the hook", cleared)

	err = typed(time.Hour)
	expect("with a later prompt and no hook", "typed")
}
