//go:build linux

package sshd_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/crypto/ssh"
)

// noise is larger than an ssh channel's window.
func noise() string {
	data := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func TestCommands(t *testing.T) {
	l := newLab(t, "guard sshd")
	for _, tt := range []struct {
		name, stdin string
		args        []string
		want        result
	}{
		{"streams and status", "in", []string{"box", "cat; echo err >&2; exit 7"}, result{"in", "err\n", 7}},
		{"folder", "", []string{"box", `basename "$PWD"`}, result{Stdout: "work\n"}},
		{"signal", "", []string{"box", "kill -TERM $$"}, result{Status: 143}},
		{"input left unread", noise(), []string{"box", "echo done"}, result{Stdout: "done\n"}},
		{"much data both ways", noise(), []string{"box", "cat"}, result{Stdout: noise()}},
		{"errors after the output has ended", "", []string{"box", "exec >&-; echo late >&2"}, result{Stderr: "late\n"}},
		{"a script on stdin, as VS Code sends", "echo $((6*7))\n", []string{"-T", "box", "sh"}, result{Stdout: "42\n"}},
		{"all of a terminal's output", "", []string{"-tt", "box", "head -c 300000 /dev/zero"}, result{Stdout: strings.Repeat("\x00", 300000)}},
		{"a job that keeps the terminal", "", []string{"-tt", "box", "trap '' HUP; cat <&1 & printf left"}, result{Stdout: "left"}},
	} {
		if got := l.run(tt.stdin, "ssh", tt.args...); got != tt.want {
			t.Errorf("%s: got status %d, %d bytes %.40q, and %q", tt.name, got.Status, len(got.Stdout), got.Stdout, got.Stderr)
		}
	}
	if got := l.run("", "ssh", "-s", "box", "unknown"); got.Status != 255 {
		t.Errorf("an unknown subsystem gives %+v", got)
	}
}

func TestFiles(t *testing.T) {
	l := newLab(t, "guard sshd")
	l.write("sent", noise())
	for _, args := range [][]string{
		{"sftp", "-q", "-b", "-", "box"},
		{"scp", "-s", "sent", "box:~/copied"},
		{"scp", "-s", "-r", "box:folder", "fetched"},
	} {
		if got := l.run("mkdir folder\nput sent folder/a\nrename folder/a folder/b\n", args[0], args[1:]...); got.Status != 0 {
			t.Fatalf("%s gives %+v", args, got)
		}
	}
	for _, name := range []string{"home/folder/b", "home/copied", "fetched/b"} {
		if l.read(name) != noise() {
			t.Errorf("%s differs from what was sent", name)
		}
	}
	if got := l.run("", "scp", "-s", "box:missing", "."); got.Status == 0 {
		t.Error("a missing file was copied")
	}
}

func TestTerminal(t *testing.T) {
	l := newLab(t, "")
	l.must(syscall.Mkfifo(l.path("work/ended"), 0o600))
	// Under nohup the shell would be born deaf to the signal. In a pod, the first process undoes that in the same way.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	session, err := l.client("guard", "sshd").NewSession()
	l.must(err)
	l.must(session.RequestPty("vt220", 40, 120, ssh.TerminalModes{ssh.ECHO: 0, ssh.ONLCR: 0}))
	in, inErr := session.StdinPipe()
	out, outErr := session.StdoutPipe()
	l.must(errors.Join(inErr, outErr, session.Start(`trap 'trap "" HUP; echo hung up >ended; exit' HUP; echo $TERM; while read _; do stty size; done; sleep 120 & wait`)))
	lines := bufio.NewScanner(out)
	next := func() string { lines.Scan(); return lines.Text() }
	size := func() string { fmt.Fprintln(in, "not echoed"); return next() }
	got := []string{next(), size()}
	_, err = session.SendRequest("window-change", true, ssh.Marshal(struct{ Columns, Rows, Width, Height uint32 }{Columns: 160, Rows: 50}))
	l.must(err)
	got = append(got, size())
	l.must(session.Close())
	if diff := cmp.Diff([]string{"vt220", "40 120", "50 160", "hung up\n"}, append(got, l.read("work/ended"))); diff != "" {
		t.Error(diff)
	}
}

func TestQuickSessionsShareAConnection(t *testing.T) {
	l := newLab(t, "")
	client, outcomes := l.client("guard", "sshd"), make(chan error)
	const sessions = 30
	for i := range sessions {
		go func() {
			session, err := client.NewSession()
			var out []byte
			if err == nil {
				out, err = session.Output(fmt.Sprint("printf ", i))
			}
			if err == nil && string(out) != fmt.Sprint(i) {
				err = fmt.Errorf("session %d printed %q", i, out)
			}
			outcomes <- err
		}()
	}
	for range sessions {
		if err := <-outcomes; err != nil {
			t.Error(err)
		}
	}
}

func TestLocalForwardingPassesEachEndOfInput(t *testing.T) {
	l := newLab(t, "")
	client := l.client("guard", "sshd")
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": l.path("socket")} {
		listener, err := net.Listen(network, address)
		l.must(err)
		go func() {
			if conn, err := listener.Accept(); err == nil {
				all, _ := io.ReadAll(conn)
				_, _ = conn.Write(all)
				conn.Close()
			}
		}()
		conn, err := client.Dial(network, listener.Addr().String())
		l.must(err)
		_, err = io.WriteString(conn, noise())
		l.must(errors.Join(err, conn.(ssh.Channel).CloseWrite()))
		if back, err := io.ReadAll(conn); err != nil || string(back) != noise() {
			t.Errorf("%s: %d bytes came back: %v", network, len(back), err)
		}
		listener.Close()
	}
}
