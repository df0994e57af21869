package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/egress/internal/coding"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/internal/socket"
)

type copyBuffer = [32 << 10]byte

// cloneBuffer passes on a repository, which a new sandbox waits for, in few system calls.
const cloneBuffer = 1 << 20

// adapt readies the origin's reply for the client.
func (x *exchange) adapt(ctx context.Context, reply *http.Response) error {
	if reply.StatusCode == http.StatusSwitchingProtocols {
		return x.openSocket(ctx, reply)
	}
	removeHopByHop(reply.Header)
	if !x.toForge() {
		reply.Header.Del(refusal.RuleHeader) // Only cage speaks for cage.
	}
	for _, name := range []string{"Content-Type", "Date"} {
		if _, ok := reply.Header[name]; !ok {
			reply.Header[name] = nil // Or the server makes one up.
		}
	}
	body := &replyBody{exchange: x, reply: reply, Reader: reply.Body, Closer: reply.Body}
	bodiless := reply.Body == http.NoBody || x.in.Method == http.MethodHead ||
		reply.StatusCode == http.StatusNoContent || reply.StatusCode == http.StatusNotModified
	if body.masked = x.guarded && len(rules.Bound(x.state.policy, x.request.Host)) > 0; body.masked {
		x.maskFields(reply.Header)
	}
	if body.masked && !bodiless {
		content, err := coding.Decode(reply.Body, reply.Header["Content-Encoding"])
		if err != nil {
			return fmt.Errorf("its reply cannot be checked for an echoed credential: %w", err)
		}
		if _, coded := reply.Header["Content-Encoding"]; coded {
			reply.Header.Del("Content-Encoding")
			reply.Header.Del("Content-Length")
			reply.ContentLength = -1
		}
		body.Reader = x.state.masker.Reader(content)
	}
	var err error
	if body.Reader, err = x.noteModelReply(reply, body.Reader); err != nil {
		return err
	}
	if !bodiless && (len(x.swaps) > 0 || x.charged) && x.state.policy.Engine {
		if body.Reader, err = x.keepPullToken(reply, body.Reader); err != nil {
			return err
		}
	}
	if x.call != nil {
		body.Reader = x.call.reads(reply, body.Reader)
	}
	if x.charged {
		body.Reader = x.learn(reply, body.Reader)
	}
	if reply.Body != http.NoBody {
		reply.Body = body
	}
	return nil
}

func (x *exchange) maskFields(fields http.Header) {
	for _, values := range fields {
		for i, value := range values {
			values[i] = x.state.masker.String(value)
		}
	}
}

// replyBody keeps the error that goproxy would swallow, and passes on each piece as it comes.
type replyBody struct {
	io.Reader
	io.Closer
	exchange *exchange
	reply    *http.Response
	masked   bool
}

// WriteTo is what goproxy's io.Copy calls.
func (b *replyBody) WriteTo(w io.Writer) (int64, error) {
	pooled := b.exchange.server.buffers.Get().(*copyBuffer)
	defer b.exchange.server.buffers.Put(pooled)
	buffer := pooled[:]
	if b.exchange.toForge() && strings.HasSuffix(b.exchange.request.Path, policy.CloneEndpoint) && b.reply.StatusCode == http.StatusOK {
		buffer = make([]byte, cloneBuffer)
	}
	flusher, _ := w.(http.Flusher) // For a reply of unknown length, w flushes by itself.
	var total int64
	for {
		n, err := b.Read(buffer)
		if call := b.exchange.call; call != nil && (err != nil || total+int64(n) == b.reply.ContentLength) {
			call.cut = err != nil && err != io.EOF //nolint:errorlint // Only the bare EOF is a clean end.
			call.end()                             // Before the client can see that it has.
		}
		if n > 0 {
			if _, writeErr := w.Write(buffer[:n]); writeErr != nil {
				err = writeErr
			}
		}
		total += int64(n)
		switch {
		case err == io.EOF: //nolint:errorlint // Only the bare EOF is a clean end.
			// An HTTP/2 reply whose trailers are all empty would never end.
			maps.DeleteFunc(b.reply.Trailer, func(_ string, values []string) bool { return len(values) == 0 })
			if b.masked {
				b.exchange.maskFields(b.reply.Trailer)
			}
			return total, nil
		case err != nil:
			b.exchange.replyErr, b.reply.Trailer = err, nil
			return total, err
		case flusher != nil && total != b.reply.ContentLength:
			flusher.Flush()
		}
	}
}

func newBuffers() *sync.Pool {
	return &sync.Pool{New: func() any { return new(copyBuffer) }}
}

// openSocket puts the scanning relay between the origin and goproxy, which would pass raw bytes.
func (x *exchange) openSocket(ctx context.Context, reply *http.Response) error {
	origin, ok := reply.Body.(io.ReadWriteCloser)
	if !ok || !x.websocket || !strings.EqualFold(reply.Header.Get("Upgrade"), "websocket") || reply.Header.Get("Sec-WebSocket-Extensions") != "" {
		return errors.New("it switched to a protocol that was not asked for")
	}
	outer, inner := net.Pipe()
	reply.Body = outer
	context.AfterFunc(ctx, func() {
		inner.Close()
		origin.Close()
	})
	var refuseOnce sync.Once // A control frame's refusal also fails the message around it.
	go socket.Relay(inner, origin, func(message io.Reader, send func(io.Reader, int64) error) error {
		err := x.approveMessage(ctx, message, send)
		if d, ok := errors.AsType[*denial](err); ok && ctx.Err() == nil {
			refuseOnce.Do(func() { x.server.recordDenial(x.about, d) })
		}
		return err
	})
	return nil
}
