//go:build linux

package bench

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/miekg/dns"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/e2e/rig"
)

// soakPace is the time from one round to the next.
const soakPace = time.Second

// Soak gives one egress a round of every kind of request each second, and
// reports whether its memory, goroutines or descriptors grew.
func (l *Lab) Soak(ctx context.Context, length time.Duration) error {
	if length < 2*fewestSamples*soakPace {
		return fmt.Errorf("a soak takes at least %s", 2*fewestSamples*soakPace)
	}
	return l.withEgress(ctx, func(e *egress) error {
		// Were this worker replaced, reading its sizes would fail.
		worker, err := e.worker()
		if err != nil {
			return err
		}
		var samples []sample
		for start := time.Now(); time.Since(start) < length; {
			next := time.Now().Add(soakPace)
			if err := e.soakRound(ctx, len(samples)); err != nil {
				return fmt.Errorf("soak, round %d: %w", len(samples), err)
			}
			if err := pause(ctx, max(time.Until(next), soakPace/4)); err != nil {
				return err
			}
			s, err := e.sample(ctx, worker)
			if err != nil {
				return err
			}
			samples = append(samples, s)
		}
		figures, err := growth(samples)
		l.report(shown("soak: rounds", float64(len(samples))))
		l.report(shown("soak: audit lines", float64(e.audited.Load())))
		for _, f := range figures {
			l.report(f)
		}
		return err
	})
}

// soakRound closes its connections, so that whatever is left is the egress's own doing.
func (e *egress) soakRound(ctx context.Context, round int) error {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	h2 := peer{cage, e.transport.Clone()}
	h2.transport.ForceAttemptHTTP2 = true
	defer h2.transport.CloseIdleConnections()
	defer e.transport.CloseIdleConnections()
	var err error
	for range 10 {
		err = errors.Join(err, e.small(ctx), h2.small(ctx))
	}
	// The names repeat: the caches of names and certificates are bounded, but would take longer than a soak to fill.
	fresh := fmt.Sprintf("host-%d.%s", round%64, e.policy.Blocklist[0])
	err = errors.Join(err,
		h2.post(ctx, modelHost, newUpload(e.lab.modelCall, 1)),
		e.download(ctx, newUpload(e.lab.origin.block, 1)),
		e.refused(ctx, webHost, newUpload([]byte(rig.FakeKey()), 1), "secret.found"),
		e.refused(ctx, fresh, upload{}, "network.blocklist"),
		e.abandon(ctx), h2.abandon(ctx), e.talk(ctx), lookUp(ctx, fresh), hangUp())
	switch round % 10 {
	case 3: // This is too large to stay in memory.
		err = errors.Join(err, e.post(ctx, webHost, newUpload(e.lab.modelCall, 6)))
	case 6:
		err = errors.Join(err, e.control(ctx))
	case 9:
		err = errors.Join(err, e.changePolicy(ctx, round))
	}
	return err
}

// abandon leaves a download in the middle.
func (p peer) abandon(ctx context.Context) error {
	reply, err := p.send(ctx, webHost, "/blocks/20", upload{})
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	_, err = io.CopyN(io.Discard, reply.Body, 50_000)
	return err
}

// talk has one message echoed over a WebSocket.
func (p peer) talk(ctx context.Context) error {
	conn, _, err := websocket.Dial(ctx, "wss://"+webHost+"/socket", &websocket.DialOptions{HTTPClient: &http.Client{Transport: p.transport}}) //nolint:bodyclose // The connection owns it.
	if err != nil {
		return err
	}
	defer conn.Close(websocket.StatusNormalClosure, "")
	if err := conn.Write(ctx, websocket.MessageText, []byte(smallReply)); err != nil {
		return err
	}
	_, got, err := conn.Read(ctx)
	return expect(string(got), smallReply, err)
}

// hangUp leaves an upload in the middle.
func hangUp() error {
	conn, err := net.Dial("tcp", onLoopback(layout.ProxyPort))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST https://%s/control HTTP/1.1\r\nHost: %[1]s\r\nContent-Length: 5000000\r\n\r\nhalf", webHost)
	return err
}

func lookUp(ctx context.Context, name string) error {
	reply, err := dns.ExchangeContext(ctx, new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA), onLoopback(layout.DNSPort))
	if err == nil && len(reply.Answer) == 0 {
		return fmt.Errorf("the egress gave %s no address", name)
	}
	return err
}

func onLoopback(port uint16) string {
	return fmt.Sprint("127.0.0.1:", port)
}

// changePolicy waits until a new rule is in force.
func (e *egress) changePolicy(ctx context.Context, round int) error {
	e.policy.Deny = []policy.Rule{{Name: fmt.Sprint("round-", round), Host: "denied.example.com"}}
	digest, err := e.storePolicy()
	if err != nil {
		return err
	}
	return eventually(ctx, func() error {
		var got report.Report
		text, err := e.status(ctx, report.Path)
		if err == nil {
			err = json.Unmarshal([]byte(text), &got)
		}
		return expect(got.Egress.PolicyDigest, digest, err)
	})
}

func (e *egress) sample(ctx context.Context, worker process) (sample, error) {
	// Pages of the program come and go with the page cache, and cannot leak.
	memory, memoryErr := worker.mebibytes("status", "RssAnon")
	open, openErr := os.ReadDir(worker.path("fd"))
	text, statusErr := e.status(ctx, report.Path)
	r := report.Report{Counters: &report.Counters{}}
	decodeErr := json.Unmarshal([]byte(text), &r)
	return sample{memory, float64(r.Counters.Goroutines), float64(len(open))}, errors.Join(memoryErr, openErr, statusErr, decodeErr)
}

// status asks the status port, as the operator does.
func (e *egress) status(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+onLoopback(layout.StatusPort)+path, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+e.policy.StatusToken)
	trust := &tls.Config{RootCAs: e.transport.TLSClientConfig.RootCAs, ServerName: report.ServerName}
	reply, err := (&http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	var text strings.Builder
	_, err = io.Copy(&text, reply.Body)
	return text.String(), err
}
