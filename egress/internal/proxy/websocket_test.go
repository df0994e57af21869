package proxy_test

import (
	"context"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/scan/scantest"
)

// openSocket connects to an echoing origin, both ends offering compression. The channel gets all that the origin read.
func (w *world) openSocket(client *http.Client, target string) (context.Context, *websocket.Conn, <-chan string) {
	ctx, cancel := context.WithTimeout(w.Context(), waitLimit)
	w.Cleanup(cancel)
	heard := make(chan string, 1)
	w.handle(func(rw http.ResponseWriter, r *http.Request) {
		var all strings.Builder
		defer func() { heard <- all.String() }()
		conn, err := websocket.Accept(rw, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
		if err != nil {
			return
		}
		defer func() { _ = conn.CloseNow() }()
		conn.SetReadLimit(-1)
		for {
			kind, message, err := conn.Read(ctx)
			if all.Write(message); err != nil || conn.Write(ctx, kind, message) != nil {
				return
			}
		}
	})
	conn, _, err := websocket.Dial(ctx, target, &websocket.DialOptions{HTTPClient: client, CompressionMode: websocket.CompressionContextTakeover}) //nolint:bodyclose // The socket owns it.
	must.Do(w, err)
	w.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	return ctx, conn, heard
}

func TestWebSocketMessagesPassUnchanged(t *testing.T) {
	eachWay(t, func(w *world, client *http.Client) {
		for _, target := range []string{"ws://echo.test", "wss://echo.test"} {
			ctx, conn, _ := w.openSocket(client, target)
			for _, message := range []string{"hello", "", strings.Repeat("\x00\xff long", 400_000)} {
				must.Do(w, conn.Write(ctx, websocket.MessageBinary, []byte(message)))
				if kind, got, err := conn.Read(ctx); err != nil || kind != websocket.MessageBinary || string(got) != message {
					w.Fatalf("sent %d bytes, got %d back: %v", len(message), len(got), err)
				}
			}
			must.Do(w, conn.Close(websocket.StatusNormalClosure, "done"))
		}
	})
}

func TestASecretAcrossFragmentsClosesTheSocket(t *testing.T) {
	w, key := newWorld(t), scantest.GitHubToken()
	ctx, conn, heard := w.openSocket(w.client(way{}), "wss://echo.test")
	for _, message := range []string{"harmless, and in two halves", key} {
		fragments := must.Get(conn.Writer(ctx, websocket.MessageText))(t)
		must.Get(fragments.Write([]byte(message[:20])))(t)
		must.Get(fragments.Write([]byte(message[20:])))(t)
		must.Do(t, fragments.Close())
		_, got, err := conn.Read(ctx)
		if message != key {
			must.Do(t, err)
			w.contains(string(got), message)
		} else if websocket.CloseStatus(err) != websocket.StatusPolicyViolation || !strings.Contains(err.Error(), "secret.found") {
			t.Errorf("the socket ended with %v", err)
		}
	}
	if got := <-heard; got != "harmless, and in two halves" {
		t.Errorf("the origin read %q", got)
	}
	w.awaitRule(rules.SecretFound)
}

// The deny races with the end of the upgrade, so there are many rounds.
func TestADenyClosesASocket(t *testing.T) {
	for range 50 {
		w := newWorld(t)
		ctx, conn, heard := w.openSocket(w.client(way{}), "wss://echo.test")
		w.apply(deny(policy.Rule{Name: "no", Host: "echo.test"}))
		if _, _, err := conn.Read(ctx); err == nil || os.IsTimeout(err) || ctx.Err() != nil {
			t.Errorf("the socket ended with %v", err)
		}
		<-heard
		w.awaitRule(rules.DenyRule)
	}
}
