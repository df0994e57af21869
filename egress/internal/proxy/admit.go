package proxy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/egress/internal/names"
	"cage.dev/cage/egress/internal/rules"
)

// silenceTimeout is how long a client may say nothing, on a port that is not
// the web's, before it is taken for one that waits for a server's greeting.
const silenceTimeout = 3 * time.Second

// unknownHost stands for an address that the egress's DNS no longer remembers.
const unknownHost = "unknown.invalid"

// protocol is what a connection's first bytes look like.
type protocol int

const (
	undecided protocol = iota
	speaksTLS
	speaksHTTP
	speaksOther
)

func (s *Server) admitRedirected(ctx context.Context, c *client) {
	destination, err := s.options.Destination(c.Conn)
	if err != nil {
		c.Close() // It came straight to this port, so it is going nowhere.
		return
	}
	addr := destination.Addr().Unmap()
	c.tunnel = &rules.Tunnel{Hosts: []string{addr.String()}, Port: destination.Port()}
	if names.Synthetic(addr) {
		c.tunnel.Hosts, c.asked = s.options.Names.Names(addr), s.options.Names.Asked(addr)
	}
	s.admit(ctx, c)
}

// connect accepts every tunnel: clients hide the body of a refused CONNECT, so refusals go inside.
func (s *Server) connect(ctx context.Context, x *exchange) error {
	if x.client.tunnel != nil || x.in.ProtoMajor != 1 {
		return &denial{rule: rules.BadRequest, detail: "CONNECT goes only to the proxy itself, over HTTP/1.1"}
	}
	to, err := rules.ParseEndpoint(x.in.Host, 0)
	if err != nil {
		return &denial{rule: rules.BadRequest, detail: "its target is not HOST:PORT: " + err.Error()}
	}
	_, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return err
	}
	c := x.client
	c.putBack(buffered.Reader)
	c.tunnel, c.asked = &rules.Tunnel{Hosts: []string{to.Host}, Port: to.Port}, x.in.Host
	go func() {
		_, _ = io.WriteString(c, "HTTP/1.1 200 Connection established\r\n\r\n") // The first read fails too.
		s.admit(ctx, c)
	}()
	return nil
}

// admit takes a connection whose destination is known to a raw grant, to the HTTP server, or nowhere.
func (s *Server) admit(ctx context.Context, c *client) {
	st := s.state.Load()
	to, raw := decideRaw(st, c.tunnel, s.options.Now())
	if raw.Allowed {
		s.serveRaw(ctx, st, c, to, raw)
		return
	}
	web := to.Port == rules.DefaultPort(true) || to.Port == rules.DefaultPort(false)
	waitLimit := silenceTimeout
	if web {
		waitLimit = headerTimeout
	}
	first, err := sniff(c, waitLimit)
	if first == speaksTLS {
		secured, err := s.handshake(ctx, c)
		if err != nil {
			s.recordHandshake(st, c, to, err)
			c.Close()
			return
		}
		if secured.ConnectionState().NegotiatedProtocol == "h2" {
			s.admitted.put(secured)
			return
		}
		c = &client{Conn: secured, tunnel: c.tunnel, asked: c.asked, tls: true, release: func() {}}
		first, _ = sniff(c, headerTimeout)
	}
	switch {
	case first == speaksHTTP:
		s.admitted.put(c)
	case first == speaksOther, !web && errors.Is(err, os.ErrDeadlineExceeded):
		s.refuseConnection(c, connectionSubject(st, c, to), denied(raw))
	default:
		c.Close()
	}
}

// decideRaw picks, of the hosts that a tunnel can stand for, one with a raw grant, or else the likeliest.
func decideRaw(st *state, tunnel *rules.Tunnel, now time.Time) (rules.Endpoint, rules.Decision) {
	likeliest, refused := rules.Endpoint{Host: unknownHost, Port: tunnel.Port}, rules.Decision{Rule: rules.RawTCP}
	for i, host := range tunnel.Hosts {
		to := rules.Endpoint{Host: host, Port: tunnel.Port}
		d := rules.DecideRaw(st.policy, to, now)
		if st.broken != nil {
			d = rules.Decision{Rule: rules.BadPolicy}
		}
		if d.Allowed {
			return to, d
		}
		if i == 0 {
			likeliest, refused = to, d
		}
	}
	return likeliest, refused
}

