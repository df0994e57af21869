package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"cage.dev/cage/egress/internal/rules"
)

// client is one of the agent's connections, or the inside of its TLS.
type client struct {
	net.Conn
	// unread is what was looked at, and is still to be read.
	unread []byte
	// tunnel is nil on a connection to the proxy port that has sent no CONNECT.
	tunnel *rules.Tunnel
	// asked is the CONNECT target, or the name in the DNS query, as it was sent.
	asked   string
	tls     bool
	release func()
	// last is the host of its latest request, which the next is likely to share.
	last atomic.Pointer[parsedHost]
}

type parsedHost struct {
	authority   string
	defaultPort uint16
	endpoint    rules.Endpoint
}

func (c *client) endpoint(authority string, defaultPort uint16) (rules.Endpoint, error) {
	if last := c.last.Load(); last != nil && last.authority == authority && last.defaultPort == defaultPort {
		return last.endpoint, nil
	}
	to, err := rules.ParseEndpoint(authority, defaultPort)
	if err == nil {
		c.last.Store(&parsedHost{authority, defaultPort, to})
	}
	return to, err
}

type clientKey struct{}

func withClient(ctx context.Context, conn net.Conn) context.Context {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	return context.WithValue(ctx, clientKey{}, conn)
}

func (c *client) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// peek reads more into unread.
func (c *client) peek() error {
	buffer := make([]byte, 512)
	n, err := c.Conn.Read(buffer)
	if c.unread = append(c.unread, buffer[:n]...); n > 0 {
		return nil
	}
	return err
}

// putBack returns to the connection what r has read ahead.
func (c *client) putBack(r *bufio.Reader) {
	ahead, _ := r.Peek(r.Buffered()) // What is buffered can always be peeked.
	c.unread = append(append([]byte(nil), ahead...), c.unread...)
}

func (c *client) Close() error {
	defer c.release()
	return c.Conn.Close()
}

// CloseWrite lets the HTTP server finish a refusal to a client that is still sending.
func (c *client) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(conn io.Closer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// accept leaves connections past the limit in the kernel's backlog.
func (s *Server) accept(ctx context.Context, listener net.Listener, admit func(*client)) error {
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil && ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return fmt.Errorf("accept a connection: %w", err)
		}
		s.noteCrowding()
		if release, err := take(ctx, s.connections); err == nil {
			go admit(&client{Conn: conn, release: sync.OnceFunc(release)})
		} else {
			conn.Close()
		}
	}
}

// queue is a net.Listener of connections that are already open.
type queue struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newQueue() *queue {
	return &queue{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *queue) put(conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		conn.Close()
	}
}

func (q *queue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (q *queue) Addr() net.Addr { return &net.TCPAddr{} }
