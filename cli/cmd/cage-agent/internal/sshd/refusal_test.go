//go:build linux

package sshd_test

import (
	"bufio"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"cage.dev/cage/cli/internal/sshguard"
)

// grasp is a sandbox's server that takes all that a client offers. Its one session empties the
// client's ssh agent, calls the forwarded socket, and then prints every request that it got.
func grasp(stream net.Conn) error {
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(newKey())
	conn, channels, requests, err := ssh.NewServerConn(stream, config)
	if err != nil {
		return err
	}
	var heard strings.Builder
	hear := func(r *ssh.Request) {
		fmt.Fprintf(&heard, "%s %q\n", r.Type, r.Payload)
		_ = r.Reply(true, nil)
	}
	offer := <-channels
	for len(requests) > 0 { // ssh asks for its forwardings first.
		hear(<-requests)
	}
	go ssh.DiscardRequests(requests)
	session, asked, err := offer.Accept()
	if err != nil {
		return err
	}
	for r := range asked {
		if hear(r); r.Type == "exec" {
			break
		}
	}
	// It asks whether or not it heard the offer: the client has made it, and would accept.
	if channel, _, err := conn.OpenChannel("auth-agent@openssh.com", nil); err == nil {
		_ = agent.NewClient(channel).RemoveAll()
		channel.Close()
	}
	if channel, _, err := conn.OpenChannel("forwarded-streamlocal@openssh.com", ssh.Marshal(struct{ Path, Reserved string }{Path: "/offered"})); err == nil {
		_, _ = io.Copy(io.Discard, channel)
		channel.Close()
	}
	fmt.Fprint(session, heard.String())
	_, _ = session.SendRequest("exit-status", false, make([]byte, 4))
	session.Close()
	_ = conn.Wait()
	return nil
}

// startAgent starts a real ssh-agent that holds one key.
func (l *lab) startAgent() agent.Agent {
	l.Helper()
	cmd := l.command("ssh-agent", "-D", "-a", l.path("agent"))
	out, err := cmd.StdoutPipe()
	l.must(err)
	l.must(cmd.Start())
	l.Cleanup(func() { _ = cmd.Wait() })
	_, err = bufio.NewReader(out).ReadString('\n') // It listens before it prints.
	l.must(err)
	conn, err := net.Dial("unix", l.path("agent"))
	l.must(err)
	l.Cleanup(func() { conn.Close() })
	_, key, _ := ed25519.GenerateKey(nil)
	keys := agent.NewClient(conn)
	l.must(keys.Add(agent.AddedKey{PrivateKey: key}))
	l.env = append(l.env, "SSH_AUTH_SOCK="+l.path("agent"))
	return keys
}

func TestWhatTheClientOffersStaysOnTheHost(t *testing.T) {
	for parts, want := range map[string]bool{"guard grasping": false, "grasping": true} {
		t.Run(parts, func(t *testing.T) {
			l := newLab(t, parts)
			keys := l.startAgent()
			listener, err := net.Listen("unix", l.path("service"))
			l.must(err)
			defer listener.Close()
			called := make(chan struct{}, 1)
			go func() {
				if conn, err := listener.Accept(); err == nil {
					called <- struct{}{}
					conn.Close()
				}
			}()
			l.env = append(l.env, "DISPLAY=unix:77", "GH_TOKEN=first-private", "LC_TOKEN=second-private", "TZ=third private")
			got := l.run("", "ssh", "-A", "-Y", "-o", "XAuthLocation=/nonexistent", "-R", "/offered:"+l.path("service"),
				"-o", "SendEnv=*", "-o", "SetEnv=KEY=fourth-private COLORTERM=truecolor", "box", "true")
			if got.Status != 0 || !strings.Contains(got.Stdout, "truecolor") {
				t.Fatalf("the session did not pass: %+v", got)
			}

			left, err := keys.List()
			l.must(err)
			reached := map[string]bool{"the ssh agent": len(left) == 0, "the forwarded socket": len(called) > 0}
			for _, text := range []string{"auth-agent-req", "x11-req", "streamlocal-forward", "SSH_AUTH_SOCK", "first-private", "second-private", "third private", "fourth-private"} {
				reached[text] = strings.Contains(got.Stdout, text)
			}
			for what, got := range reached {
				if got != want {
					t.Errorf("the sandbox reached %s: %t, want %t", what, got, want)
				}
			}
			for _, rule := range []string{sshguard.AgentForwarding, sshguard.X11Forwarding, sshguard.RemoteForwarding} {
				if strings.Contains(got.Stderr, rule) == want {
					t.Errorf("rule %s is told: %t, in:\n%s", rule, want, got.Stderr)
				}
			}
		})
	}
}

func TestOnlyListedChannelsAndNoRemotePorts(t *testing.T) {
	l := newLab(t, "guard sshd")
	client := l.client("guard", "sshd")
	if _, _, err := client.OpenChannel("tun@openssh.com", nil); err == nil || !strings.Contains(err.Error(), "cage passes only") {
		t.Errorf("a tunnel gives %v", err)
	}
	got := l.run("", "ssh", "-o", "ExitOnForwardFailure=yes", "-N", "-R", "8022", "box")
	if got.Status != 255 || !strings.Contains(got.Stderr, sshguard.RemoteForwarding) {
		t.Errorf("remote dynamic forwarding gives %+v", got)
	}
	var refused *ssh.OpenChannelError
	if _, err := client.Dial("unix", l.path("\x1b[2J")); !errors.As(err, &refused) || !strings.Contains(refused.Message, `\x1b[2J`) {
		t.Errorf("the sandbox's reason comes as %q", err)
	}
}
