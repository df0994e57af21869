package sshguard

import (
	"io"
	"regexp"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"

	"cage.dev/cage/cli/internal/termguard"
)

var shortWord = regexp.MustCompile(`^[\w=/:+-]{0,40}$`)

// session relays a shell, a command or a subsystem. No data moves until the client has
// started one, since only then is it known whether the output is bound for a terminal.
func (g Guard) session(near, far ssh.Channel, nearRequests, farRequests <-chan *ssh.Request, onTerminal sync.Locker) {
	// A quick command must not close the channel before the client hears that it started.
	var asking sync.Mutex
	var input, output <-chan struct{}
	go func() {
		defer far.Close()
		pty := false
		for request := range nearRequests {
			asking.Lock()
			if pty = pty || request.Type == "pty-req"; input == nil && slices.Contains([]string{"shell", "exec", "subsystem"}, request.Type) {
				input, output = g.connect(near, far, pty, request.Type == "subsystem", onTerminal)
			}
			g.ask(far, request)
			asking.Unlock()
		}
		if input != nil {
			<-input
		}
	}()
	for request := range farRequests {
		if request.Type == "exit-status" && len(request.Payload) == 4 {
			_, _ = near.SendRequest(request.Type, false, request.Payload)
		}
		_ = request.Reply(false, nil)
	}
	asking.Lock()
	defer asking.Unlock()
	if output != nil {
		<-output
	}
	near.Close()
}

// connect starts the copies between the client and the sandbox, and tells when each way has ended.
func (g Guard) connect(near, far ssh.Channel, pty, subsystem bool, onTerminal sync.Locker) (input, output <-chan struct{}) {
	var keys io.Reader = near
	var out, errs io.Writer = near, near.Stderr()
	end := func() {}
	filtered := pty || g.client.out == terminal || (g.client.out == unknown && !subsystem)
	switch {
	case pty && (g.client.in != other || g.client.out == other): // An editor's terminal is behind two pipes.
		onTerminal.Lock()
		both := termguard.NewSession(near, near)
		keys, out = both, both
		end = func() {
			defer onTerminal.Unlock()
			_ = both.Close() // It fails only if the client has gone.
		}
	case filtered:
		out = termguard.NewFilter(near)
	}
	switch {
	case pty || (filtered && g.client.err != other):
		// ssh writes each stream in pieces of its own choosing, so two on one terminal could splice a sequence.
		errs = out
	case g.client.err != other:
		errs = termguard.NewFilter(errs)
	}
	return pump(far, func() { _, _ = io.Copy(far, keys) }), pump(near, func() {
		defer end()
		var copies sync.WaitGroup
		copies.Go(func() { _, _ = io.Copy(errs, far.Stderr()) })
		_, _ = io.Copy(out, far)
		copies.Wait()
	})
}

func (g Guard) ask(far ssh.Channel, request *ssh.Request) {
	if !passes(request) {
		g.refuse(request)
		return
	}
	ok, _ := far.SendRequest(request.Type, request.WantReply, request.Payload)
	_ = request.Reply(ok, nil)
}

// passes reports whether a request of the client's may reach the sandbox. The locale
// does not: LC_* is where people put what they want carried, and images lack most locales.
func passes(request *ssh.Request) bool {
	if request.Type != "env" {
		return slices.Contains([]string{"pty-req", "window-change", "shell", "exec", "subsystem", "signal"}, request.Type)
	}
	var variable struct{ Name, Value string }
	return ssh.Unmarshal(request.Payload, &variable) == nil && shortWord.MatchString(variable.Value) &&
		slices.Contains([]string{"COLORTERM", "NO_COLOR", "TZ", "GIT_PROTOCOL"}, variable.Name)
}
