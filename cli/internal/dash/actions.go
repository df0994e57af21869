package dash

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/summary"
)

// question takes a line from the user. Each is about the sandbox that was selected when it was asked.
type question struct {
	// then gets the line. changed, if set, gets it after each key.
	then    func(string) tea.Cmd
	changed func(string)
	// yesNo takes one key instead.
	yesNo bool
}

func (m *model) ask(prompt string, q question) tea.Cmd {
	m.question, m.input.Prompt = &q, ansi.Truncate(plain.Line(prompt), m.width*2/3, "…")+" "
	m.input.Reset()
	m.input.SetWidth(max(m.width-ansi.StringWidth(m.input.Prompt)-1, 1))
	return m.input.Focus()
}

func (m *model) answerQuestion(key tea.KeyPressMsg) tea.Cmd {
	q, line := m.question, strings.TrimSpace(m.input.Value())
	switch name := key.String(); {
	case q.yesNo && name == "y", !q.yesNo && name == "enter" && line != "":
		m.question = nil
		return q.then(line)
	case q.yesNo, name == "enter", name == "esc", name == "ctrl+c":
		if m.question = nil; q.changed != nil {
			q.changed("")
		}
		return nil
	}
	return m.edit(key)
}

func (m *model) edit(msg tea.Msg) (cmd tea.Cmd) {
	if m.input, cmd = m.input.Update(msg); m.question.changed != nil {
		m.question.changed(m.input.Value())
	}
	return cmd
}

func (m *model) askFilter() tea.Cmd {
	filter := func(words string) {
		m.filter = words
		m.applyFilter()
	}
	filter("")
	return m.ask("Filter:", question{then: func(string) tea.Cmd { return nil }, changed: filter})
}

// inBackground runs a use case while the dashboard goes on, and shows its outcome.
func (m *model) inBackground(r row, meanwhile string, do func(sandbox.Sandbox) (string, error)) tea.Cmd {
	m.outcome = outcome{text: r.Branch() + ": " + meanwhile + "…"}
	return func() tea.Msg {
		said, err := do(m.svc.Open(r.Sandbox))
		return outcomeOf(r.Branch()+": "+said, err)
	}
}

// onTerminal hands the terminal to a command of cage's, and shows its error when the dashboard is back.
func (m *model) onTerminal(said string, args ...string) tea.Cmd {
	var stderr bytes.Buffer
	cmd := m.options.Cage(args...)
	cmd.Stderr = io.MultiWriter(os.Stderr, &stderr)
	return tea.ExecProcess(cmd, func(err error) tea.Msg {
		if _, words, found := strings.Cut(stderr.String(), agentcmd.ErrorPrefix); err != nil && found {
			err = errors.New(strings.ReplaceAll(strings.TrimSpace(words), "\ncage: hint:", ";"))
		}
		return outcomeOf(said, err)
	})
}

// repoOf names a sandbox's repository for --repo. One with no git host is found by the folder that the user is in.
func repoOf(r repo.Repo) string {
	if r.IsLocal() {
		return "--repo=."
	}
	return "--repo=" + r.URL()
}

func (m *model) attach(r row) tea.Cmd { return m.onTerminal("", "attach", r.Name) }

func (m *model) message(r row) tea.Cmd {
	return m.ask("Message to "+r.Branch()+":", question{then: func(text string) tea.Cmd {
		return m.inBackground(r, "sending", func(s sandbox.Sandbox) (string, error) {
			message, err := sandbox.Message(text)
			if err != nil {
				return "", err
			}
			run, err := s.Send(m.ctx, message)
			return summary.Sent(run), err
		})
	}})
}

func (m *model) interrupt(r row) tea.Cmd {
	return m.inBackground(r, "interrupting", func(s sandbox.Sandbox) (string, error) { return "interrupted", s.Interrupt(m.ctx, false) })
}

func (m *model) stop(r row) tea.Cmd {
	if r.Stopped() {
		return m.inBackground(r, "starting", func(s sandbox.Sandbox) (string, error) { return "ready", s.Start(m.ctx) })
	}
	return m.ask("Stop "+r.Branch()+"? Its files are kept. y/n", question{yesNo: true, then: func(string) tea.Cmd {
		return m.inBackground(r, "stopping", func(s sandbox.Sandbox) (string, error) { return "stopped", s.Stop(m.ctx) })
	}})
}

func (m *model) open(r row) tea.Cmd {
	return m.inBackground(r, "opening the pull request", func(s sandbox.Sandbox) (string, error) { return "opened", browse(s.Sandbox) })
}

// newTask takes the repository of the checkout or of --repo, or else that of the selected sandbox.
func (m *model) newTask() tea.Cmd {
	selected, _ := m.current()
	target := cmp.Or(m.svc.Place.Any(), selected.Repo)
	if target == (repo.Repo{}) || (target.IsLocal() && !m.svc.Place.Is(target)) {
		m.outcome = outcome{"for a new task, open the dashboard in a checkout, or with --repo", true}
		return nil
	}
	return m.ask("New branch of "+target.Path+":", question{then: func(branch string) tea.Cmd {
		if err := repo.CheckBranch(branch); err != nil {
			m.outcome = outcomeOf("", err)
			return nil
		}
		return m.ask("Task for "+branch+":", question{then: func(task string) tea.Cmd {
			return m.onTerminal(branch+": the agent has its task", repoOf(target), "run", "--detach", "--", branch, task)
		}})
	}})
}
