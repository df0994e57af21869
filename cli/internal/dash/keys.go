package dash

import (
	"slices"

	tea "charm.land/bubbletea/v2"
)

// binding is a key, in the order of the help.
type binding struct {
	keys []string
	// shown is how the keys are written, and short their word in the last line, if they are there.
	shown, short, help string
	do                 func(*model) tea.Cmd
}

func bindings() []binding {
	just := func(do func(*model)) func(*model) tea.Cmd {
		return func(m *model) tea.Cmd { do(m); return nil }
	}
	move := func(by int) func(*model) tea.Cmd { return just(func(m *model) { m.moveTo(m.cursor() + by) }) }
	show := func(t tab) func(*model) tea.Cmd { return just(func(m *model) { m.pane.tab = t }) }
	turn := func(by tab) func(*model) tea.Cmd {
		return just(func(m *model) { m.pane.tab = (m.pane.tab + by) % tabs })
	}
	scroll := func(by int) func(*model) tea.Cmd {
		return just(func(m *model) { m.pane.scroll(by*max(m.paneHeight()-1, 1), m.paneHeight()) })
	}
	const far = 1 << 20
	return []binding{
		{[]string{"enter"}, "enter", "attach", "attach to the agent; Ctrl-b d comes back", selected((*model).attach)},
		{[]string{"m"}, "m", "message", "send the agent a message", selected((*model).message)},
		{[]string{"a"}, "a", "approve", "answer what the agent has asked for", selected((*model).approve)},
		{[]string{"i"}, "i", "", "interrupt the agent's turn", selected((*model).interrupt)},
		{[]string{"s"}, "s", "stop", "stop the sandbox, or start a stopped one", selected((*model).stop)},
		{[]string{"n"}, "n", "new", "give a new task to a new sandbox", (*model).newTask},
		{[]string{"o"}, "o", "PR", "open the pull request in your browser", selected((*model).open)},
		{[]string{"/"}, "/", "filter", "filter by branch, repository, state or task; esc shows all", (*model).askFilter},
		{[]string{"esc"}, "", "", "", just(func(m *model) { m.filter = ""; m.applyFilter() })},
		{[]string{"down", "j"}, "↓ ↑ j k", "", "choose a sandbox; g and G go to the first and the last", move(1)},
		{[]string{"up", "k"}, "", "", "", move(-1)},
		{[]string{"home", "g"}, "", "", "", move(-far)},
		{[]string{"end", "G"}, "", "", "", move(far)},
		{[]string{"tab", "right", "l"}, "tab 1-4", "", "choose a pane; r loads it again", turn(1)},
		{[]string{"shift+tab", "left", "h"}, "", "", "", turn(tabs - 1)},
		{[]string{"1"}, "", "", "", show(screenTab)},
		{[]string{"2"}, "", "", "", show(diffTab)},
		{[]string{"3"}, "", "", "", show(refusalsTab)},
		{[]string{"4"}, "", "", "", show(pullTab)},
		{[]string{"r"}, "", "", "", just(func(m *model) { m.pane.reloads++ })},
		{[]string{"pgdown", "space", "ctrl+d"}, "pgdn pgup", "", "scroll the pane; space and b do too", scroll(1)},
		{[]string{"pgup", "b", "ctrl+u"}, "", "", "", scroll(-1)},
		{[]string{"?"}, "?", "help", "show these keys", just(func(m *model) { m.helping = true })},
		{[]string{"q"}, "q", "", "leave; the agents go on", func(*model) tea.Cmd { return tea.Quit }},
	}
}

func selected(do func(*model, row) tea.Cmd) func(*model) tea.Cmd {
	return func(m *model) tea.Cmd {
		if r, ok := m.current(); ok {
			return do(m, r)
		}
		return nil
	}
}

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	m.outcome = outcome{}
	switch {
	case key.String() == "ctrl+c" && m.question == nil:
		return tea.Quit
	case m.question != nil:
		return m.answerQuestion(key)
	case m.approving != nil:
		return m.answerRequest(key.String())
	case m.helping:
		m.helping = false
		return nil
	}
	for _, b := range bindings() {
		if slices.Contains(b.keys, key.String()) {
			return b.do(m)
		}
	}
	return nil
}
