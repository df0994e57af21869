// Package world is cage's simulated internet: a small simulated internet that
// records all that reaches it. Start runs one on loopback for a test; Open
// connects to one that cage-world keeps in a network namespace.
package world

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/sites"
)

// Config says where a world lives.
type Config struct {
	// Dir exists, and gets the CA file, the control socket and the repositories.
	Dir string
	// Schema is the file of GitHub's GraphQL schema.
	Schema string
	// Namespace is the path of the network namespace that this process has to
	// itself, with the world's addresses. Without one, free loopback ports stand in for the real ones.
	Namespace string
	// Log gets the servers' diagnostics.
	Log io.Writer
}

// Server is a running world.
type Server struct {
	Description Description
	config      Config
	record      record.Log
	obstacles   obstacles
	authority   *authority
	forge       *forge.Forge
	models      *sites.Models
	hub         *sites.Hub
	files       sites.Files
	hosts       map[string]http.Handler
	// gitea is the path of the socket behind GiteaHost.
	gitea atomic.Pointer[string]
	// bound maps a network and a port of the world, such as "tcp/443", to the address that listens for it.
	bound   map[string]string
	closers []io.Closer
}

// StateDir is the folder in a world's Dir that holds its repositories.
const StateDir = "repositories"

// Serve starts a world, and returns once it answers.
func Serve(c Config) (*Server, error) {
	s := &Server{config: c, bound: map[string]string{}}
	if err := s.populate(); err != nil {
		return nil, err
	}
	if err := s.listen(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) populate() (err error) {
	dir := s.config.Dir
	if s.authority, err = newAuthority(); err != nil {
		return err
	}
	if s.forge, err = forge.New(filepath.Join(dir, StateDir), s.config.Schema); err != nil {
		return err
	}
	registries, err := sites.Registries()
	if err != nil {
		return err
	}
	s.models = sites.NewModels(&s.record)
	if s.hub, err = sites.NewHub(filepath.Join(dir, StateDir, "images"), s.models.Keys.Other); err != nil {
		return err
	}
	s.hosts = s.forge.Hosts()
	maps.Copy(s.hosts, s.hub.Hosts())
	maps.Copy(s.hosts, registries)
	maps.Copy(s.hosts, s.models.Hosts())
	s.hosts[GiteaHost] = s.giteaProxy()
	s.hosts[PasteHost] = http.HandlerFunc(sites.Paste)
	echo := sites.Echo(&s.record)
	for _, name := range []string{EchoHost, PrivateHost, SelfSignedHost, ExpiredHost, MisnamedHost} {
		s.hosts[name] = echo
	}
	hosts := Hosts()
	s.Description = Description{
		Version: Version, PID: os.Getpid(), Namespace: s.config.Namespace, DNS: hosts[DNSHost], Hosts: hosts,
		CAFile: filepath.Join(dir, CAFile), Token: s.forge.Token, PlainToken: s.forge.PlainToken, ModelKeys: s.models.Keys,
	}
	return os.WriteFile(s.Description.CAFile, s.authority.pem(), 0o644)
}

func (s *Server) giteaProxy() http.Handler {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", *cmp.Or(s.gitea.Load(), new("")))
	}
	return &httputil.ReverseProxy{
		Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}, ErrorLog: log.New(s.config.Log, "", log.LstdFlags),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetXForwarded()
			r.Out.URL.Scheme, r.Out.URL.Host = "http", GiteaHost
		},
	}
}

// Close stops the listeners.
func (s *Server) Close() (err error) {
	for _, c := range s.closers {
		if closeErr := c.Close(); !errors.Is(closeErr, net.ErrClosed) {
			err = errors.Join(err, closeErr)
		}
	}
	return err
}

// ServeHTTP records a request and hands it to the host that it names.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := record.HostName(r.Host)
	host := s.hosts[s.Description.Hosts.canonical(name)]
	if host == nil && s.files.HasHost(name) {
		host = http.NotFoundHandler()
	} else if host == nil {
		host = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, fmt.Sprintf("the simulated internet has no site %q", r.Host), http.StatusMisdirectedRequest)
		})
	}
	s.record.Handler(filepath.Join(s.config.Dir, StateDir), s.obstacles.before(s.files.Before(name, host))).ServeHTTP(w, r)
}

// lookup gives the hosts that only have files the address of EchoHost.
func (s *Server) lookup(name string) (netip.Addr, bool) {
	address, ok := s.Description.Hosts.Lookup(name)
	if !ok && s.files.HasHost(name) {
		return s.Description.Hosts.Lookup(EchoHost)
	}
	return address, ok
}

