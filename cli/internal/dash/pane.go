package dash

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"cage.dev/cage/api/agentcmd"
)

type tab int

const (
	screenTab tab = iota
	diffTab
	refusalsTab
	pullTab
	tabs
)

func (t tab) String() string { return [...]string{"Screen", "Diff", "Refusals", "Pull request"}[t] }

const (
	// settle keeps a walk through the list from asking every sandbox on the way.
	settle     = 150 * time.Millisecond
	retryPause = 2 * time.Second
	maxLines   = 20000
)

// subject is what a pane shows. It is loaded again when its version changes, and never by the clock.
type subject struct {
	name    string
	tab     tab
	version string
	width   int
}

// content is a pane's lines, as the sandbox gave them.
type content struct {
	subject
	lines []string
}

type pane struct {
	tab     tab
	reloads int
	subject subject
	cancel  context.CancelFunc
	lines   []string
	// offset counts lines from the top or, for the screen, from the bottom.
	offset int
}

func (p *pane) take(c content) {
	if c.subject == p.subject {
		p.lines = c.lines
	}
}

func (p *pane) scroll(by, height int) {
	if p.tab == screenTab {
		by = -by
	}
	p.offset = max(min(p.offset+by, len(p.lines)-height), 0)
}

func (p *pane) view(height int) (lines []string) {
	start := max(min(p.offset, len(p.lines)-height), 0)
	if p.tab == screenTab {
		start = max(len(p.lines)-height-start, 0)
	}
	for _, line := range p.lines[start:min(start+height, len(p.lines))] {
		lines = append(lines, p.tab.paint(line))
	}
	return lines
}

// paint makes a line inert. Only the agent's screen keeps colours of its own.
func (t tab) paint(line string) string {
	style := normal
	switch {
	case t == screenTab:
		return coloursOnly(line)
	case strings.HasPrefix(line, "# "), t == diffTab && strings.HasPrefix(line, "diff "):
		style = bold
	case t != diffTab:
	case strings.HasPrefix(line, "+"):
		style = green
	case strings.HasPrefix(line, "-"):
		style = red
	case strings.HasPrefix(line, "@"):
		style = cyan
	}
	return style.Render(inert(line))
}

func (m *model) wanted() (subject, row) {
	r, ok := m.current()
	if !ok {
		return subject{}, r
	}
	version := fmt.Sprint(r.Status.Phase, r.Stopped(), r.Status.PodName, m.pane.reloads)
	switch agent := r.agent(); m.pane.tab {
	case diffTab:
		version += fmt.Sprint(agent.Turn, agent.State, agent.Uncommitted, agent.Unpushed, r.Status.LastPush)
	case refusalsTab:
		version += fmt.Sprint(r.Status.Refusals, r.Status.Requests)
	case pullTab:
		version += fmt.Sprint(r.Status.PullRequest, r.Status.LastPush)
	}
	return subject{r.Name, m.pane.tab, version, m.width}, r
}

// loadPane starts to load the pane, if it is to show something else.
func (m *model) loadPane() {
	p := &m.pane
	want, r := m.wanted()
	if want == p.subject {
		return
	}
	if p.cancel != nil {
		p.cancel()
	}
	if want.name != p.subject.name || want.tab != p.subject.tab {
		p.lines, p.offset = nil, 0
	}
	if p.subject = want; want.name == "" {
		return
	}
	ctx, cancel := context.WithCancel(m.ctx)
	p.cancel = cancel
	show := func(text string) {
		lines := strings.SplitN(strings.TrimRight(text, " \n"), "\n", maxLines+1)
		if len(lines) > maxLines {
			lines[maxLines] = "# The rest is too long to show here."
		}
		m.send(content{want, lines})
	}
	go func() {
		for pause := settle; ; pause = min(max(retryPause, 2*pause), time.Minute) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			err := load(ctx, m.svc.Open(r.Sandbox), want.tab, want.width, show)
			if err != nil && ctx.Err() == nil {
				show(outcomeOf("", err).text)
			}
			if err == nil || errors.Is(err, agentcmd.ErrUnknown) {
				return
			}
		}
	}()
}
