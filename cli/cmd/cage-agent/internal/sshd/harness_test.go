//go:build linux

package sshd_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/cli/cmd/cage-agent/internal/sshd"
	"cage.dev/cage/cli/internal/duplex"
	"cage.dev/cage/cli/internal/sshguard"
)

// waitLimit bounds each program. It is no measure of speed.
const waitLimit = 2 * time.Minute

// The test binary is also ssh's ProxyCommand: "proxy DIR PART...".
func TestMain(m *testing.M) {
	if len(os.Args) < 4 || os.Args[1] != "proxy" {
		os.Exit(m.Run())
	}
	if err := serve(duplex.Join(os.Stdin, os.Stdout), os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// serve runs a chain of parts, in which "guard" stands before "sshd" or "grasping".
func serve(stream net.Conn, dir string, parts []string) error {
	switch parts[0] {
	case "sshd":
		return sshd.Server{Shell: []string{"/bin/sh"}, Dir: filepath.Join(dir, "work"), Home: filepath.Join(dir, "home")}.Serve(stream)
	case "grasping":
		return grasp(stream)
	}
	near, far := pipe()
	go func() { _ = serve(far, dir, parts[1:]) }()
	guard := sshguard.Guard{HostKey: newKey(), Refused: func(r *refusal.Error) { fmt.Fprint(os.Stderr, r.Text()) }}
	return guard.Serve(stream, near)
}

// pipe has a buffer, which net.Pipe lacks: both ends of an ssh connection speak first.
func pipe() (net.Conn, net.Conn) {
	aIn, bOut, _ := os.Pipe() // A failure shows as an error of the connection.
	bIn, aOut, _ := os.Pipe()
	return duplex.Join(aIn, aOut), duplex.Join(bIn, bOut)
}

func newKey() ssh.Signer {
	_, key, _ := ed25519.GenerateKey(nil) // Neither fails.
	signer, _ := ssh.NewSignerFromKey(key)
	return signer
}

// lab is a folder with a configuration for OpenSSH, whose host "box" is a chain of parts.
type lab struct {
	*testing.T
	dir string
	env []string
}

func newLab(t *testing.T, parts string) *lab {
	t.Helper()
	t.Parallel()
	dir, err := os.MkdirTemp("", "ssh") // Short enough for Unix sockets.
	l := &lab{T: t, dir: dir, env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}}
	l.must(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	self, err := os.Executable()
	l.must(err)
	l.must(os.Mkdir(l.path("work"), 0o755))
	l.must(os.Mkdir(l.path("home"), 0o755))
	l.write("config", fmt.Sprintf("ProxyCommand '%s' proxy '%s' %s\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nIdentityFile none\nLogLevel ERROR\n", self, dir, parts))
	return l
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) write(name, content string) {
	l.Helper()
	l.must(os.WriteFile(l.path(name), []byte(content), 0o600))
}

func (l *lab) read(name string) string {
	l.Helper()
	content, err := os.ReadFile(l.path(name))
	l.must(err)
	return string(content)
}

func (l *lab) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(l.Context(), waitLimit)
	l.Cleanup(cancel)
	if program != "ssh-agent" {
		args = append([]string{"-F", l.path("config")}, args...)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = l.dir, l.env
	return cmd
}

type result struct {
	Stdout, Stderr string
	Status         int
}

func (l *lab) run(stdin, program string, args ...string) result {
	l.Helper()
	var stdout, stderr strings.Builder
	cmd := l.command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		l.Fatalf(`%v; "make tools" installs it`, err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// client is a connection through the chain from Go's own client, which can do what OpenSSH does only on a terminal.
func (l *lab) client(parts ...string) *ssh.Client {
	l.Helper()
	near, far := pipe()
	go func() { _ = serve(far, l.dir, parts) }()
	conn, channels, requests, err := ssh.NewClientConn(near, "", &ssh.ClientConfig{HostKeyCallback: ssh.InsecureIgnoreHostKey()})
	l.must(err)
	hung := time.AfterFunc(waitLimit, func() { conn.Close() })
	l.Cleanup(func() { hung.Stop(); conn.Close() })
	return ssh.NewClient(conn, channels, requests)
}
