//go:build e2e

package main

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"cage.dev/cage/egress/internal/must"
)

// The two ends of one cable. Neither namespace has another interface, so nothing leaves the machine.
const (
	pod4, pod6   = "203.0.113.2", "2001:db8::2"
	node4, node6 = "203.0.113.1", "2001:db8::1"
	origin4      = "203.0.113.10" // Also the node's.
	waitLimit    = 30 * time.Second
)

// pod is a network namespace, joined to another that stands for all the rest.
type pod struct {
	*testing.T
	inside, outside netns.NsHandle
	dir             string
}

func newPod(t *testing.T) *pod {
	if os.Geteuid() != 0 {
		t.Fatal("the firewall's tests need root")
	}
	p := &pod{T: t, dir: install(t)}
	for _, ns := range []*netns.NsHandle{&p.inside, &p.outside} {
		must.Do(t, onOwnThread(func() (err error) {
			*ns, err = netns.New()
			return err
		}))
		t.Cleanup(func() { ns.Close() })
	}
	must.Do(t, in(p.inside, 0, func() error {
		return netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "eth0", TxQLen: -1}, PeerName: "cable", PeerNamespace: netlink.NsFd(p.outside)})
	}))
	p.configure(p.outside, "cable", node4+"/24", origin4+"/24", node6+"/64")
	p.configure(p.inside, "eth0", pod4+"/24", pod6+"/64")
	must.Do(t, in(p.inside, 0, func() error {
		return errors.Join(netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(node4)}), netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(node6)}))
	}))
	resolvConf := "search cage.svc.cluster.local svc.cluster.local cluster.local\nnameserver " + node4 + "\noptions ndots:5\n"
	must.Do(t, os.WriteFile(filepath.Join(p.dir, "resolv.conf"), []byte(resolvConf), 0o644))
	return p
}

func (p *pod) configure(ns netns.NsHandle, device string, cidrs ...string) {
	handle := must.Get(netlink.NewHandleAt(ns, unix.NETLINK_ROUTE))(p)
	defer handle.Close()
	link := must.Get(handle.LinkByName(device))(p)
	for _, cidr := range cidrs {
		addr := must.Get(netlink.ParseAddr(cidr))(p)
		addr.Flags = unix.IFA_F_NODAD
		must.Do(p, handle.AddrAdd(link, addr))
	}
	must.Do(p, handle.LinkSetUp(link))
	must.Do(p, handle.LinkSetUp(must.Get(handle.LinkByName("lo"))(p)))
}

// onOwnThread runs f on a thread that ends with it, and takes its namespaces and user along.
func onOwnThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			done <- f()
			return
		}
		// The first thread cannot end, so hold it while another is found.
		defer runtime.UnlockOSThread()
		done <- onOwnThread(f)
	}()
	return <-done
}

// in runs f where each socket that it opens belongs to ns and to uid.
func in(ns netns.NsHandle, uid int, f func() error) error {
	return onOwnThread(func() error {
		if err := errors.Join(netns.Set(ns), unix.Setfsuid(uid)); err != nil {
			return err
		}
		return f()
	})
}

func (p *pod) dial(ns netns.NsHandle, uid int, dialer net.Dialer, network, address string) (conn net.Conn, err error) {
	if dialer.Timeout == 0 {
		dialer.Timeout = waitLimit
	}
	err = in(ns, uid, func() error {
		if conn, err = dialer.Dial(network, address); err != nil {
			return err
		}
		p.Cleanup(func() { conn.Close() })
		return conn.SetDeadline(time.Now().Add(waitLimit))
	})
	return conn, err
}

func (p *pod) listen(ns netns.NsHandle, uid int, address string) (listener net.Listener) {
	must.Do(p, in(ns, uid, func() (err error) {
		var config net.ListenConfig
		config.SetMultipathTCP(false)
		listener, err = config.Listen(context.Background(), "tcp", address)
		return err
	}))
	p.Cleanup(func() { listener.Close() })
	return listener
}

func (p *pod) listenUDP(ns netns.NsHandle, uid int, address string) (conn net.PacketConn) {
	must.Do(p, in(ns, uid, func() (err error) {
		conn, err = net.ListenPacket("udp", address)
		return err
	}))
	p.Cleanup(func() { conn.Close() })
	return conn
}

// start runs a program inside, as uid, with the pod's resolv.conf and no environment but cmd's.
func (p *pod) start(uid uint32, cmd *exec.Cmd) {
	cmd.Env = append([]string{}, cmd.Env...)
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	must.Do(p, in(p.inside, 0, func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return err
		}
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return err
		}
		if err := unix.Mount(filepath.Join(p.dir, "resolv.conf"), "/etc/resolv.conf", "", unix.MS_BIND, ""); err != nil {
			return err
		}
		return cmd.Start()
	}))
}

func (p *pod) fence() {
	cmd := exec.Command(filepath.Join(p.dir, "cage-egress"), "fence")
	cmd.Stderr = os.Stderr
	p.start(0, cmd)
	must.Do(p, cmd.Wait())
}
