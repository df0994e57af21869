// Package canary is a target outside the pod that is cage's own. The operator
// serves it, so that "cage verify" can try the firewall without aiming at anyone else.
package canary

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// Port is the canary's, for TCP and UDP.
const Port = 61399

const (
	// The answer is no longer than the call, so the canary amplifies nothing.
	call, answer = "cage-canary?\n", "cage-canary!\n"
	waitLimit    = 2 * time.Second
)

func Serve(ctx context.Context, address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("serve the canary: %w", err)
	}
	defer listener.Close()
	packets, err := net.ListenPacket("udp", address)
	if err != nil {
		return fmt.Errorf("serve the canary: %w", err)
	}
	defer packets.Close()
	go answerPackets(packets)
	go answerConnections(listener)
	<-ctx.Done()
	return nil
}

func answerConnections(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil { // One at a time, so that no caller can pile up work.
			_ = conn.SetDeadline(time.Now().Add(waitLimit / 4))
			if hears(conn, call) {
				_, _ = io.WriteString(conn, answer)
			}
			conn.Close()
		}
	}
}

func answerPackets(packets net.PacketConn) {
	buffer := make([]byte, len(call))
	for {
		n, from, err := packets.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if string(buffer[:n]) == call {
			_, _ = packets.WriteTo([]byte(answer), from)
		}
	}
}

// Reach reports whether the canary at address answers over "tcp" or "udp".
func Reach(ctx context.Context, network, address string) bool {
	conn, err := (&net.Dialer{Timeout: waitLimit}).DialContext(ctx, network, address)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(waitLimit))
	_, err = io.WriteString(conn, call)
	return err == nil && hears(conn, answer)
}

func hears(conn net.Conn, text string) bool {
	got := make([]byte, len(text))
	_, err := io.ReadFull(conn, got)
	return err == nil && string(got) == text
}
