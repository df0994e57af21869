// Package proxy is the agent's one way out. Proxied and redirected connections
// end in one bounded HTTP server, which judges and scans each request in full
// before goproxy forwards it.
package proxy

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/elazarl/goproxy"
	"golang.org/x/sync/errgroup"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/report"
	"cage.dev/cage/egress/internal/allowance"
	"cage.dev/cage/egress/internal/dial"
	"cage.dev/cage/egress/internal/meter"
	"cage.dev/cage/egress/internal/names"
	"cage.dev/cage/egress/internal/spool"
)

const (
	maxConnections = 1024
	maxRequests    = 1024
	maxHeaderBytes = 64 << 10
	// No timeout runs while a request or a reply is under way.
	headerTimeout = 30 * time.Second
	idleTimeout   = 5 * time.Minute
	// Scans take turns, to bound their memory; the long ones have their own queue.
	shortScans = 4
	longScans  = 2
)

type Options struct {
	Network dial.Network
	Names   *names.Table
	// Destination returns where a redirected connection was going.
	Destination func(net.Conn) (netip.AddrPort, error)
	// Forge connects to the dispatcher.
	Forge func(context.Context) (net.Conn, error)
	// ScratchDir holds large bodies, of up to MaxBody bytes, while they are scanned.
	ScratchDir string
	MaxBody    int64
	// StateDir keeps the allowance and the models' totals.
	StateDir string
	// Branch is the sandbox's, for the commands that refusals suggest.
	Branch string
	Audit  audit.Keeper
	Now    func() time.Time
}

// Server is the proxy. It is safe for concurrent use.
type Server struct {
	options      Options
	state        atomic.Pointer[state]
	log          *audit.Log
	tally        tally
	openRequests openRequests
	pullTokens   pullTokens
	spool        *spool.Store
	meter        *allowance.Meter
	usage        *meter.Meter
	tls          *tls.Config
	goproxy      *goproxy.ProxyHttpServer
	forge        *http.Transport
	buffers      *sync.Pool
	// facts are cage-agent's latest, and operator is where the report was last asked from.
	facts    atomic.Pointer[report.Facts]
	operator atomic.Pointer[netip.Addr]
	trouble  atomic.Pointer[report.ModelTrouble]
	changed  atomic.Pointer[chan struct{}]
	// shortages are what the agent has run out of.
	shortages shortages
	// admitted hands connections to the HTTP server.
	admitted *queue
	// Each of these holds as many turns as may be taken at once.
	connections, requests, shortScans, longScans, maskings chan struct{}
}

// New returns a Server under a first policy document, which must be good.
func New(options Options, document []byte) (*Server, error) {
	first, err := newState(options, document)
	if err != nil {
		return nil, err
	}
	s := &Server{
		options: options,
		log:     audit.NewLog(options.Audit, first.policy.Sandbox, audit.Egress),
		spool:   spool.NewStore(options.ScratchDir, options.MaxBody),
		meter:   allowance.Open(options.StateDir),
		usage:   meter.Open(options.StateDir, first.policy.Budget, options.Now),
		goproxy: newGoproxy(),
		buffers: newBuffers(),
		forge: &http.Transport{
			DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return options.Forge(ctx) },
			DisableCompression:  true,
			MaxIdleConns:        8,
			MaxIdleConnsPerHost: 8,
			IdleConnTimeout:     10 * time.Second,
		},
		admitted:    newQueue(),
		connections: make(chan struct{}, maxConnections),
		requests:    make(chan struct{}, maxRequests),
		shortScans:  make(chan struct{}, shortScans),
		longScans:   make(chan struct{}, longScans),
		maskings:    make(chan struct{}, 1),
	}
	s.tls = &tls.Config{GetCertificate: s.certificate, NextProtos: []string{"h2", "http/1.1", "http/1.0"}, MinVersion: tls.VersionTLS12}
	s.tls.GetConfigForClient = s.configForForge
	s.state.Store(first)
	s.changed.Store(new(make(chan struct{})))
	return s, nil
}

// Serve accepts connections until ctx ends or a listener fails, and then ends every request.
// Clients that know of the proxy come to proxied; the firewall sends the rest to redirected.
func (s *Server) Serve(ctx context.Context, proxied, redirected []net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serveHTTP(ctx, w, r) }),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext:       withClient,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          log.New(io.Discard, "", 0), // Its messages quote what the agent sent, unscanned.
		Protocols:         new(http.Protocols),
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 128, MaxReadFrameSize: 64 << 10},

		DisableGeneralOptionsHandler: true,
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)

	for _, listener := range proxied {
		group.Go(func() error { return s.accept(ctx, listener, func(c *client) { s.admitted.put(c) }) })
	}
	for _, listener := range redirected {
		group.Go(func() error { return s.accept(ctx, listener, func(c *client) { s.admitRedirected(ctx, c) }) })
	}
	group.Go(func() error { return server.Serve(s.admitted) })
	s.reviewUntil(ctx)
	server.Close()
	err := group.Wait()
	s.state.Load().dialer.CloseIdle()
	s.forge.CloseIdleConnections()
	if err == http.ErrServerClosed { //nolint:errorlint // Serve returns it bare.
		return nil
	}
	return err
}

// take waits for a turn, and returns the function that ends it.
func take(ctx context.Context, turns chan struct{}) (func(), error) {
	select {
	case turns <- struct{}{}:
		return func() { <-turns }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
