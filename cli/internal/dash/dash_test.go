package dash

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/sandbox"
)

func box(name string, state report.AgentState, words string, grants ...approval.Grant) cluster.Sandbox {
	sb := &v1alpha1.AgentSandbox{Spec: v1alpha1.AgentSandboxSpec{Repo: "https://github.com/acme/app", Branch: v1alpha1.RefName(name)}}
	sb.Name, sb.Status.Phase, sb.Status.Agent = name, v1alpha1.PhaseReady, &v1alpha1.AgentStatus{State: state, Task: words, Words: words}
	for _, g := range grants {
		sb.Status.Requests = append(sb.Status.Requests, v1alpha1.Request{Grant: g, State: approval.Pending, Detail: words, AgentsReason: words})
	}
	return cluster.Wrap(sb)
}

// offline returns a dashboard that loads no pane.
func offline(width, height int, all ...cluster.Sandbox) *model {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	m := newModel(ctx, &sandbox.Service{}, Options{})
	m.Update(tea.WindowSizeMsg{Width: width, Height: height})
	m.Update(fleet{all: all})
	return m
}

func (m *model) typed(keys string) {
	for _, key := range keys {
		m.Update(tea.KeyPressMsg{Code: key, Text: string(key)})
	}
}

func (m *model) text() string { return ansi.Strip(m.View().Content) }

func TestThoseThatNeedTheUserComeFirstAndTheCursorStaysPut(t *testing.T) {
	all := []cluster.Sandbox{
		box("a", report.AgentIdle, ""), box("b", report.AgentWorking, ""), box("c", report.AgentFinished, ""),
		box("d", report.AgentOutOfCredit, ""), box("e", report.AgentWorking, "", approval.Grant{Path: "shown"}),
	}
	m := offline(80, 24, all...)
	var order string
	for _, r := range m.shown {
		order += r.Name
	}
	if order != "edcba" || m.View().WindowTitle != "(3) cage" {
		t.Errorf("the order is %s, and the title %q", order, m.View().WindowTitle)
	}
	m.typed("a")
	all[4], all[0] = box("e", report.AgentWorking, "", approval.Grant{Path: "swapped"}), box("a", report.AgentAsking, "")
	m.Update(fleet{all: all})
	if text := m.text(); m.selected != "e" || !strings.Contains(text, `"shown"`) || strings.Contains(text, "swapped") {
		t.Errorf("%s is selected, on:\n%s", m.selected, text)
	}
	m.typed("q")
	m.Update(fleet{lost: errors.New("connection refused")})
	if text := m.text(); !strings.Contains(text, "no connection") || !strings.Contains(text, "no credit") {
		t.Errorf("with the connection lost:\n%s", text)
	}
}

func TestWhatCannotBeShownWholeCannotBeAllowed(t *testing.T) {
	for length, allowed := range map[int]bool{10: true, 400: false} {
		m := offline(40, 12, box("a", report.AgentWorking, "", approval.Grant{Path: strings.Repeat("x", length)}))
		m.typed("a")
		if cmd := m.answerRequest("s"); (cmd != nil) != allowed {
			t.Errorf("with a path of %d letters:\n%s", length, m.text())
		}
	}
}

func TestAnAgentsTextStaysInItsLines(t *testing.T) {
	pieces := []string{
		"\x1b[2J", "\x1b[1;1H", "\x1b[31m", "\x1b[", "\x1b]0;title\a", "\x1b]52;c;?\x1b\\", "\x1b]8;;http://a\x1b\\", "\x1bP", "\x1b", "\x9b2J", "\u009b", "m",
		"\r", "\n", "\b", "\t", "\v", "\u202e", "\u0301\u0301\u0301\u0301", "漢字", "👩‍👩‍👧", "\xff", strings.Repeat("w", 90), " ",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var text string
		for range 40 {
			text += pieces[random.IntN(len(pieces))]
		}
		width, height := 20+random.IntN(120), 4+random.IntN(40)
		m := offline(width, height, box("a", report.AgentAsking, text, approval.Grant{Host: text}))
		for _, key := range "1234a" {
			m.typed(string(key))
			m.Update(content{m.pane.subject, strings.Split(text, "\n")})
			m.Update(outcome{text: text})
			lines := strings.Split(m.View().Content, "\n")
			for _, line := range lines {
				bare := colour.ReplaceAllString(line, "")
				styles := append([]string{ansi.ResetStyle}, colour.FindAllString(line, -1)...)
				if len(lines) != height || ansi.StringWidth(line) > width || styles[len(styles)-1] != ansi.ResetStyle ||
					strings.ContainsFunc(bare, func(r rune) bool { return !unicode.IsGraphic(r) }) {
					t.Fatalf("after %c, at %dx%d, one of %d lines is %q", key, width, height, len(lines), line)
				}
			}
		}
	}
}
