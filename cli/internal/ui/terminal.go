// Package ui is the user's terminal: messages, questions, tables, colour, and sessions in a sandbox.
package ui

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/dialog"
	"cage.dev/cage/cli/internal/hint"
)

// Terminal is a dialog.User on the standard streams. Data goes to Out, and the rest to Err.
type Terminal struct {
	In       *os.File
	Out, Err *Stream
	// Yes answers every question.
	Yes bool

	spinner   *spinner
	firstStep time.Time
}

// New returns a Terminal, which must be closed.
func New(in *os.File, out, errOut io.Writer, getenv func(string) string) *Terminal {
	s := &spinner{out: errOut}
	return &Terminal{In: in, spinner: s, Out: &Stream{out: out, spinner: s, getenv: getenv}, Err: &Stream{out: errOut, spinner: s, getenv: getenv}}
}

// Close ends the line of the last step.
func (t *Terminal) Close() { t.spinner.stop() }

func (t *Terminal) Say(format string, args ...any) { t.Err.Line(format, args...) }

func (t *Terminal) Warn(format string, args ...any) { t.Say("cage: warning: "+format, args...) }

func (t *Terminal) Log() io.Writer { return t.Err }

// Step prints name with the time since the first step. On a terminal it spins until anything else is printed.
func (t *Terminal) Step(name string) {
	t.firstStep = cmp.Or(t.firstStep, time.Now())
	line := plain.Line(fmt.Sprintf("[%4.0fs] %s", time.Since(t.firstStep).Seconds(), name))
	if len(line)+2 < t.Err.Width() {
		t.spinner.start(line)
	} else {
		fmt.Fprintln(t.Err, line)
	}
}

func (t *Terminal) ShowDiff(lines []string) {
	for _, line := range lines {
		fmt.Fprintln(t.Err, t.Err.PaintDiff(plain.Line(line)))
	}
}

// CanAsk reports whether there is someone to answer.
func (t *Terminal) CanAsk() bool { return term.IsTerminal(int(t.In.Fd())) }

// Confirm takes anything but a yes for a no.
func (t *Terminal) Confirm(ctx context.Context, question string) error {
	if t.Yes {
		return nil
	}
	if !t.CanAsk() {
		return hint.With(dialog.ErrNoTerminal, "run this on a terminal, or add --yes")
	}
	fmt.Fprint(t.Err, question+" [y/N] ")
	answer, err := interruptibly(ctx, func() ([]byte, error) { return bufio.NewReader(t.In).ReadBytes('\n') })
	if err != nil || !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return dialog.ErrDeclined
	}
	return nil
}

// ReadSecret reads up to limit bytes from In. On a terminal it prompts, and hides what is typed.
func (t *Terminal) ReadSecret(ctx context.Context, prompt string, limit int64) (string, error) {
	if !t.CanAsk() {
		return ReadText(ctx, t.In, limit)
	}
	fd := int(t.In.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	fmt.Fprint(t.Err, prompt)
	defer fmt.Fprintln(t.Err)
	defer func() { _ = term.Restore(fd, state) }() // Ctrl-C must not leave the echo off.
	return interruptibly(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
}

// ReadText reads up to limit bytes. A file saved on Windows may start with a byte-order mark, and be UTF-16.
func ReadText(ctx context.Context, r io.Reader, limit int64) (string, error) {
	return interruptibly(ctx, func() ([]byte, error) {
		return io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), limit))
	})
}

// interruptibly returns early when ctx ends, since a read from a terminal cannot be cancelled.
func interruptibly(ctx context.Context, read func() ([]byte, error)) (string, error) {
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		return string(text), err
	}
}
