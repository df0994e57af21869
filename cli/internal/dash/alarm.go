package dash

import (
	"context"
	"fmt"
	"html"
	"io"
	"os/exec"
	"runtime"
	"time"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/internal/notice"
)

// alarm rings the bell and tells the desktop when a sandbox newly needs its user.
type alarm struct {
	queue *notice.Queue
	// known is nil before the first look: what was there already is no news.
	known map[string]*v1alpha1.AgentSandbox
}

func newAlarm(o Options) *alarm {
	return &alarm{queue: notice.New(func(text string) {
		if !o.Quiet {
			_, _ = io.WriteString(o.Out, "\a") // The dashboard notices a terminal that has gone.
			_ = notifyDesktop(text)            // There may be no desktop.
		}
	})}
}

func (a *alarm) look(all []cluster.Sandbox) {
	known := make(map[string]*v1alpha1.AgentSandbox, len(all))
	for _, s := range all {
		known[s.Name] = s.AgentSandbox
		if before := a.known[s.Name]; before != nil && before != s.AgentSandbox {
			var texts []string
			for _, call := range s.NewCalls(before) {
				texts = append(texts, call.Text)
			}
			a.queue.Add(plain.Line(fmt.Sprintf("%s (%s)", s.Branch(), s.Repo.Path)), texts...)
		}
	}
	a.known = known
}

func notifyDesktop(text string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if runtime.GOOS == "darwin" {
		const show = `display notification (item 1 of argv) with title "cage"`
		return exec.CommandContext(ctx, "osascript", "-e", "on run argv", "-e", show, "-e", "end run", text).Run()
	}
	return exec.CommandContext(ctx, "notify-send", "--app-name=cage", "--", "cage", html.EscapeString(text)).Run() // The body is markup.
}

// browse opens a page of the git host's.
func browse(s cluster.Sandbox) error {
	pr := s.Status.PullRequest
	if pr == nil {
		return fmt.Errorf("%s has no pull request", s.Branch())
	}
	program := "xdg-open"
	if runtime.GOOS == "darwin" {
		program = "open"
	}
	if err := exec.Command(program, fmt.Sprint(s.Repo.URL(), "/pull/", pr.Number)).Run(); err != nil {
		return fmt.Errorf("open %s: %w", pr.URL, err)
	}
	return nil
}
