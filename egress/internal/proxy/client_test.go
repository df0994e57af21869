package proxy_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/egress/internal/leaf/leaftest"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/egress/internal/rules"
)

// way is how a client reaches the egress.
type way struct{ redirected, h2 bool }

func (y way) String() string { return fmt.Sprintf("redirected=%v,h2=%v", y.redirected, y.h2) }

// eachWay runs a test in a new world for each way.
func eachWay(t *testing.T, test func(*world, *http.Client), edits ...func(*policy.Egress)) {
	for _, y := range []way{{false, false}, {false, true}, {true, false}, {true, true}} {
		t.Run(y.String(), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, edits...)
			test(w, w.client(y))
		})
	}
}

func (w *world) client(y way) *http.Client {
	transport := &http.Transport{TLSClientConfig: w.trust(""), ForceAttemptHTTP2: y.h2, DisableCompression: true}
	if y.redirected {
		transport.DialContext = func(_ context.Context, _, address string) (net.Conn, error) { return w.dialRedirected(address) }
	} else {
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "egress"})
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return connectTo(w.proxied) }
	}
	w.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: waitLimit}
}

func (w *world) trust(serverName string) *tls.Config {
	return &tls.Config{RootCAs: leaftest.Pool(w.policy.CA), ServerName: serverName, Time: w.now}
}

// dialRedirected does what the pod's resolver and the firewall do together.
func (w *world) dialRedirected(address string) (net.Conn, error) {
	to, err := rules.ParseEndpoint(address, 0)
	if err != nil {
		return nil, err
	}
	addr, err := netip.ParseAddr(to.Host)
	if err != nil {
		addr = w.names.Address(strings.TrimSuffix(address[:strings.LastIndex(address, ":")], ".") + ".svc.cluster.local.")
	}
	w.destinations <- netip.AddrPortFrom(addr, to.Port)
	return connectTo(w.redirect)
}

// open returns a TCP stream that the client believes leads to address.
func (w *world) open(y way, address string) *net.TCPConn {
	var conn net.Conn
	if y.redirected {
		conn = must.Get(w.dialRedirected(address))(w)
	} else {
		conn = must.Get(net.Dial("tcp", w.proxied.Addr().String()))(w)
	}
	w.Cleanup(func() { conn.Close() })
	must.Do(w, conn.SetDeadline(time.Now().Add(waitLimit)))
	if !y.redirected {
		fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", address)
		must.Get(io.ReadFull(conn, make([]byte, len("HTTP/1.1 200 Connection established\r\n\r\n"))))(w)
	}
	return conn.(*net.TCPConn)
}

// result is a reply that has been read to its end.
type result struct {
	*http.Response
	body string
}

func (w *world) request(method, target, body string, headers ...string) *http.Request {
	r := must.Get(http.NewRequest(method, target, strings.NewReader(body)))(w)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

func (w *world) get(target string, headers ...string) *http.Request {
	return w.request(http.MethodGet, target, "", headers...)
}

func (w *world) post(target, body string, headers ...string) *http.Request {
	return w.request(http.MethodPost, target, body, headers...)
}

func (w *world) do(client *http.Client, r *http.Request) result {
	w.Helper()
	reply, err := client.Do(r)
	must.Do(w, err)
	defer reply.Body.Close()
	return result{reply, string(must.Get(io.ReadAll(reply.Body))(w))}
}

// say sends text as it is, and reads the reply.
func (w *world) say(conn net.Conn, text string) result {
	w.Helper()
	must.Get(io.WriteString(conn, text))(w)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must.Do(w, err)
	defer reply.Body.Close()
	return result{reply, string(must.Get(io.ReadAll(reply.Body))(w))}
}

// allowed checks that exactly one request arrived, under one audit line, and returns it.
func (w *world) allowed(got result, rule rules.Rule) arrival {
	w.Helper()
	tr := w.trace()
	if got.StatusCode != http.StatusOK || len(tr.arrivals) != 1 || len(tr.records) != 1 || tr.records[0].Rule != string(rule) {
		w.Fatalf("want one arrival under rule %s; got %d arrivals, status %d, %.300q, log %s", rule, len(tr.arrivals), got.StatusCode, got.body, tr.log)
	}
	return tr.arrivals[0]
}

// refused checks the refusal, its audit line, that neither holds a secret, and that nothing went out.
func (w *world) refused(got result, rule rules.Rule, secrets ...string) audit.Record {
	w.Helper()
	tr := w.trace()
	if rule == rules.PrivateAddress {
		tr.outbound = slices.DeleteFunc(tr.outbound, func(event string) bool { return strings.HasPrefix(event, "resolve ") })
	}
	if len(tr.arrivals)+len(tr.outbound) > 0 {
		w.Fatalf("want rule %s, but %d requests arrived and the network saw %q", rule, len(tr.arrivals), tr.outbound)
	}
	if got.StatusCode < http.StatusBadRequest || got.Header.Get(refusal.RuleHeader) != string(rule) || !strings.Contains(got.body, "(rule "+string(rule)+")") {
		w.Fatalf("want rule %s; got status %d, %q", rule, got.StatusCode, got.body)
	}
	if len(tr.records) != 1 || tr.records[0].Rule != string(rule) || tr.records[0].Verdict != audit.Refused {
		w.Fatalf("want one refusal of rule %s in the log; got %s", rule, tr.log)
	}
	for _, secret := range secrets {
		if strings.Contains(strings.ToLower(got.body+tr.log), strings.ToLower(secret)) {
			w.Fatalf("a secret is in the refusal or the log: %s%s", got.body, tr.log)
		}
	}
	return tr.records[0]
}

func (w *world) contains(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("%.500q lacks %q", text, part)
		}
	}
}

func mode(m policy.Mode) func(*policy.Egress) { return func(p *policy.Egress) { p.Mode = m } }

func allow(list ...policy.Rule) func(*policy.Egress) {
	return func(p *policy.Egress) { p.Allow = list }
}

func deny(list ...policy.Rule) func(*policy.Egress) { return func(p *policy.Egress) { p.Deny = list } }
