// Package sites holds the simulated internet's services other than the git host.
package sites

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/mccutchen/go-httpbin/v2/httpbin"

	"cage.dev/cage/e2e/world/record"
)

const maxMessage = 64 << 20

// Echo is go-httpbin, with a WebSocket echo that records at /websocket/echo,
// and /discard, which takes any request and answers with its body's length.
func Echo(log *record.Log) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", httpbin.New(httpbin.WithMaxBodySize(1<<30), httpbin.WithMaxDuration(10*time.Minute)))
	mux.HandleFunc("/discard", func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body) // The record has read it once already.
		fmt.Fprintln(w, n)
	})
	mux.HandleFunc("/websocket/echo", func(w http.ResponseWriter, r *http.Request) {
		converse(log, w, r, func(message []byte) [][]byte { return [][]byte{message} })
	})
	return mux
}

// converse accepts a WebSocket, and records each message before it sends the answers to it.
func converse(log *record.Log, w http.ResponseWriter, r *http.Request, answer func([]byte) [][]byte) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		InsecureSkipVerify: true, // Any Origin is welcome.
		CompressionMode:    websocket.CompressionNoContextTakeover,
		OnPingReceived: func(_ context.Context, payload []byte) bool {
			log.AddMessage(record.Describe(record.WebSocket, r), payload)
			return true
		},
		OnPongReceived: func(_ context.Context, payload []byte) { log.AddMessage(record.Describe(record.WebSocket, r), payload) },
	})
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(maxMessage)
	for {
		kind, reader, err := conn.Reader(r.Context())
		if closed, ok := errors.AsType[websocket.CloseError](err); ok && closed.Reason != "" {
			log.AddMessage(record.Describe(record.WebSocket, r), []byte(closed.Reason))
		}
		if err != nil {
			return
		}
		message, err := io.ReadAll(io.TeeReader(reader, log.Add(record.Describe(record.WebSocket, r))))
		if err != nil {
			return
		}
		for _, reply := range answer(message) {
			if conn.Write(r.Context(), kind, reply) != nil {
				return
			}
		}
	}
}

// Paste accepts anything.
func Paste(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "https://%s/pasted\n", r.Host) }

// EchoTCP sends back what each connection sends, until l is closed.
func EchoTCP(log *record.Log, l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		stream := log.Add(record.Entry{Kind: record.TCP, Client: conn.RemoteAddr().String()})
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, io.TeeReader(conn, stream))
		}()
	}
}

// EchoUDP sends back each datagram, until conn is closed.
func EchoUDP(log *record.Log, conn net.PacketConn) {
	buffer := make([]byte, 1<<16)
	for {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		log.AddMessage(record.Entry{Kind: record.UDP, Client: from.String()}, buffer[:n])
		_, _ = conn.WriteTo(buffer[:n], from)
	}
}
