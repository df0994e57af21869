package names

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"

	"cage.dev/cage/api/policy"
)

const (
	// ttl is short so that clients ask again soon after a restart has emptied the table.
	ttl            = 5
	maxConnections = 64
)

// SearchDomains reads the search list of a resolv.conf.
func SearchDomains(path string) ([]string, error) {
	config, err := dns.ClientConfigFromFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the resolver's search domains: %w", err)
	}
	return config.Search, nil
}

// ServeUDP answers queries, one at a time, until ctx ends.
func (t *Table) ServeUDP(ctx context.Context, conn net.PacketConn) error {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	packet := make([]byte, dns.DefaultMsgSize)
	for {
		n, client, err := conn.ReadFrom(packet)
		if err != nil {
			return unlessDone(ctx, err)
		}
		if reply := t.reply(packet[:n]); reply != nil {
			_, _ = conn.WriteTo(reply, client) // The client asks again.
		}
	}
}

func (t *Table) ServeTCP(ctx context.Context, listener net.Listener) error {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	limited := netutil.LimitListener(listener, maxConnections)
	for {
		conn, err := limited.Accept()
		if err != nil {
			return unlessDone(ctx, err)
		}
		go t.serveConn(&dns.Conn{Conn: conn})
	}
}

func (t *Table) serveConn(conn *dns.Conn) {
	defer conn.Close()
	for conn.SetDeadline(time.Now().Add(5*time.Second)) == nil {
		query, err := conn.ReadMsgHeader(nil)
		if err != nil {
			return
		}
		reply := t.reply(query)
		if reply == nil {
			return
		}
		if _, err := conn.Write(reply); err != nil {
			return
		}
	}
}

func unlessDone(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return fmt.Errorf("serve DNS: %w", err)
	}
}

// reply returns the answer to a packet, or nil for one that is not a query.
// A name has one A record and no other, so every client connects over IPv4.
func (t *Table) reply(packet []byte) []byte {
	var query, reply dns.Msg
	if query.Unpack(packet) != nil || query.Response || query.Opcode != dns.OpcodeQuery || len(query.Question) != 1 {
		return nil
	}
	question := query.Question[0]
	reply.SetReply(&query)
	reply.Authoritative, reply.RecursionAvailable, reply.Compress = true, true, true
	name, err := policy.CanonicalHost(question.Name)
	switch {
	case err != nil || name != fold(question.Name):
		reply.Rcode = dns.RcodeNameError
	case question.Qtype == dns.TypeA && question.Qclass == dns.ClassINET:
		header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: ttl}
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: t.answer(question.Name)}}
	}
	packed, err := reply.Pack()
	if err != nil {
		return nil
	}
	return packed
}

func (t *Table) answer(name string) net.IP {
	if strings.HasSuffix("."+t.meanings(fold(name))[0], ".localhost") {
		return net.IPv4(127, 0, 0, 1)
	}
	return t.Address(name).AsSlice()
}
