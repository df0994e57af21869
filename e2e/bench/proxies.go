//go:build linux

package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Requests measures small requests a second, over 16 connections.
func (l *Lab) Requests(ctx context.Context) error {
	const row = "requests"
	m, err := l.compare(ctx, row, "per second", 21, 12, func(p peer) (float64, error) {
		return load(ctx, 100*time.Millisecond, p.small)
	})
	if err == nil {
		l.report(m.ratio(row, cage, bareGoproxy).atLeast(0.85))
		l.report(m.ratio(row, cage, squid).above(1))
	}
	return err
}

// Download measures downloads of 64 MB.
func (l *Lab) Download(ctx context.Context) error {
	const row, megabytes = "download", 64
	want := newUpload(l.origin.block, megabytes)
	m, err := l.compare(ctx, row, "MB/s", 15, 6, func(p peer) (float64, error) {
		seconds, err := timed(func() error { return p.download(ctx, want) })
		return megabytes / seconds, err
	})
	if err == nil {
		l.report(m.ratio(row, cage, bareGoproxy).atLeast(0.9))
	}
	return err
}

// ModelCall measures the latency of a POST of 400 KB of JSON. An agent resends its
// conversation with a new end, and cage remembers what was clean. So this also
// measures calls that are new throughout, as the first after a restart is.
func (l *Lab) ModelCall(ctx context.Context) error {
	const newEnd = 16_000
	call := bytes.Clone(l.modelCall)
	for _, kind := range []struct {
		row    string
		fresh  []byte
		resent bool
	}{{"model-call, resent", call[len(call)-newEnd:], true}, {"model-call, all new", call, false}} {
		m, err := l.compare(ctx, kind.row, "ms", 21, 24, func(p peer) (float64, error) {
			var latencies []float64
			for range 7 {
				renewIDs(kind.fresh)
				body := newUpload(call, 1)
				seconds, err := timed(func() error { return p.post(ctx, modelHost, body) })
				if err != nil {
					return 0, err
				}
				latencies = append(latencies, 1000*seconds)
			}
			return median(latencies), nil
		})
		if err != nil {
			return err
		}
		l.report(m.ratio(kind.row, cage, bareGoproxy).atMost(2.5))
		if against := m.ratio(kind.row, cage, squid); kind.resent {
			l.report(against.below(1))
		} else {
			l.report(against)
		}
	}
	return nil
}

// compare races cage and its peers, once each has its connections open. Turns are short, since the speed of a shared machine drifts within a second.
func (l *Lab) compare(ctx context.Context, row, unit string, count, turns int, measure func(peer) (float64, error)) (m rounds, err error) {
	if err := l.startPeers(ctx); err != nil {
		return nil, err
	}
	err = l.withEgress(ctx, func(e *egress) error {
		var contenders []contender
		for _, p := range append(l.peers, e.peer) {
			if _, err := load(ctx, 300*time.Millisecond, p.small); err != nil {
				return fmt.Errorf("warm up %s: %w", p.name, err)
			}
			slow := p.name == mitmproxy || p.name == squid && row == "download"
			contenders = append(contenders, contender{p.name, func() (float64, error) { return measure(p) }, slow})
		}
		m, err = race(l.report, row, unit, count, turns, contenders)
		return err
	})
	return m, err
}

// Memory measures one egress's peak during an upload of 200 MB, and another's under load and at rest after it.
func (l *Lab) Memory(ctx context.Context) error {
	err := l.withEgress(ctx, func(e *egress) error {
		large := newUpload(l.modelCall, 200_000_000/modelCallSize)
		return e.peak("memory: egress, peak in a 200 MB upload (MiB)", func() error { return e.post(ctx, webHost, large) })
	})
	if err != nil {
		return err
	}
	return l.withEgress(ctx, func(e *egress) error {
		if err := e.peak("memory: egress, peak under load (MiB)", func() error { return e.strain(ctx) }); err != nil {
			return err
		}
		worker, err := e.worker()
		if err := errors.Join(err, pause(ctx, settling)); err != nil {
			return err
		}
		idle, err := proportional(e.supervisor, worker)
		if err == nil {
			l.report(shown("memory: egress, idle after that load (MiB)", idle).atMost(40))
		}
		return err
	})
}

// strain sends small requests on 16 connections, and bodies of 400 KB on 16 more.
func (e *egress) strain(ctx context.Context) error {
	call := newUpload(e.lab.modelCall, 1)
	var group errgroup.Group
	for _, request := range []func(context.Context) error{e.small, func(ctx context.Context) error { return e.post(ctx, webHost, call) }} {
		group.Go(func() error {
			_, err := load(ctx, 5*time.Second, request)
			return err
		})
	}
	return group.Wait()
}

// peak reports the kernel's high-water mark of the worker after work, plus the supervisor's share.
func (e *egress) peak(name string, work func() error) error {
	worker, err := e.worker()
	if err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	most, err := worker.mebibytes("status", "VmHWM")
	if err != nil {
		return err
	}
	supervisor, err := proportional(e.supervisor)
	if err == nil {
		e.lab.report(shown(name, most+supervisor).atMost(128))
	}
	return err
}

// load repeats a request on each connection for a time, and returns the requests per second.
func load(ctx context.Context, length time.Duration, request func(context.Context) error) (float64, error) {
	var done atomic.Int64
	var group errgroup.Group
	start := time.Now()
	for range connections {
		group.Go(func() error {
			for time.Since(start) < length {
				if err := request(ctx); err != nil {
					return err
				}
				done.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	return float64(done.Load()) / time.Since(start).Seconds(), err
}

func timed(work func() error) (seconds float64, err error) {
	start := time.Now()
	err = work()
	return time.Since(start).Seconds(), err
}
