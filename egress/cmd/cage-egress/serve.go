package main

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/egress/internal/dial"
	"cage.dev/cage/egress/internal/names"
	"cage.dev/cage/egress/internal/proxy"
	"cage.dev/cage/egress/internal/status"
	"cage.dev/cage/egress/scan"
	"cage.dev/cage/internal/journal"
	"cage.dev/cage/internal/redirect"
	"cage.dev/cage/internal/reload"
	"cage.dev/cage/internal/supervise"
)

const (
	// memoryTarget makes the collector work harder well before the container's limit.
	memoryTarget = 80 << 20
	// gcPercent spares a heap of a few MiB a collection after every few hundred requests.
	gcPercent = 800
	// logLag lets a burst of requests share one write to the container's log.
	logLag = 50 * time.Millisecond
)

type paths struct {
	policy, sockets, scratch, state string
}

func serve(ctx context.Context, p paths) error {
	log := journal.New(p.state, os.Stdout)
	log.Lag = logLag
	defer log.Flush()
	options, err := newOptions(p, log)
	if err != nil {
		return err
	}
	open := func() ([]*os.File, error) {
		if _, err := start(options, p.policy); err != nil {
			return nil, err
		}
		return openSockets(ctx)
	}
	return supervise.Run(ctx, open, func(ctx context.Context, files []*os.File) error { return work(ctx, options, p, files) })
}

func start(options proxy.Options, policyFile string) (*proxy.Server, error) {
	document, err := reload.Read(policyFile)
	if err != nil {
		return nil, fmt.Errorf("read egress policy: %w", err)
	}
	return proxy.New(options, document)
}

func work(ctx context.Context, options proxy.Options, p paths, files []*os.File) error {
	debug.SetMemoryLimit(memoryTarget)
	debug.SetGCPercent(gcPercent)
	s, err := adopt(files)
	if err != nil {
		return err
	}
	server, err := start(options, p.policy)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	reload.Watch(ctx, p.policy, func(document []byte, err error) {
		if server.Apply(document, err) != nil {
			fmt.Fprintln(os.Stderr, "cage-egress: refusing everything:", plain.Line(server.Report().PolicyError))
		}
	})
	group.Go(func() error { return server.Serve(ctx, s.proxied, s.redirected) })
	group.Go(func() error { return status.Serve(ctx, s.status, server, p.dialer(layout.ReportSocket)) })
	for _, listener := range s.dnsTCP {
		group.Go(func() error { return options.Names.ServeTCP(ctx, listener) })
	}
	for _, conn := range s.dnsUDP {
		group.Go(func() error { return options.Names.ServeUDP(ctx, conn) })
	}
	return group.Wait()
}

func newOptions(p paths, log *journal.Journal) (proxy.Options, error) {
	search, err := names.SearchDomains("/etc/resolv.conf")
	if err != nil {
		return proxy.Options{}, err
	}
	network := dial.Network{
		Resolve: func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		},
		Dial: new(net.Dialer).DialContext, Search: search,
	}
	if network.Pod, err = addressesIn(layout.PodIPEnv); err != nil {
		return proxy.Options{}, err
	}
	if network.Node, err = addressesIn(layout.NodeIPEnv); err != nil {
		return proxy.Options{}, err
	}
	return proxy.Options{
		Network: network, Names: names.NewTable(search), Destination: redirect.Destination, Forge: p.dialer(layout.ForgeSocket),
		ScratchDir: p.scratch, MaxBody: scan.DefaultMaxBytes, StateDir: p.state, Branch: os.Getenv(layout.BranchEnv),
		Audit: log, Now: time.Now,
	}, nil
}

// addressesIn reads a variable that holds one address or, in a dual-stack pod, a list.
func addressesIn(variable string) ([]netip.Addr, error) {
	var addrs []netip.Addr
	for text := range strings.FieldsFuncSeq(os.Getenv(variable), func(r rune) bool { return r == ',' }) {
		addr, err := netip.ParseAddr(text)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", variable, err)
		}
		addrs = append(addrs, addr.Unmap())
	}
	return addrs, nil
}

// dialer connects to one of the dispatcher's sockets.
func (p paths) dialer(socket string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(p.sockets, filepath.Base(socket)))
	}
}
