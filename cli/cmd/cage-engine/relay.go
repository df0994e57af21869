//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/internal/redirect"
)

const dialTimeout = 10 * time.Second

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func dial(address string) (net.Conn, error) { return net.DialTimeout("tcp", address, dialTimeout) }

// relay repeats in the pod's network each connection and DNS query that leaves n.
func (n network) relay() error {
	return n.do(func() error {
		redirected, tcpErr := net.Listen("tcp4", fmt.Sprint(hostAddress, ":", layout.RedirectPort))
		proxied, proxyErr := net.Listen("tcp4", loopback(layout.ProxyPort)) // For a container on the host's network that is given the agent's variables.
		queries, udpErr := net.ListenPacket("udp4", fmt.Sprint(hostAddress, ":", layout.DNSPort))
		if err := errors.Join(tcpErr, proxyErr, udpErr); err != nil {
			return err
		}
		go forward(redirected, dialOriginal)
		go forward(proxied, func(*net.TCPConn) (net.Conn, error) { return dial(loopback(layout.ProxyPort)) })
		go forwardQueries(queries)
		return nil
	})
}

// dialOriginal connects to where a redirected connection was going.
func dialOriginal(client *net.TCPConn) (net.Conn, error) {
	to, err := redirect.Destination(client)
	if err != nil {
		return nil, err
	}
	if to.Addr().String() == hostAddress {
		return dial(loopback(int(to.Port())))
	}
	return dial(to.String())
}

// forward joins each client to what connect gives, until the listener is closed.
func forward(listener net.Listener, connect func(client *net.TCPConn) (net.Conn, error)) {
	for {
		accepted, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // It is out of descriptors.
			continue
		}
		go func() {
			client := accepted.(*net.TCPConn)
			defer client.Close()
			server, err := connect(client)
			if err != nil {
				_ = client.SetLinger(0) // A reset is the nearest thing to a refusal.
				return
			}
			defer server.Close()
			done := make(chan struct{})
			go func() {
				pass(server.(*net.TCPConn), client)
				close(done)
			}()
			pass(client, server.(*net.TCPConn))
			<-done
		}()
	}
}

// pass copies one direction. A failure resets both, so that a reply which was cut does not look whole.
func pass(to, from *net.TCPConn) {
	if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
		_, _, _, _ = to.SetLinger(0), to.Close(), from.SetLinger(0), from.Close()
	}
}

// forwardQueries takes one at a time: the egress answers without asking anyone. A client asks again for what is lost.
func forwardQueries(clients net.PacketConn) {
	packet := make([]byte, 4096)
	ask := func(query []byte) (int, error) {
		egress, err := net.Dial("udp4", loopback(layout.DNSPort))
		if err != nil {
			return 0, err
		}
		defer egress.Close()
		if _, err := egress.Write(query); err != nil {
			return 0, err
		}
		_ = egress.SetDeadline(time.Now().Add(time.Second)) // It is open.
		return egress.Read(packet)
	}
	for {
		size, client, err := clients.ReadFrom(packet)
		if err == nil {
			size, err = ask(packet[:size])
		}
		if err == nil {
			_, _ = clients.WriteTo(packet[:size], client)
		}
	}
}