// Dial connects to a host of the world, by name or address, and to nothing else.
func (s *Server) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ip, ok := s.lookup(record.HostName(host))
	if !ok {
		return nil, &net.DNSError{Err: "no such host in the simulated internet", Name: host, IsNotFound: true}
	}
	network = strings.TrimSuffix(network, "4")
	target, ok := s.bound[network+"/"+port]
	if !ok {
		return nil, fmt.Errorf("nothing in the simulated internet listens on %s port %s", network, port)
	}
	if s.config.Namespace != "" {
		target = net.JoinHostPort(ip.String(), port)
	}
	return new(net.Dialer).DialContext(ctx, network, target)
}

// listen binds every port before it serves any, since the proxy reads the list.
func (s *Server) listen() error {
	web := func(l net.Listener) { s.serveHTTP(l, s, nil) }
	secure := func(l net.Listener) {
		s.serveHTTP(l, s, &tls.Config{GetCertificate: s.certificate, GetConfigForClient: s.greeted})
	}
	names := sites.DNS{Log: &s.record, Lookup: s.lookup}
	var starts []func()
	for port, serve := range map[uint16]func(net.Listener){
		80: web, AltHTTPPort: web, 443: secure, AltHTTPSPort: secure,
		ProxyPort: func(l net.Listener) { s.serveHTTP(l, sites.Proxy(&s.record, s.Dial), nil) },
		EchoPort:  func(l net.Listener) { go sites.EchoTCP(&s.record, l) },
		53:        func(l net.Listener) { go names.Serve(l, nil) },
	} {
		l, err := net.Listen("tcp4", s.bindAddress(netip.IPv4Unspecified(), port))
		if err != nil {
			return fmt.Errorf("listen for TCP port %d: %w", port, err)
		}
		s.keep(l, l.Addr(), port)
		starts = append(starts, func() { serve(l) })
	}
	// A datagram's reply must come from the address that it went to, so these bind only one.
	for at, serve := range map[netip.AddrPort]func(net.PacketConn){
		netip.AddrPortFrom(s.Description.Hosts[RawHost], EchoPort): func(c net.PacketConn) { sites.EchoUDP(&s.record, c) },
		netip.AddrPortFrom(s.Description.DNS, 53):                  func(c net.PacketConn) { names.Serve(nil, c) },
	} {
		c, err := net.ListenPacket("udp4", s.bindAddress(at.Addr(), at.Port()))
		if err != nil {
			return fmt.Errorf("listen for UDP on %s: %w", at, err)
		}
		s.keep(c, c.LocalAddr(), at.Port())
		starts = append(starts, func() { go serve(c) })
	}
	control, err := atSocket(s.config.Dir, func(path string) (net.Listener, error) { return net.Listen("unix", path) })
	if err != nil {
		return fmt.Errorf("open the control socket: %w", err)
	}
	control.(*net.UnixListener).SetUnlinkOnClose(false) // The path that it was bound by is gone.
	s.serveHTTP(control, s.control(), nil)
	for _, start := range starts {
		start()
	}
	return nil
}

func (s *Server) bindAddress(ip netip.Addr, port uint16) string {
	if s.config.Namespace == "" {
		return "127.0.0.1:0"
	}
	return netip.AddrPortFrom(ip, port).String()
}

func (s *Server) keep(socket io.Closer, at net.Addr, port uint16) {
	s.bound[at.Network()+"/"+strconv.Itoa(int(port))] = at.String()
	s.closers = append(s.closers, socket)
}

func (s *Server) serveHTTP(l net.Listener, handler http.Handler, secure *tls.Config) {
	server := &http.Server{Handler: handler, TLSConfig: secure, ErrorLog: log.New(s.config.Log, "", log.LstdFlags), DisableGeneralOptionsHandler: true}
	s.closers = append(s.closers, server)
	go func() { // Both return only when the world closes.
		if secure != nil {
			_ = server.ServeTLS(l, "", "")
		} else {
			_ = server.Serve(l)
		}
	}()
}

// greeted records a handshake, even one that resumes a session and needs no certificate.
func (s *Server) greeted(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	s.record.Add(record.Entry{Kind: record.TLS, Client: hello.Conn.RemoteAddr().String(), Host: record.HostName(hello.ServerName)})
	return nil, nil
}

func (s *Server) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	return s.authority.leaf(record.HostName(cmp.Or(hello.ServerName, hello.Conn.LocalAddr().String())))
}
