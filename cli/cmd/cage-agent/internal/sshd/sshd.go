//go:build linux

// Package sshd is the SSH server inside a sandbox. It serves one connection, which
// the Kubernetes API has authenticated already. The agent can tamper with it, so it
// guards nothing: package sshguard does that, on the user's machine.
package sshd

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"strconv"

	"golang.org/x/crypto/ssh"
)

// Server runs sessions as the user that it runs as.
type Server struct {
	// Shell is the argv of a shell, to which "-l" or "-c COMMAND" is added.
	Shell []string
	// Dir is where shells and commands start.
	Dir string
	// Home is where sftp starts: scp sends "~/x" as "x".
	Home string
}

// Serve returns when the connection ends.
func (s Server) Serve(stream net.Conn) error {
	_, key, _ := ed25519.GenerateKey(nil) // It never fails.
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return fmt.Errorf("make a host key: %w", err)
	}
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	conn, channels, requests, err := ssh.NewServerConn(stream, config)
	if err != nil {
		return fmt.Errorf("start ssh: %w", err)
	}
	defer conn.Close()
	go ssh.DiscardRequests(requests)
	for offer := range channels {
		if offer.ChannelType() == "session" {
			go s.session(offer)
		} else {
			go forward(offer)
		}
	}
	return nil
}

// forward joins a channel to a port or a Unix socket. The firewall treats the connection like any other of the agent's.
func forward(offer ssh.NewChannel) {
	conn, err := dial(offer)
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	sent := make(chan struct{})
	go func() {
		_, _ = io.Copy(conn, channel) // Either side may hang up.
		if half, ok := conn.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
		close(sent)
	}()
	go func() {
		ssh.DiscardRequests(requests) // It returns when the client closes the channel.
		<-sent
		conn.Close()
	}()
	_, _ = io.Copy(channel, conn)
	_ = channel.CloseWrite()
	<-sent
}

func dial(offer ssh.NewChannel) (net.Conn, error) {
	var to struct {
		Address string
		Rest    []byte `ssh:"rest"`
	}
	var port struct {
		Number uint32
		Origin []byte `ssh:"rest"`
	}
	switch kind := offer.ChannelType(); {
	case ssh.Unmarshal(offer.ExtraData(), &to) != nil:
	case kind == "direct-streamlocal@openssh.com":
		return net.Dial("unix", to.Address)
	case kind == "direct-tcpip" && ssh.Unmarshal(to.Rest, &port) == nil:
		return net.Dial("tcp", net.JoinHostPort(to.Address, strconv.Itoa(int(port.Number))))
	}
	return nil, fmt.Errorf("cannot open a channel of type %q", offer.ChannelType())
}
