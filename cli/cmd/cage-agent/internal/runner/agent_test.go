//go:build linux

package runner

import (
	"os/exec"
	"strings"
	"testing"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/session"
	"cage.dev/cage/egress/scan/scantest"
)

func TestTheBriefingIsReplacedAndThePersonsTextKept(t *testing.T) {
	s := session.Session{Repo: repo.Repo{Host: repo.GitHub, Path: "acme/app"}, Branch: "fix", Rules: []string{"old rule"}}
	first := withBriefing("before", s) + "after\n"
	s.Rules = []string{"new rule"}
	got := withBriefing(first, s)
	if !strings.HasPrefix(got, "before\n"+briefingStart) || !strings.HasSuffix(got, briefingEnd+"after\n") || got != strings.Replace(first, "old rule", "new rule", 1) {
		t.Errorf("got:\n%s", got)
	}
}

func TestTranscriptReadsEventsHoweverTheyAreCut(t *testing.T) {
	const events = `{"type":"system","subtype":"init"}
{"type":"assistant","message":{"content":[{"type":"text","text":"Looking."},{"type":"tool_use","name":"Bash","input":{"command":"ls"}}]}}
{"type":"user","message":{"content":[{"type":"tool_result","content":"a\nb"}]}}
not JSON
{"type":"result","is_error":true,"result":"API Error: 429"}`
	const want = "Looking.\n> Bash ls\n  a\n  b\nnot JSON\nerror: API Error: 429\n"
	for _, size := range []int{1, 7, len(events)} {
		var out strings.Builder
		w := &transcript{out: &out, events: true}
		for rest := events; rest != ""; rest = rest[min(size, len(rest)):] {
			_, _ = w.Write([]byte(rest[:min(size, len(rest))]))
		}
		if w.flush(); out.String() != want || w.last != "error: API Error: 429" {
			t.Errorf("in pieces of %d: %q, last %q", size, out.String(), w.last)
		}
	}
}

func TestAFailuresReasonHoldsNoKey(t *testing.T) {
	failure := exec.Command("sh", "-c", "exit 3").Run()
	for last, want := range map[string]string{
		"no such model": "no such model", "": "exit status 3", "You have hit your limit": "rate limit: You have hit your limit",
		strings.Repeat("x", 180) + " " + scantest.GitHubToken(): "exit status 3",
	} {
		if status, reason := outcome(nil, failure, last, 0); status != 3 || reason != want {
			t.Errorf("after %.20q: %d, %q; want %q", last, status, reason, want)
		}
	}
}
