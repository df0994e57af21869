package dash

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
	"k8s.io/apimachinery/pkg/util/duration"

	"cage.dev/cage/cli/internal/summary"
)

// frameLines are those that are neither list nor pane: the title, the list's head, the tabs, the task and the keys.
const frameLines = 5

func (m *model) listHeight() int { return max(min(len(m.shown), (m.height-frameLines)*2/5), 1) }
func (m *model) paneHeight() int { return max(m.height-frameLines-m.listHeight(), 0) }

// View gives every part whole lines of its own, so that none can draw beside another.
func (m *model) View() tea.View {
	var body []string
	switch {
	case m.approving != nil:
		body = m.approving.view(m.width)
	case m.helping:
		body = help()
	default:
		body = slices.Concat(m.list(), m.paneHead(), m.pane.view(m.paneHeight()))
	}
	room := max(m.height-2, 0)
	body = append(body, make([]string, max(room-len(body), 0))...)[:room]
	title, needs := m.title()
	lines := slices.Concat([]string{title}, body, []string{m.lastLine()})
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, m.width, "")
	}
	view := tea.NewView(strings.Join(lines, "\n"))
	if view.AltScreen, view.WindowTitle = true, "cage"; needs > 0 {
		view.WindowTitle = fmt.Sprintf("(%d) cage", needs)
	}
	return view
}

func (m *model) title() (line string, needs int) {
	var counts [stopped + 1]int
	for _, r := range m.rows {
		counts[r.urgency]++
	}
	needs = counts[blocked] + counts[broken] + counts[done]
	parts := []string{inverse.Bold(true).Render(" cage ")}
	if m.lost != nil {
		return parts[0] + " " + red.Bold(true).Render("no connection; trying again") + " " + faint.Render(inert(m.lost.Error())), needs
	}
	if needs > 0 {
		parts = append(parts, yellow.Render(fmt.Sprint(needs, " for you")))
	}
	parts = append(parts, fmt.Sprint(counts[working], " working"), faint.Render(fmt.Sprint(len(m.rows), " in all")))
	if m.filter != "" {
		parts = append(parts, cyan.Render(fmt.Sprintf("%d match /%s", len(m.shown), inert(m.filter))))
	}
	return strings.Join(parts, "  "), needs
}

func (m *model) list() []string {
	branchWidth, repoWidth := min(max(m.width/4, 12), 32), 0
	if m.width >= 110 || slices.ContainsFunc(m.shown, func(r row) bool { return r.Repo != m.shown[0].Repo }) {
		repoWidth = min(m.width/6, 24)
	}
	const stateWidth, forWidth = 12, 4
	pullWidth := 6
	for _, r := range m.shown {
		pullWidth = max(pullWidth, ansi.StringWidth(r.pull())+1)
	}
	columns := func(style lipgloss.Style, mark, state, lasted, branch, repo, pull, latest string) string {
		line := cell(lasted, forWidth) + " " + cell(branch, branchWidth) + " "
		if repoWidth > 0 {
			line += cell(repo, repoWidth) + " "
		}
		line = style.Render(mark+cell(state, stateWidth)) + " " + line + cell(pull, pullWidth)
		return line + cell(latest, m.width-ansi.StringWidth(line))
	}
	lines := []string{faint.Render(columns(normal, "  ", "STATE", "FOR", "BRANCH", "REPOSITORY", "PR", "LATEST"))}
	if len(m.shown) == 0 {
		return append(lines, "  "+m.whyEmpty())
	}
	height, cursor := m.listHeight(), m.cursor()
	m.top = max(min(m.top, cursor, len(m.shown)-height), cursor-height+1, 0)
	for i, r := range m.shown[m.top : m.top+height] {
		style, mark := [...]lipgloss.Style{yellow, red, green, cyan, normal, faint}[r.urgency], "  "
		if m.top+i == cursor {
			style, mark = normal, "> "
		}
		line := columns(style, mark, r.state, duration.ShortHumanDuration(time.Since(r.since)), r.Branch(), r.Repo.Path, r.pull(), r.latest())
		if m.top+i == cursor {
			line = inverse.Render(line)
		}
		lines = append(lines, line)
	}
	return lines
}

func (m *model) whyEmpty() string {
	switch {
	case m.rows == nil:
		return "Asking the cluster…"
	case m.filter != "":
		return "Nothing matches. Press esc to see all."
	}
	return "There is no sandbox yet. Press n to give an agent a task."
}

func (m *model) paneHead() []string {
	r, ok := m.current()
	if !ok {
		return nil
	}
	line := faint.Render("─")
	for t := range tabs {
		if name := fmt.Sprint(int(t)+1, " ", t); t == m.pane.tab {
			line += bold.Render("[" + name + "]")
		} else {
			line += " " + name + " "
		}
		line += faint.Render("─")
	}
	place := fmt.Sprintf(" %d/%d ─", m.cursor()+1, len(m.shown))
	line += faint.Render(strings.Repeat("─", max(m.width-ansi.StringWidth(line+place), 0)) + place)

	notes := slices.DeleteFunc(append(summary.Progress(r.AgentSandbox), summary.Messages(r.Status.Agent), summary.Unsaved(r.Status.Agent)),
		func(note string) bool { return note == "" })
	if used := summary.Used(r.AgentSandbox); used.Tokens > 0 {
		notes = append(notes, used.String())
	}
	aside, task := "", "No task yet."
	if len(notes) > 0 {
		aside = " " + strings.Join(notes, "; ")
	}
	if given := r.agent().Task; given != "" {
		task = "Task: " + given
	}
	return []string{line, bold.Render(cell(task, m.width-len(aside))) + aside}
}

func (m *model) lastLine() string {
	keys := func(pairs ...string) (line string) {
		for pair := range slices.Chunk(pairs, 2) {
			line += bold.Render(pair[0]) + " " + pair[1] + "  "
		}
		return line
	}
	switch {
	case m.question != nil:
		return m.input.View()
	case m.outcome.failed:
		return red.Render(cell(m.outcome.text, m.width))
	case m.approving != nil:
		return "Allow: " + keys("h", "for an hour", "s", "this sandbox", "p", "whole project", "n", "say no", "esc", "later")
	case m.outcome.text != "":
		return cell(m.outcome.text, m.width)
	case m.helping:
		return "Press any key."
	}
	var pairs []string
	for _, b := range bindings() {
		if b.short != "" {
			pairs = append(pairs, b.shown, b.short)
		}
	}
	return keys(pairs...)
}

func help() []string {
	lines := []string{""}
	for _, b := range bindings() {
		if b.help != "" {
			lines = append(lines, "  "+bold.Render(fit(b.shown, 12))+b.help)
		}
	}
	return append(lines, "", "  PR: checks ✓ pass, ✗ fail, … run; + approved, - changes requested; r round")
}
