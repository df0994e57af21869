package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/egress/internal/dial"
	"cage.dev/cage/egress/internal/rules"
)

// serveRaw passes bytes both ways under a raw grant. Only the host name is scanned.
func (s *Server) serveRaw(ctx context.Context, st *state, c *client, to rules.Endpoint, grant rules.Decision) {
	about := connectionSubject(st, c, to)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer s.openRequests.add(&openRequest{
		judge:   func(st *state, now time.Time) rules.Decision { return rules.DecideRaw(st.policy, to, now) },
		private: grant.Private,
		end:     func(d rules.Decision) { cancel(denied(d)) },
	})()

	origin, err := s.openRaw(ctx, st, c, to, grant, about)
	if d, ok := errors.AsType[*denial](err); ok {
		s.refuseConnection(c, about, d)
		return
	}
	if err != nil {
		sayAndClose(c, s.failure(st, about, err))
		return
	}
	closeBoth := func() {
		c.Close()
		origin.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	var copies sync.WaitGroup
	for _, pair := range [][2]net.Conn{{origin, c}, {c, origin}} {
		copies.Go(func() {
			if _, err := io.Copy(pair[0], pair[1]); err != nil || closeWrite(pair[0]) != nil {
				closeBoth()
			}
		})
	}
	copies.Wait()
	if d, ok := errors.AsType[*denial](context.Cause(ctx)); ok {
		s.recordDenial(about, s.withNeeds(d, about, nil))
	}
}

func (s *Server) openRaw(ctx context.Context, st *state, c *client, to rules.Endpoint, grant rules.Decision, about subject) (net.Conn, error) {
	if findings := st.scanner.Bytes([]byte(to.Host + "\n" + c.asked)); len(findings) > 0 {
		return nil, found("the host name", findings)
	}
	route, err := s.route(ctx, st, to, grant, about, audit.Record{Verdict: audit.Unscanned, Rule: string(grant.Rule), Detail: grant.Name})
	if err != nil {
		return nil, err
	}
	return st.dialer.Connect(ctx, route)
}

// route is the last check, and writes the audit line of what passes it.
func (s *Server) route(ctx context.Context, st *state, to rules.Endpoint, d rules.Decision, about subject, line audit.Record) (*dial.Route, error) {
	route, err := st.dialer.Route(ctx, to, d)
	switch {
	case errors.Is(err, dial.ErrPrivate), errors.Is(err, dial.ErrReserved):
		return nil, &denial{rule: rules.PrivateAddress, cause: err}
	case errors.Is(err, dial.ErrUnknownName), errors.Is(err, dial.ErrUnchecked):
		return nil, &denial{rule: rules.PrivateAddress, cause: err, detail: err.Error()}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err := s.record(about, line); err != nil {
		return nil, err
	}
	return route, err
}
