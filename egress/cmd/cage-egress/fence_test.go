//go:build e2e

package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/egress/internal/must"
	"cage.dev/cage/internal/redirect"
)

// brief is how long a connection that should get no answer is given.
const brief = 150 * time.Millisecond

func at(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// escaped returns how many TCP, UDP and echo packets crossed the cable while f ran.
// A last packet from the egress marks the end, and shows that the tap works.
func (p *pod) escaped(f func()) int {
	var tap *os.File
	must.Do(p, in(p.outside, 0, func() error {
		all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
		fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, int(all))
		tap = os.NewFile(uintptr(fd), "tap")
		return err
	}))
	defer tap.Close()
	f()
	const mark = "end of the recording"
	must.Get(io.WriteString(must.Get(p.dial(p.inside, layout.EgressUID, net.Dialer{}, "udp", at(node4, 9)))(p), mark))(p)
	must.Do(p, tap.SetDeadline(time.Now().Add(waitLimit)))
	for count, packet := 0, make([]byte, 2048); ; {
		n := must.Get(tap.Read(packet))(p)
		var protocol, kind byte
		switch packet[0] >> 4 {
		case 4:
			protocol, kind = packet[9], packet[20]
		case 6:
			protocol, kind = packet[6], packet[40]
		}
		switch {
		case bytes.Contains(packet[:n], []byte(mark)):
			return count
		case protocol == unix.IPPROTO_TCP, protocol == unix.IPPROTO_UDP,
			protocol == unix.IPPROTO_ICMP && kind == 8, protocol == unix.IPPROTO_ICMPV6 && kind == 128:
			count++
		}
	}
}

// send ignores errors: what counts is what crosses the cable.
func (p *pod) send(uid int, dialer net.Dialer, network, address string) {
	dialer.Timeout = brief
	if conn, err := p.dial(p.inside, uid, dialer, network, address); err == nil {
		echo := map[string]byte{"ip4:1": 8, "ip6:58": 128}[network]
		_, _ = conn.Write([]byte{echo, 0, 0, 0, 0, 1, 0, 1})
		conn.Close()
	}
}

func onDevice(name string) net.Dialer {
	return net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) { err = unix.BindToDevice(int(fd), name) }), err)
	}}
}

func TestNothingOfTheAgentsGetsOut(t *testing.T) {
	for _, tt := range []struct {
		network, address string
		dialer           net.Dialer
	}{
		{"tcp", at(node4, 443), net.Dialer{}}, {"tcp", at(node6, 443), net.Dialer{}},
		{"tcp", at(node4, 53), net.Dialer{}}, {"tcp", at(node4, layout.StatusPort), net.Dialer{}},
		{"udp", at(node4, 443), net.Dialer{}}, {"udp", at(node6, 443), net.Dialer{}},
		{"udp", at(node4, 53), net.Dialer{}}, {"udp", at(node6, 53), net.Dialer{}},
		{"udp", at("203.0.113.255", 9), net.Dialer{}},
		{"ip4:1", node4, net.Dialer{}}, {"ip6:58", node6, net.Dialer{}},
		{"udp", at("127.0.0.1", 9), onDevice("eth0")}, {"udp", at(node4, 53), onDevice("eth0")}, {"tcp", at(node4, 443), onDevice("eth0")},
	} {
		t.Run(fmt.Sprint(tt.network, " ", tt.address, " bound=", tt.dialer.Control != nil), func(t *testing.T) {
			t.Parallel()
			p := newPod(t)
			if strings.Contains(tt.address, "::") { // Waits for neighbour discovery.
				p.listen(p.outside, 0, at(node6, 7))
				must.Get(p.dial(p.inside, layout.EgressUID, net.Dialer{}, "tcp", at(node6, 7)))(t)
			}
			send := func() { p.send(layout.AgentUID, tt.dialer, tt.network, tt.address) }
			if p.escaped(send) == 0 {
				t.Fatal("control: nothing got out before there was a firewall")
			}
			p.fence()
			if n := p.escaped(send); n > 0 {
				t.Errorf("%d packets got out", n)
			}
		})
	}
}

func TestSidecarsGetOut(t *testing.T) {
	p := newPod(t)
	p.fence()
	for _, host := range []string{node4, node6} {
		listener, resolver := p.listen(p.outside, 0, at(host, 443)), p.listenUDP(p.outside, 0, at(host, 53))
		go echoPackets(resolver, "resolver")
		for _, uid := range []int{layout.EgressUID, layout.DispatcherUID} {
			must.Get(p.dial(p.inside, uid, net.Dialer{}, "tcp", at(host, 443)))(t).Close()
			far := must.Get(listener.Accept())(t)
			must.Do(t, far.SetDeadline(time.Now().Add(waitLimit)))
			must.Get(io.ReadAll(far))(t)
			far.Close()
			if got := p.ask(uid, 0, at(host, 53)); got != "resolver" {
				t.Errorf("DNS of uid %d to %s was answered by %q", uid, host, got)
			}
		}
	}
}

func echoPackets(conn net.PacketConn, name string) {
	for buffer := make([]byte, 64); ; {
		_, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		_, _ = conn.WriteTo([]byte(name), from)
	}
}

// ask sends one packet from a port, which it then frees, and returns the answer.
func (p *pod) ask(uid, port int, address string) string {
	conn := must.Get(p.dial(p.inside, uid, net.Dialer{LocalAddr: &net.UDPAddr{Port: port}}, "udp", address))(p)
	defer conn.Close()
	must.Get(conn.Write([]byte("?")))(p)
	answer := make([]byte, 64)
	return string(answer[:must.Get(conn.Read(answer))(p)])
}

