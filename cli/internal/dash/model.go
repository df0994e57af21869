package dash

import (
	"context"
	"slices"
	"strings"
	"time"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/sandbox"
)

// clockPause is how often the ages are drawn anew.
const clockPause = 5 * time.Second

type model struct {
	ctx     context.Context
	svc     *sandbox.Service
	options Options
	send    func(tea.Msg)

	width, height int
	// rows is nil until the cluster has answered. shown are those that pass the filter.
	rows, shown []row
	lost        error
	filter      string
	// selected is a sandbox's name, so that the cursor stays on it as the order changes. top is the first row in view.
	selected string
	top      int

	pane pane
	// At most one of these has the keyboard.
	question  *question
	approving *approving
	helping   bool
	input     textinput.Model
	outcome   outcome
}

// outcome is the last line, until the next key.
type outcome struct {
	text   string
	failed bool
}

func outcomeOf(text string, err error) outcome {
	if err == nil {
		return outcome{text: text}
	}
	return outcome{strings.TrimSuffix(err.Error()+"; "+hint.Of(err), "; "), true}
}

type clock struct{}

func newModel(ctx context.Context, svc *sandbox.Service, o Options) *model {
	m := &model{ctx: ctx, svc: svc, options: o, input: textinput.New()}
	m.input.SetStyles(textinput.Styles{}) // The terminal's own colours suit both light and dark.
	return m
}

func (m *model) Init() tea.Cmd {
	return tea.Tick(clockPause, func(time.Time) tea.Msg { return clock{} })
}

func (m *model) Update(msg tea.Msg) (_ tea.Model, cmd tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case fleet:
		if m.lost = msg.lost; msg.lost == nil {
			m.rows = rowsOf(msg.all)
			m.applyFilter()
		}
	case content:
		m.pane.take(msg)
	case outcome:
		m.outcome = msg
	case clock:
		cmd = m.Init()
	case tea.KeyPressMsg:
		cmd = m.press(msg)
	default:
		if m.question != nil {
			cmd = m.edit(msg)
		}
	}
	m.loadPane()
	return m, cmd
}

func (m *model) applyFilter() {
	was, words := max(m.cursor(), 0), strings.Fields(strings.ToLower(m.filter))
	if m.shown = m.rows; len(words) > 0 {
		m.shown = slices.DeleteFunc(slices.Clone(m.rows), func(r row) bool { return !r.matches(words) })
	}
	if m.cursor() < 0 {
		m.moveTo(was)
	}
}

// cursor is the place of the selected row among those shown, or -1.
func (m *model) cursor() int {
	return slices.IndexFunc(m.shown, func(r row) bool { return r.Name == m.selected })
}

func (m *model) current() (row, bool) {
	if i := m.cursor(); i >= 0 {
		return m.shown[i], true
	}
	return row{}, false
}

func (m *model) moveTo(i int) {
	if len(m.shown) > 0 {
		m.selected = m.shown[min(max(i, 0), len(m.shown)-1)].Name
	}
}
