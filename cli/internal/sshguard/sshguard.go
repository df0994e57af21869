// Package sshguard stands between the user's ssh client and a sandbox's SSH server,
// on the user's machine. It ends both connections, and passes on only what it lists.
// So the sandbox can open nothing towards the client, whatever the client offers and
// whatever has become of the server.
package sshguard

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/refusal"
)

// The rules.
const (
	AgentForwarding  = "ssh.agent-forwarding"
	X11Forwarding    = "ssh.x11-forwarding"
	RemoteForwarding = "ssh.remote-forwarding"
)

// Guard relays one connection.
type Guard struct {
	// HostKey is what the client knows the guard by.
	HostKey ssh.Signer
	// Refused is told of each forwarding that the client asked for in vain. Calls can overlap.
	Refused func(*refusal.Error)

	client streams
}

// Serve returns when either connection ends: with nil if that is the client's. It closes both.
// Neither side logs in: the client started this process, and the Kubernetes API vouches for the sandbox.
func (g Guard) Serve(client, sandbox net.Conn) error {
	defer client.Close()
	g.client = streamsOf(os.Getppid())
	inner, offers, demands, err := ssh.NewClientConn(sandbox, "", &ssh.ClientConfig{User: "agent", HostKeyCallback: ssh.InsecureIgnoreHostKey()})
	if err != nil {
		return fmt.Errorf("reach the sandbox's ssh server: %w", err)
	}
	defer inner.Close()
	go ssh.DiscardRequests(demands)
	lost := make(chan struct{})
	go func() {
		for offer := range offers {
			_ = offer.Reject(ssh.Prohibited, "a sandbox cannot open a channel")
		}
		close(lost)
	}()

	config := &ssh.ServerConfig{NoClientAuth: true, ServerVersion: "SSH-2.0-cage"}
	config.AddHostKey(g.HostKey)
	_, channels, requests, err := ssh.NewServerConn(client, config)
	if err != nil {
		return fmt.Errorf("greet the ssh client: %w", err)
	}
	go func() {
		for request := range requests {
			g.refuse(request)
		}
	}()
	// Each session on a terminal holds it for reading, so that a sandbox that hangs up cannot cut short its end.
	var terminals sync.RWMutex
	for {
		select {
		case <-lost:
			terminals.Lock()
			defer terminals.Unlock()
			return fmt.Errorf("the sandbox ended the connection: %w", inner.Wait())
		case offer, more := <-channels:
			if !more {
				return nil
			}
			go g.open(offer, inner, terminals.RLocker())
		}
	}
}

func (g Guard) open(offer ssh.NewChannel, inner ssh.Conn, onTerminal sync.Locker) {
	if !slices.Contains([]string{"session", "direct-tcpip", "direct-streamlocal@openssh.com"}, offer.ChannelType()) {
		_ = offer.Reject(ssh.Prohibited, "cage passes only sessions and local forwarding")
		return
	}
	far, farRequests, err := inner.OpenChannel(offer.ChannelType(), offer.ExtraData())
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, reason(err))
		return
	}
	near, nearRequests, err := offer.Accept()
	if err != nil {
		far.Close()
		return
	}
	if offer.ChannelType() == "session" {
		g.session(near, far, nearRequests, farRequests, onTerminal)
		return
	}
	go func() {
		defer far.Close()
		input := pump(far, func() { _, _ = io.Copy(far, near) })
		ssh.DiscardRequests(nearRequests)
		<-input
	}()
	output := pump(near, func() { _, _ = io.Copy(near, far) })
	ssh.DiscardRequests(farRequests)
	<-output
	near.Close()
}

// pump runs a copy, and then tells to that no more data comes.
func pump(to ssh.Channel, transfer func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		transfer()
		_ = to.CloseWrite() // It may be closed already.
		close(done)
	}()
	return done
}

func (g Guard) refuse(request *ssh.Request) {
	switch request.Type {
	case "auth-agent-req@openssh.com", "agent-req":
		g.Refused(&refusal.Error{Rule: AgentForwarding, What: "agent forwarding",
			Why: "the coding agent could sign with your keys", Hint: "git in the sandbox needs no key: it pushes over https"})
	case "x11-req":
		g.Refused(&refusal.Error{Rule: X11Forwarding, What: "X11 forwarding",
			Why: "the coding agent could read your screen and keyboard", Hint: "forward a port with -L, and use a browser or a VNC viewer"})
	case "tcpip-forward", "streamlocal-forward@openssh.com":
		g.Refused(&refusal.Error{Rule: RemoteForwarding, What: "remote forwarding",
			Why: "it would be a way out of the sandbox that passes no rule and no scan", Hint: `-L and -D work; allow a host with "cage allow"`})
	}
	_ = request.Reply(false, nil)
}

// reason is why the sandbox opened no channel. ssh prints it.
func reason(err error) string {
	if refused, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return plain.Clip(refused.Message, 200)
	}
	return plain.Clip(err.Error(), 200)
}
