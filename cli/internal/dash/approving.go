package dash

import (
	"fmt"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/summary"
)

// approving holds the requests as they were shown, so that a key answers what the user has read, whatever comes meanwhile.
type approving struct {
	row
	// requests has the one in view first.
	requests []v1alpha1.Request
}

func (m *model) approve(r row) tea.Cmd {
	if pending := r.Pending(); len(pending) > 0 {
		m.approving = &approving{r, pending}
	} else {
		m.outcome = outcome{text: r.Branch() + " has asked for nothing"}
	}
	return nil
}

func (m *model) answerRequest(key string) tea.Cmd {
	a := m.approving
	answer, answers := map[string]sandbox.Answer{"h": {Until: time.Now().Add(time.Hour)}, "s": {}, "p": {Project: true}, "n": {Deny: true}}[key]
	switch {
	case key == "esc" || key == "q":
		m.approving = nil
	case key == "tab":
		a.requests = slices.Concat(a.requests[1:], a.requests[:1])
	case answers && !answer.Deny && len(a.grant(m.width)) > m.height-2:
		m.outcome = outcome{"the window is too small to show all that this allows", true}
	case answers:
		grant, said := a.requests[0].Grant, "allowed to "
		if a.requests = a.requests[1:]; len(a.requests) == 0 {
			m.approving = nil
		}
		if answer.Deny {
			said = "not allowed to "
		}
		return m.inBackground(a.row, "answering", func(s sandbox.Sandbox) (string, error) {
			_, err := s.Answer(m.ctx, []approval.Grant{grant}, answer)
			return said + grant.String(), err
		})
	}
	return nil
}

// grant is the part of the dialog that the user must have seen whole.
func (a *approving) grant(width int) []string {
	lines := wrapped(bold, fmt.Sprintf("%s of %s asks to:", a.Branch(), a.Repo), width)
	return slices.Concat([]string{""}, lines, []string{""}, wrapped(yellow, a.requests[0].Grant.String(), width))
}

func (a *approving) view(width int) []string {
	r := a.requests[0]
	lines := slices.Concat(a.grant(width), []string{""}, wrapped(normal, "Refused at "+summary.Clock(r.Last.Time)+": "+r.Detail, width))
	if r.AgentsReason != "" {
		lines = slices.Concat(lines, []string{""}, wrapped(normal, fmt.Sprintf("In the agent's own words, which cage has not checked: %q", r.AgentsReason), width))
	}
	if more := len(a.requests) - 1; more > 0 {
		lines = append(lines, "", faint.Render(fmt.Sprintf(" %d more after this one; tab skips it.", more)))
	}
	return lines
}
