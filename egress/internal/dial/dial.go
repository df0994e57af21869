// Package dial reaches origins: it resolves a name once, checks the addresses,
// and dials those addresses and no others.
package dial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/internal/uplink"
)

const (
	// stagger is how long one address gets before the next is tried beside it.
	stagger = 300 * time.Millisecond
	// streamWindow is how much of an HTTP/2 reply may wait for a slow client.
	streamWindow = 2 << 20
)

// The ways in which Route refuses.
var (
	// ErrPrivate means that the host needs a private rule.
	ErrPrivate = errors.New("the host has no permitted address")
	// ErrReserved means that it is the egress itself, no host at all, or a cloud's metadata service.
	ErrReserved = errors.New("the host has a reserved address")
	// ErrUnknownName means that only the company proxy could resolve the name, which may be the intranet's. It needs a private rule.
	ErrUnknownName = errors.New("the cluster's DNS does not know the name")
	// ErrUnchecked means that no name can be checked, and nobody has said which are the intranet's. It needs any rule.
	ErrUnchecked = errors.New("the cluster's DNS knows no public name")
)

// Network is the outside world.
type Network struct {
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	// Pod and Node are addresses that are private even when they are public.
	Pod, Node []netip.Addr
	// Search holds the pod's search domains, which give away the cluster's own.
	Search []string
}

// Dialer reaches origins under one policy's uplink settings.
type Dialer struct {
	network   Network
	uplink    policy.Uplink
	addresses rules.Addresses
	resolver  *resolver
	// A connection made under a private rule must never serve a request that has none.
	public, private *http.Transport
}

// Route is a checked way to an endpoint.
type Route struct {
	to      rules.Endpoint
	addrs   []netip.Addr
	private bool
	proxy   *url.URL
}

// Proxied reports whether the route leads through the company proxy.
func (r *Route) Proxied() bool { return r.proxy != nil }

type routeKey struct{}

func New(network Network, u policy.Uplink, now func() time.Time) (*Dialer, error) {
	addresses, err := rules.NewAddresses(u.ClusterCIDRs, network.Pod, network.Node)
	if err != nil {
		return nil, err
	}
	transport, err := uplink.Transport(u)
	if err != nil {
		return nil, err
	}
	d := &Dialer{
		network: network, uplink: u, addresses: addresses,
		resolver: &resolver{network: network, now: now, cache: map[string]answer{}},
	}
	transport.DialContext = d.dialForTransport
	transport.MaxResponseHeaderBytes = 1 << 20
	transport.WriteBufferSize = 16 << 10 // One full TLS record.
	transport.HTTP2.MaxReceiveBufferPerStream = streamWindow
	d.public, d.private = transport, transport.Clone()
	return d, nil
}

// Route resolves an endpoint that a decision allows, and keeps the addresses that may be dialled.
func (d *Dialer) Route(ctx context.Context, to rules.Endpoint, allowed rules.Decision) (*Route, error) {
	private := allowed.Private
	if !private && inCluster(to.Host, d.network.Search) {
		return nil, ErrPrivate
	}
	route := &Route{to: to, private: private, proxy: uplink.ProxyFor(d.uplink, to.Host)}
	addrs, err := d.resolver.resolve(ctx, to.Host)
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && route.Proxied() && (dnsErr.IsNotFound || private) {
		if err := d.leaveToProxy(ctx, to.Host, allowed); err != nil {
			return nil, err
		}
		return route, nil
	}
	if err != nil {
		return nil, fmt.Errorf("resolve the name: %w", err)
	}
	refused := ErrPrivate
	for _, addr := range addrs {
		if err := d.judge(to, addr, private); err == nil {
			route.addrs = append(route.addrs, addr.Unmap())
		} else if refused = err; route.Proxied() {
			return nil, err // The proxy might pick this one.
		}
	}
	if len(route.addrs) == 0 {
		return nil, refused
	}
	return route, nil
}

func (d *Dialer) judge(to rules.Endpoint, addr netip.Addr, private bool) error {
	switch {
	case d.addresses.Permit(to, addr, private):
		return nil
	case d.addresses.Metadata(addr) || !d.addresses.Permit(to, addr, true):
		return ErrReserved
	default:
		return ErrPrivate
	}
}

// Foresee returns the refusal that Route is sure to give with no private rule, without asking anyone.
func (d *Dialer) Foresee(to rules.Endpoint) error {
	if addr, err := netip.ParseAddr(to.Host); err == nil {
		return d.judge(to, addr, false)
	}
	if inCluster(to.Host, d.network.Search) {
		return ErrPrivate
	}
	return nil
}

func (d *Dialer) RoundTrip(route *Route, r *http.Request) (*http.Response, error) {
	transport := d.public
	if route.private {
		transport = d.private
	}
	return transport.RoundTrip(r.WithContext(context.WithValue(r.Context(), routeKey{}, route)))
}

// Connect opens a TCP stream along a route.
func (d *Dialer) Connect(ctx context.Context, route *Route) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, uplink.ConnectTimeout)
	defer cancel()
	if route.Proxied() {
		return d.tunnel(ctx, route)
	}
	return d.race(ctx, route)
}

// CloseIdle closes the pooled connections that no request is using.
func (d *Dialer) CloseIdle() {
	d.public.CloseIdleConnections()
	d.private.CloseIdleConnections()
}

func (d *Dialer) dialForTransport(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, uplink.ConnectTimeout)
	defer cancel()
	route, _ := ctx.Value(routeKey{}).(*Route)
	switch {
	case route != nil && route.Proxied() && address == proxyAddress(route.proxy):
		return d.network.Dial(ctx, network, address)
	case route != nil && !route.Proxied() && address == route.to.String():
		conn, err := d.race(ctx, route)
		if err != nil {
			return nil, err
		}
		return &batching{Conn: conn}, nil
	default:
		return nil, errors.New("the address was not checked")
	}
}

// race returns the first of the route's addresses to answer, so that a dead one costs little.
func (d *Dialer) race(ctx context.Context, route *Route) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connected, failed := make(chan net.Conn), make(chan error, len(route.addrs))
	attempt := func(addr netip.Addr) {
		conn, err := d.network.Dial(ctx, "tcp", netip.AddrPortFrom(addr, route.to.Port).String())
		if err != nil {
			failed <- err
			return
		}
		select {
		case connected <- conn:
		case <-ctx.Done():
			conn.Close()
			failed <- context.Cause(ctx)
		}
	}
	var failures []error
	for started := 0; len(failures) < len(route.addrs); {
		var next <-chan time.Time
		if started < len(route.addrs) {
			go attempt(route.addrs[started])
			started, next = started+1, time.After(stagger)
		}
		select {
		case conn := <-connected:
			return conn, nil
		case err := <-failed:
			failures = append(failures, err)
		case <-next:
		}
	}
	return nil, errors.Join(failures...)
}