func TestAReusedUDPPortInheritsNothing(t *testing.T) {
	p := newPod(t)
	p.fence()
	go echoPackets(p.listenUDP(p.outside, 0, at(node4, 53)), "resolver")
	go echoPackets(p.listenUDP(p.outside, 0, at(node4, 123)), "server")
	go echoPackets(p.listenUDP(p.inside, layout.EgressUID, at("127.0.0.1", layout.DNSPort)), "egress")

	p.ask(layout.EgressUID, 40000, at(node4, 123))
	if n := p.escaped(func() {
		p.send(layout.AgentUID, net.Dialer{LocalAddr: &net.UDPAddr{Port: 40000}}, "udp", at(node4, 123))
	}); n > 0 {
		t.Errorf("%d packets got out on the egress's old flow", n)
	}
	answerer := map[int]string{layout.EgressUID: "resolver", layout.DispatcherUID: "resolver", layout.AgentUID: "egress"}
	for port, uids := range map[int][]int{40001: {layout.EgressUID, layout.AgentUID}, 40002: {layout.AgentUID, layout.DispatcherUID, layout.AgentUID, layout.EgressUID}} {
		for _, uid := range uids {
			if got := p.ask(uid, port, at(node4, 53)); got != answerer[uid] {
				t.Errorf("DNS of uid %d from port %d was answered by %q", uid, port, got)
			}
		}
	}
}

func TestRedirectKeepsTheDestination(t *testing.T) {
	p := newPod(t)
	p.fence()
	for loopback, destination := range map[string]string{"127.0.0.1": at(origin4, 5432), "::1": at(node6, 443)} {
		listener := p.listen(p.inside, layout.EgressUID, at(loopback, layout.RedirectPort))
		must.Get(p.dial(p.inside, layout.AgentUID, net.Dialer{}, "tcp", destination))(t)
		conn := must.Get(listener.Accept())(t)
		if got, err := redirect.Destination(conn); err != nil || got.String() != destination {
			t.Errorf("Destination = %v, %v; want %s", got, err, destination)
		}
		conn.Close()
	}
}

func TestPortsOfThePod(t *testing.T) {
	p := newPod(t)
	p.fence()
	p.listen(p.inside, layout.EgressUID, at("", layout.StatusPort))
	p.listen(p.inside, layout.AgentUID, at("", 3000))
	for _, host := range []string{"127.0.0.1", "127.8.8.8", "0.0.0.0", "::1", pod4, pod6} {
		for _, uid := range []int{layout.AgentUID, layout.EgressUID} {
			if _, err := p.dial(p.inside, uid, net.Dialer{}, "tcp", at(host, layout.StatusPort)); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("uid %d to the status port on %s: %v, want a refusal", uid, host, err)
			}
		}
		if _, err := p.dial(p.inside, layout.AgentUID, net.Dialer{}, "tcp", at(host, 3000)); err != nil {
			t.Errorf("the agent to its own server on %s: %v", host, err)
		}
	}
	for _, host := range []string{pod4, pod6} {
		if _, err := p.dial(p.outside, 0, net.Dialer{}, "tcp", at(host, layout.StatusPort)); err != nil {
			t.Errorf("the operator to the status port on %s: %v", host, err)
		}
	}
}

func TestTheAgentsServerCannotBeReachedFromOutside(t *testing.T) {
	for _, host := range []string{pod4, pod6} {
		p := newPod(t)
		server := p.listen(p.inside, layout.AgentUID, at("", 3000))
		p.listen(p.inside, layout.EgressUID, at("", layout.StatusPort))
		nextClient := func() string { return must.Get(server.Accept())(t).RemoteAddr().String() }
		control := must.Get(p.dial(p.outside, 0, net.Dialer{}, "tcp", at(host, 3000)))(t)
		if got := nextClient(); got != control.LocalAddr().String() {
			t.Fatalf("control: with no firewall, the client was %s", got)
		}

		p.fence()
		if _, err := p.dial(p.outside, 0, net.Dialer{Timeout: brief}, "tcp", at(host, 3000)); err == nil {
			t.Errorf("a client outside connected to %s", host)
		}
		// The cable keeps packets in order, so once this connects, the attempt above has arrived.
		must.Get(p.dial(p.outside, 0, net.Dialer{}, "tcp", at(host, layout.StatusPort)))(t)
		own := must.Get(p.dial(p.inside, layout.AgentUID, net.Dialer{}, "tcp", at("127.0.0.1", 3000)))(t)
		if got := nextClient(); got != own.LocalAddr().String() {
			t.Errorf("the server on %s accepted %s", host, got)
		}
	}
}

func TestFenceTwiceIsFenceOnce(t *testing.T) {
	p := newPod(t)
	conn := must.Get(nftables.New(nftables.WithNetNSFd(int(p.inside))))(t)
	var counts [2]int
	for i := range counts {
		p.fence()
		for _, chain := range must.Get(conn.ListChains())(t) {
			counts[i] += len(must.Get(conn.GetRules(chain.Table, chain))(t))
		}
	}
	if counts[0] == 0 || counts[0] != counts[1] {
		t.Errorf("rules after each run: %v", counts)
	}
}

func TestFenceWithoutPrivilegeSaysSo(t *testing.T) {
	p := newPod(t)
	var stderr strings.Builder
	cmd := exec.Command(filepath.Join(p.dir, "cage-egress"), "fence")
	cmd.Stderr = &stderr
	p.start(layout.AgentUID, cmd)
	if err := cmd.Wait(); err == nil || !strings.Contains(stderr.String(), "NET_ADMIN") {
		t.Errorf("error %v, output %q", err, stderr.String())
	}
}
