//go:build linux

package sshd_test

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// onTerminal runs ssh with the streams that are named on a terminal that answers status questions.
// It returns what the terminal showed, and what the other streams got.
func (l *lab) onTerminal(streams string, args ...string) (shown, piped string) {
	l.Helper()
	keyboard, device, err := pty.Open()
	l.must(err)
	defer keyboard.Close()
	_, err = term.MakeRaw(int(device.Fd()))
	l.must(err)
	var pipe strings.Builder
	cmd := l.command("ssh", args...)
	cmd.Stdout, cmd.Stderr = &pipe, &pipe
	if strings.Contains(streams, "in") {
		cmd.Stdin = device
	}
	if strings.Contains(streams, "out") {
		cmd.Stdout = device
	}
	if strings.Contains(streams, "err") {
		cmd.Stderr = device
	}
	l.must(cmd.Start())
	device.Close()
	for b := make([]byte, 1); err == nil; {
		if _, err = keyboard.Read(b); err == nil {
			if shown += string(b); strings.HasSuffix(shown, "\x1b[5n") {
				_, _ = io.WriteString(keyboard, "\x1b[0n")
			}
		}
	}
	l.must(cmd.Wait())
	return shown, pipe.String()
}

func TestATerminalIsGuardedAndAPipeGetsExactBytes(t *testing.T) {
	const sent, drawn = "\x1b[1ma\x1b]52;c;?\a\x1b[6n", "\x1b[1ma"
	l := newLab(t, "guard sshd")
	l.must(os.WriteFile(l.path("work/text"), []byte(sent), 0o600))
	for _, tt := range []struct{ streams, flag, command, shown, piped string }{
		{"in out err", "-t", "cat text", drawn + "\x1b[6n\x1b[5n", ""},
		{"out err", "-tt", "cat text", drawn, ""},
		{"in out err", "-T", "cat text", drawn, ""},
		{"in out err", "-T", "cat text >&2", drawn, ""},
		{"in err", "-T", "cat text; cat text >&2", drawn, sent},
		{"in out", "-T", "cat text; cat text >&2", drawn, sent},
	} {
		if shown, piped := l.onTerminal(tt.streams, "-q", tt.flag, "box", tt.command); shown != tt.shown || piped != tt.piped {
			t.Errorf("ssh %s %q, with %s on a terminal: it showed %q, and piped %q", tt.flag, tt.command, tt.streams, shown, piped)
		}
	}
}
