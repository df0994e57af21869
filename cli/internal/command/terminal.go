package command

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"
	"k8s.io/client-go/tools/remotecommand"

	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/termguard"
)

// terminal returns Out's file if both it and In are a terminal.
func (a *app) terminal() (*os.File, bool) {
	return fileOf(a.Out), isTerminal(a.Out) && isTerminal(a.In)
}

func isTerminal(stream io.Writer) bool {
	file := fileOf(stream)
	return file != nil && term.IsTerminal(int(file.Fd()))
}

// fileOf returns the file that a stream ends in, or nil.
func fileOf(stream io.Writer) *os.File {
	switch stream := stream.(type) {
	case *spinner:
		return fileOf(stream.out)
	case guardedTerminal:
		return stream.file
	case *os.File:
		return stream
	}
	return nil
}

// guardedTerminal is a terminal behind the filter.
type guardedTerminal struct {
	io.Writer
	file *os.File
}

// guarded makes a terminal safe for what a sandbox wrote. A pipe or a file gets exact bytes.
func guarded(stream io.Writer) io.Writer {
	if !isTerminal(stream) {
		return stream
	}
	return guardedTerminal{termguard.NewFilter(stream), fileOf(stream)}
}

// runIn runs cage-agent in the sandbox on the person's streams, with a terminal if they have one.
func (a *app) runIn(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, args ...string) error {
	out, ok := a.terminal()
	if !ok {
		return c.Exec(ctx, s, args, remotecommand.StreamOptions{Stdin: a.In, Stdout: guarded(a.Out), Stderr: guarded(a.Err)})
	}
	state, err := term.MakeRaw(int(a.In.Fd()))
	if err != nil {
		return fmt.Errorf("set up the terminal: %w", err)
	}
	defer func() { _ = term.Restore(int(a.In.Fd()), state) }() // It fails only if the terminal has gone.
	session := termguard.NewSession(a.In, out)
	defer session.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sizes := resizes{out: out, changed: make(chan os.Signal, 1), done: ctx.Done()}
	sizes.changed <- syscall.SIGWINCH
	signal.Notify(sizes.changed, syscall.SIGWINCH)
	defer signal.Stop(sizes.changed)
	return c.Exec(ctx, s, args, remotecommand.StreamOptions{Stdin: session, Stdout: session, Tty: true, TerminalSizeQueue: sizes})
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

// interruptibly returns early when ctx ends, since a read from a terminal cannot be cancelled.
func interruptibly(ctx context.Context, read func() (string, error)) (string, error) {
	type result struct {
		text string
		err  error
	}
	done := make(chan result, 1)
	go func() {
		text, err := read()
		done <- result{text, err}
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case r := <-done:
		return r.text, r.err
	}
}
