package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/elazarl/goproxy"
	"golang.org/x/net/http/httpguts"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/internal/sigv4"
)

type exchangeKey struct{}

// newGoproxy builds the library's server from nothing: its constructor would
// bring a transport that verifies no certificate and obeys the environment.
// It never sees a CONNECT, so it never uses the CA that it bundles.
func newGoproxy() *goproxy.ProxyHttpServer {
	proxy := &goproxy.ProxyHttpServer{
		Logger:                 log.New(io.Discard, "", 0),
		KeepHeader:             true, // outbound has removed what must not go on.
		KeepDestinationHeaders: true,
	}
	proxy.OnRequest().DoFunc(func(r *http.Request, ctx *goproxy.ProxyCtx) (*http.Request, *http.Response) {
		ctx.RoundTripper = r.Context().Value(exchangeKey{}).(*exchange)
		return r, nil
	})
	return proxy
}

// forward sends the request and relays the reply.
func (x *exchange) forward(ctx context.Context) error {
	x.server.goproxy.ServeHTTP(replyWriter{x.w, x, ctx}, x.outbound(context.WithValue(ctx, exchangeKey{}, x)))
	return x.replyErr
}

// replyWriter passes on the origin's reply, and drops the bare 500 that goproxy writes when there is none.
type replyWriter struct {
	http.ResponseWriter
	exchange *exchange
	ctx      context.Context
}

func (w replyWriter) WriteHeader(status int) {
	if w.exchange.replying {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w replyWriter) Write(p []byte) (int, error) {
	if !w.exchange.replying {
		return len(p), nil
	}
	return w.ResponseWriter.Write(p)
}

func (w replyWriter) Flush() { w.ResponseWriter.(http.Flusher).Flush() }

// Hijack ties the connection to the exchange. Hijacking clears the deadlines by which
// a deny ends a request, and goproxy would wait for a client that never closes.
func (w replyWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		context.AfterFunc(w.ctx, func() { conn.Close() })
	}
	return conn, buffered, err
}

// RoundTrip is goproxy's way out.
func (x *exchange) RoundTrip(out *http.Request, _ *goproxy.ProxyCtx) (*http.Response, error) {
	reply, err := x.send(out)
	if err == nil {
		if err = x.adapt(out.Context(), reply); err != nil {
			reply.Body.Close()
		}
	}
	if err != nil {
		x.replyErr = err
		return nil, err
	}
	x.replying = true
	return reply, nil
}

func (x *exchange) send(out *http.Request) (*http.Response, error) {
	if x.call != nil {
		out = x.call.traced(out)
	}
	for _, swap := range x.swaps {
		if swap.Credential.AWS != nil {
			if err := sigv4.Sign(out, swap.Credential, x.server.options.Now()); err != nil {
				return nil, err
			}
		}
	}
	if !x.toForge() {
		return x.state.dialer.RoundTrip(x.route, out)
	}
	reply, err := x.server.forge.RoundTrip(out)
	// Only the dispatcher knows which requests are for the sandbox's own repositories.
	if err == nil && x.mayOweForge() && reply.Header.Get(refusal.RuleHeader) == policy.NoAnonymousReads {
		_, _ = io.Copy(io.Discard, reply.Body) // So that the connection serves again.
		reply.Body.Close()
		x.header = x.outboundHeader()
		if err := x.charge(); err != nil {
			return nil, err
		}
		reply, err = x.server.forge.RoundTrip(x.outbound(out.Context()))
	}
	if err != nil {
		return nil, fmt.Errorf("the sandbox's dispatcher did not answer: %w", err)
	}
	return reply, nil
}

// mayOweForge reports whether the request must be charged if the dispatcher would send it anonymously.
func (x *exchange) mayOweForge() bool {
	return x.anonymous.Rule == rules.Read && !x.charged && !x.isPushed()
}

// outbound builds the request that goes out, from parts that were all scanned and the swapped headers.
func (x *exchange) outbound(ctx context.Context) *http.Request {
	in, to := x.in, x.request
	target := &url.URL{
		Scheme: "http", Host: to.Authority(to.TLS),
		Path: in.URL.Path, RawPath: in.URL.RawPath, RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery,
	}
	out := &http.Request{Method: in.Method, URL: target, Host: in.Host, Header: x.header}
	switch {
	case x.toForge():
		out.Host = target.Host
		if x.mayOweForge() {
			out.Header.Set(policy.AnonymousReadsHeader, policy.AnonymousReadsAsk)
		} else if x.anonymous.Listed() || x.anonymous.Rule == rules.OpenMode || x.charged {
			out.Header.Set(policy.AnonymousReadsHeader, "1")
		}
	case to.TLS:
		target.Scheme = "https"
	}
	// net/url would canonicalText a path with a character such as "|" or "{" in it.
	wholeURL := !x.toForge() && !to.TLS && x.route.Proxied()
	if target.RawPath != "" && target.EscapedPath() != to.Path && !wholeURL && !strings.HasPrefix(to.Path, "//") && !strings.Contains(to.Path, " ") {
		target.Opaque = to.Path
	}
	switch {
	case x.isPushed():
		out.Body, out.ContentLength = in.Body, in.ContentLength
	case x.body != nil:
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(x.body.Reader()), nil }
		out.Body, out.ContentLength, out.Trailer = io.NopCloser(x.body.Reader()), x.body.Size(), in.Trailer
		if x.decision.Rule == rules.Registry {
			out.Trailer = nil
		}
		if len(out.Trailer) > 0 {
			out.ContentLength = -1
		}
	}
	if out.ContentLength == 0 {
		out.Body, out.GetBody = nil, nil
	}
	return out.WithContext(ctx)
}

func (x *exchange) outboundHeader() http.Header {
	header := maps.Clone(x.in.Header)
	wantsTrailers := httpguts.HeaderValuesContainsToken(header["Te"], "trailers")
	removeHopByHop(header)
	for name := range header {
		if strings.HasPrefix(name, "X-Cage-") || x.decision.Rule == rules.Registry && !rules.RegistryHeader(name) {
			delete(header, name)
		}
	}
	if x.decision.Rule == rules.Registry {
		header.Set("User-Agent", "cage")
	}
	if wantsTrailers {
		header.Set("Te", "trailers")
	}
	if _, ok := header["User-Agent"]; !ok {
		header.Set("User-Agent", "") // Or the transport adds its own.
	}
	if x.websocket {
		header.Set("Connection", "Upgrade")
		header.Set("Upgrade", "websocket")
		header.Del("Sec-WebSocket-Extensions") // A compressed message could not be scanned by itself.
	}
	if x.guarded {
		header.Del("Cookie") // A session is a key too, and could be someone else's.
	}
	for _, swap := range x.swaps {
		if swap.Name == "Authorization" && swap.Credential.Name == x.pullToken.credential.Name {
			swap.Value = "Bearer " + x.pullToken.value
		}
		header[swap.Name] = []string{swap.Value}
	}
	return header
}

func removeHopByHop(header http.Header) {
	for _, value := range header["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Te", "Transfer-Encoding", "Upgrade"} {
		delete(header, name)
	}
}
