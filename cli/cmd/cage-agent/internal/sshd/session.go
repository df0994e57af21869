//go:build linux

package sshd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

// The statuses that shells use.
const (
	cannotRun = 126
	signalled = 128
)

// session is one channel, which runs one program.
type session struct {
	Server
	channel  ssh.Channel
	env      []string
	terminal *terminal
	process  *os.Process
	started  bool
}

// job waits for what a request started, and returns its exit status.
type job func() int

func (s Server) session(offer ssh.NewChannel) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	current := &session{Server: s, channel: channel}
	for request := range requests {
		wait, ok := current.handle(request)
		_ = request.Reply(ok, nil) // Before the job can close the channel.
		if wait != nil {
			current.started = true
			go current.finish(wait)
		}
	}
	if current.terminal != nil {
		current.terminal.hangUp()
	}
}

func (s *session) finish(wait job) {
	status := struct{ Status uint32 }{uint32(wait())}
	// These fail only if the client has gone.
	_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(status))
	_ = s.channel.CloseWrite()
	_ = s.channel.Close()
}

func (s *session) handle(request *ssh.Request) (wait job, ok bool) {
	var text struct{ Value string }
	var variable struct{ Name, Value string }
	isText := ssh.Unmarshal(request.Payload, &text) == nil
	switch kind := request.Type; {
	case kind == "window-change" && s.terminal != nil:
		return nil, s.terminal.resize(request.Payload) == nil
	case kind == "signal" && isText && s.process != nil:
		signal := unix.SignalNum("SIG" + text.Value)
		return nil, signal != 0 && s.process.Signal(signal) == nil
	case s.started:
	case kind == "env" && ssh.Unmarshal(request.Payload, &variable) == nil:
		s.env = append(s.env, variable.Name+"="+variable.Value)
		return nil, true
	case kind == "pty-req" && s.terminal == nil:
		s.terminal, _ = openTerminal(request.Payload) // The client says that it got none.
		return nil, s.terminal != nil
	case kind == "shell":
		return s.start("-l"), true
	case kind == "exec" && isText:
		return s.start("-c", text.Value), true
	case kind == "subsystem" && text.Value == "sftp":
		return s.serveFiles, true
	}
	return nil, false
}

func (s *session) start(args ...string) job {
	cmd := exec.Command(s.Shell[0], slices.Concat(s.Shell[1:], args)...)
	cmd.Dir, cmd.Env = s.Dir, append(os.Environ(), s.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	launch := startOnPipes
	if s.terminal != nil {
		launch = s.terminal.start
	}
	wait, err := launch(cmd, s.channel)
	if err != nil {
		return func() int { return s.fail(err, cannotRun) }
	}
	s.process = cmd.Process
	return func() int {
		wait()
		if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return signalled + int(status.Signal())
		}
		return cmd.ProcessState.ExitCode()
	}
}

func startOnPipes(cmd *exec.Cmd, channel ssh.Channel) (wait func(), err error) {
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	stdin, err := cmd.StdinPipe() // As cmd.Stdin, the channel would make Wait wait for the end of the input.
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	go func() {
		_, _ = io.Copy(stdin, channel) // A program need not read it all.
		stdin.Close()
	}()
	return func() { _ = cmd.Wait() }, nil
}

func (s *session) serveFiles() int {
	server, err := sftp.NewServer(keptOpen{s.channel}, sftp.WithServerWorkingDirectory(s.Home))
	if err == nil {
		err = server.Serve()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return s.fail(err, 1)
	}
	return 0
}

// keptOpen leaves a channel open for the exit status, without which scp reports a failure.
type keptOpen struct{ ssh.Channel }

func (k keptOpen) Close() error { return k.CloseWrite() }

func (s *session) fail(err error, status int) int {
	fmt.Fprintln(s.channel.Stderr(), "cage: error:", err)
	return status
}
