package ui

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"
	"k8s.io/client-go/tools/remotecommand"

	"cage.dev/cage/cli/internal/termguard"
)

// Interactive reports whether both In and Out are a terminal.
func (t *Terminal) Interactive() bool { return t.CanAsk() && t.Out.IsTerminal() }

// guarded makes a terminal safe for what a sandbox writes. A pipe or a file gets exact bytes.
func (s *Stream) guarded() io.Writer {
	if s.IsTerminal() {
		return termguard.NewFilter(s)
	}
	return s
}

// Session hands the user's streams to a program in a sandbox, with a terminal if they have one.
func (t *Terminal) Session(ctx context.Context, run func(context.Context, remotecommand.StreamOptions) error) error {
	if !t.Interactive() {
		return run(ctx, remotecommand.StreamOptions{Stdin: t.In, Stdout: t.Out.guarded(), Stderr: t.Err.guarded()})
	}
	t.spinner.stop()
	state, err := term.MakeRaw(int(t.In.Fd()))
	if err != nil {
		return fmt.Errorf("set up the terminal: %w", err)
	}
	defer func() { _ = term.Restore(int(t.In.Fd()), state) }() // It fails only if the terminal has gone.
	out := t.Out.out.(*os.File)
	session := termguard.NewSession(t.In, out)
	defer session.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sizes := resizes{out: out, changed: make(chan os.Signal, 1), done: ctx.Done()}
	sizes.changed <- syscall.SIGWINCH
	signal.Notify(sizes.changed, syscall.SIGWINCH)
	defer signal.Stop(sizes.changed)
	return run(ctx, remotecommand.StreamOptions{Stdin: session, Stdout: session, Tty: true, TerminalSizeQueue: sizes})
}

// resizes gives the terminal's size at first, and whenever it changes.
type resizes struct {
	out     *os.File
	changed chan os.Signal
	done    <-chan struct{}
}

func (r resizes) Next() *remotecommand.TerminalSize {
	select {
	case <-r.done:
		return nil
	case <-r.changed:
	}
	width, height, err := term.GetSize(int(r.out.Fd()))
	if err != nil {
		return nil
	}
	return &remotecommand.TerminalSize{Width: uint16(width), Height: uint16(height)}
}
