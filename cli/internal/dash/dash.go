// Package dash is the dashboard: all sandboxes on one screen, those that need their user first.
package dash

import (
	"context"
	"errors"
	"io"
	"os/exec"

	tea "charm.land/bubbletea/v2"

	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/dialog"
	"cage.dev/cage/cli/internal/sandbox"
)

type Options struct {
	In  io.Reader
	Out io.Writer
	// Quiet leaves out the bell and the desktop.
	Quiet bool
	// Cage returns cage itself, for the commands that take the terminal for a while.
	Cage func(args ...string) *exec.Cmd
}

// Run shows the dashboard until the user leaves it.
func Run(ctx context.Context, svc sandbox.Service, o Options, more ...tea.ProgramOption) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	svc.User = silent{}
	m := newModel(ctx, &svc, o)
	program := tea.NewProgram(m, append(more, tea.WithInput(o.In), tea.WithOutput(o.Out), tea.WithContext(ctx), tea.WithoutSignalHandler())...)
	m.send = program.Send
	go follow(ctx, &svc, newAlarm(o), program.Send)
	if _, err := program.Run(); !errors.Is(err, tea.ErrProgramKilled) || ctx.Err() == nil {
		return err
	}
	return nil
}

// fleet is the sandboxes as they were last known, and why that may be out of date.
type fleet struct {
	all  []cluster.Sandbox
	lost error
}

// follow raises the alarm also while the screen takes no news, as during an attach. That gets only the latest.
func follow(ctx context.Context, svc *sandbox.Service, a *alarm, send func(tea.Msg)) {
	latest := make(chan fleet, 1)
	defer close(latest)
	go func() {
		for f := range latest {
			send(f)
		}
	}()
	_ = svc.Follow(ctx, func(all []cluster.Sandbox, lost error) error { // It ends only with ctx.
		if lost == nil {
			a.look(all)
		}
		select {
		case <-latest:
		default:
		}
		latest <- fleet{all, lost}
		return nil
	})
}

// silent is the user of the use cases, whose outcome the dashboard shows by itself.
type silent struct{}

func (silent) Step(string)                           {}
func (silent) Say(string, ...any)                    {}
func (silent) Warn(string, ...any)                   {}
func (silent) ShowDiff([]string)                     {}
func (silent) Confirm(context.Context, string) error { return dialog.ErrNoTerminal }
func (silent) Log() io.Writer                        { return io.Discard }