// sniff reads until it can tell what the client speaks.
func sniff(c *client, waitLimit time.Duration) (protocol, error) {
	err := c.SetReadDeadline(time.Now().Add(waitLimit))
	for err == nil {
		if p := classify(c.unread); p != undecided {
			return p, c.SetReadDeadline(time.Time{})
		}
		err = c.peek()
	}
	if len(c.unread) > 0 {
		return speaksOther, err
	}
	return undecided, err
}

// classify takes for HTTP a word, a space, and the start of a request target.
func classify(first []byte) protocol {
	const handshakeRecord, longestMethod = 0x16, 32
	method, rest, spaced := bytes.Cut(first, []byte(" "))
	notInMethod := func(r rune) bool { return (r|0x20 < 'a' || r|0x20 > 'z') && r != '-' && r != '_' }
	switch {
	case len(first) == 0:
		return undecided
	case first[0] == handshakeRecord:
		return speaksTLS
	case len(method) == 0 || len(method) > longestMethod || bytes.ContainsFunc(method, notInMethod):
		return speaksOther
	case !spaced || len(rest) == 0:
		return undecided
	case bytes.IndexByte([]byte("/*h"), rest[0]) >= 0 || string(method) == http.MethodConnect:
		return speaksHTTP
	default:
		return speaksOther
	}
}

func (s *Server) handshake(ctx context.Context, c *client) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, headerTimeout)
	defer cancel()
	secured := tls.Server(c, s.tls)
	err := secured.HandshakeContext(ctx)
	c.tls, c.tunnel.ServerName = true, secured.ConnectionState().ServerName
	return secured, err
}

// configForForge offers a git host's clients no HTTP/2, over which git with
// Debian 12's curl can hang in a large push. Other hosts get nil, the default.
func (s *Server) configForForge(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if !policy.OnForge(s.state.Load().policy.ForgeHosts, strings.ToLower(hello.ServerName)) {
		return nil, nil
	}
	return &tls.Config{GetCertificate: s.certificate, NextProtos: []string{"http/1.1"}, MinVersion: tls.VersionTLS12}, nil
}

// certificate answers to any name, so that the client can read a refusal.
func (s *Server) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := hello.ServerName
	if hosts := hello.Conn.(*client).tunnel.Hosts; name == "" && len(hosts) > 0 {
		name = hosts[0]
	}
	host, err := policy.CanonicalHost(cmp.Or(name, unknownHost))
	if err != nil || host == report.ServerName {
		host = unknownHost
	}
	return s.state.Load().issuer.For(host)
}

// recordHandshake shows the user a tool that does not trust the sandbox's CA.
func (s *Server) recordHandshake(st *state, c *client, to rules.Endpoint, err error) {
	s.recordDenial(connectionSubject(st, c, to), &denial{rule: rules.Handshake, detail: st.safe(err.Error())})
}

func connectionSubject(st *state, c *client, to rules.Endpoint) subject {
	about := subject{action: "connect", host: to.String()}
	if st.safe(about.host+"\n"+c.asked+"\n"+c.tunnel.ServerName) == redacted {
		about.host = redacted
	} else if to.Host != unknownHost {
		about.to = to
	}
	return about
}

// refuseConnection answers in text, which some clients show.
func (s *Server) refuseConnection(c *client, about subject, d *denial) {
	d = s.withNeeds(d, about, nil)
	s.recordDenial(about, d)
	sayAndClose(c, d.words(about, s.options.Branch).Text())
}

func sayAndClose(c *client, text string) {
	defer c.Close()
	if c.SetDeadline(time.Now().Add(time.Second)) != nil {
		return
	}
	if _, err := io.WriteString(c, text); err == nil && c.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, c) // Closing with unread input would reset the connection and lose the text.
	}
}
