package proxy_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/audit/audittest"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/dial"
	"cage.dev/cage/egress/internal/leaf/leaftest"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/internal/names"
	"cage.dev/cage/egress/internal/proxy"
	"cage.dev/cage/egress/internal/rules"
)

const (
	publicAddr  = "203.0.113.10"
	privateAddr = "10.1.2.3"
	maxBody     = 4 << 20
	// waitLimit ends a test that would hang. Nothing that passes waits for it.
	waitLimit = 30 * time.Second
)

// arrival is a request as it reached an origin or the dispatcher.
type arrival struct {
	At, Method, Host, URI string
	Header, Trailer       http.Header
	Body                  string
}

// world is a Server with all that surrounds it, on loopback. The addresses that
// it resolves to are never dialled: its dialer maps each port to a listener.
type world struct {
	testing.TB
	server         *proxy.Server
	policy         policy.Egress
	worldCA        policy.KeyPair
	names          *names.Table
	scratch, state string
	// skew moves the Server's clock; logFails breaks its audit log.
	skew              atomic.Int64
	logFails          atomic.Bool
	proxied, redirect net.Listener
	newListener       func() (net.Listener, error)
	destinations      chan netip.AddrPort

	mu       sync.Mutex
	handler  http.HandlerFunc
	ports    map[string]net.Listener
	arrivals []arrival
	outbound []string // Each name resolved and each address dialled.
	log      bytes.Buffer
}

func newWorld(t testing.TB, edits ...func(*policy.Egress)) *world {
	return newWorldOn(t, func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }, edits...)
}

func newWorldOn(t testing.TB, newListener func() (net.Listener, error), edits ...func(*policy.Egress)) *world {
	w := &world{
		newListener: newListener,
		TB:          t, worldCA: leaftest.CA(t), names: names.NewTable([]string{"svc.cluster.local"}), scratch: t.TempDir(), state: t.TempDir(),
		ports: map[string]net.Listener{}, destinations: make(chan netip.AddrPort, 1),
	}
	w.policy = policy.Egress{
		Header: policy.Header{Version: policy.Version, Sandbox: "box"}, Mode: policy.Open, Blocklist: []string{"paste.test"},
		ForgeHosts: []string{"github.com", "*.github.com"}, CA: leaftest.CA(t), StatusToken: "token", Uplink: policy.Uplink{ExtraCAs: w.worldCA.Cert},
	}
	for _, edit := range edits {
		edit(&w.policy)
	}
	w.serveOrigin("80", nil)
	w.serveOrigin("443", leaftest.AnyName(t, w.worldCA))
	w.serveOrigin("forge", nil)
	w.server = must.Get(proxy.New(proxy.Options{
		Network: dial.Network{Resolve: w.resolve, Dial: w.dial}, Names: w.names,
		Destination: func(net.Conn) (netip.AddrPort, error) { return <-w.destinations, nil },
		Forge:       func(context.Context) (net.Conn, error) { return w.dialPort("forge") },
		ScratchDir:  w.scratch, StateDir: w.state, Branch: "it's", MaxBody: maxBody, Audit: audittest.To(w), Now: w.now,
	}, must.Get(json.Marshal(w.policy))(t)))(t)
	w.proxied, w.redirect = w.listen(""), w.listen("")
	done := make(chan error)
	go func() { done <- w.server.Serve(t.Context(), []net.Listener{w.proxied}, []net.Listener{w.redirect}) }()
	t.Cleanup(func() { must.Do(t, <-done) })
	return w
}

func (w *world) now() time.Time { return time.Now().Add(time.Duration(w.skew.Load())) }

func (w *world) apply(edit func(*policy.Egress)) {
	edit(&w.policy)
	must.Do(w, w.server.Apply(must.Get(json.Marshal(w.policy))(w), nil))
}

func (w *world) listen(port string) net.Listener {
	listener := must.Get(w.newListener())(w)
	w.Cleanup(func() { listener.Close() })
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ports[port] = listener
	return listener
}

// serveOrigin speaks HTTP/2 as well if it has TLS, unless the configuration lists its own protocols.
func (w *world) serveOrigin(port string, config *tls.Config) {
	listener := w.listen(port)
	if config != nil {
		if config.NextProtos == nil {
			config.NextProtos = []string{"h2", "http/1.1"}
		}
		listener = tls.NewListener(listener, config)
	}
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		w.mu.Lock()
		w.arrivals = append(w.arrivals, arrival{port, r.Method, r.Host, r.RequestURI, r.Header, r.Trailer, string(body)})
		handler := w.handler
		w.mu.Unlock()
		if handler == nil {
			fmt.Fprint(rw, "hello")
			return
		}
		handler(rw, r)
	})}
	go func() { _ = server.Serve(listener) }()
	w.Cleanup(func() { server.Close() })
}

func (w *world) handle(handler http.HandlerFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handler = handler
}

func (w *world) noteOutbound(event string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outbound = append(w.outbound, event)
}

func (w *world) resolve(_ context.Context, name string) ([]netip.Addr, error) {
	w.noteOutbound("resolve " + name)
	switch name {
	case "missing.test.":
		return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
	case "inside.test.":
		return []netip.Addr{netip.MustParseAddr(privateAddr)}, nil
	default:
		return []netip.Addr{netip.MustParseAddr(publicAddr)}, nil
	}
}

func (w *world) dial(_ context.Context, _, address string) (net.Conn, error) {
	w.noteOutbound("dial " + address)
	return w.dialPort(address[strings.LastIndex(address, ":")+1:])
}

func (w *world) dialPort(port string) (net.Conn, error) {
	w.mu.Lock()
	listener := w.ports[port]
	w.mu.Unlock()
	if listener == nil {
		return nil, errors.New("connection refused")
	}
	return connectTo(listener)
}

func connectTo(listener net.Listener) (net.Conn, error) {
	if inMemory, ok := listener.(*bufconn.Listener); ok {
		return inMemory.Dial()
	}
	return net.Dial("tcp", listener.Addr().String())
}

// Write is the audit log.
func (w *world) Write(line []byte) (int, error) {
	if w.logFails.Load() {
		return 0, io.ErrClosedPipe
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

// trace is all that happened since the last one.
type trace struct {
	arrivals []arrival
	outbound []string
	log      string
	records  []audit.Record
}

func (w *world) trace() trace {
	w.mu.Lock()
	defer w.mu.Unlock()
	tr := trace{arrivals: w.arrivals, outbound: w.outbound, log: w.log.String()}
	for line := range strings.Lines(tr.log) {
		record, _ := audit.Parse([]byte(line))
		tr.records = append(tr.records, record)
	}
	w.arrivals, w.outbound = nil, nil
	w.log.Reset()
	return tr
}

// awaitRule waits for an audit line that no reply waits for.
func (w *world) awaitRule(rule rules.Rule) {
	w.Helper()
	w.await("an audit line of rule "+string(rule), func() bool {
		return slices.ContainsFunc(w.trace().records, func(r audit.Record) bool { return r.Rule == string(rule) })
	})
}

func (w *world) await(what string, done func() bool) {
	w.Helper()
	for deadline, tick := time.Now().Add(waitLimit), time.Tick(2*time.Millisecond); !done(); <-tick {
		if time.Now().After(deadline) {
			w.Fatal("still waiting for", what)
		}
	}
}
