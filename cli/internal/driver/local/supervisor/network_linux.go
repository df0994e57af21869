package supervisor

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// buildNetwork sets up the calling thread's new network namespace.
func buildNetwork() error {
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	bridge.Name, bridge.MTU = bridgeName, mtu
	// A bridge without an address of its own changes it as pods come and go.
	bridge.HardwareAddr = net.HardwareAddr{0x02, 0xca, 0x9e, 0, 0, 1}
	if err := netlink.LinkAdd(bridge); err != nil {
		return fmt.Errorf("create a network bridge: %w", err)
	}
	for name, cidr := range map[string]string{bridgeName: nodeIP + "/24", "lo": apiIP + "/32"} {
		link, linkErr := netlink.LinkByName(name)
		address, addressErr := netlink.ParseAddr(cidr)
		err := errors.Join(linkErr, addressErr)
		if err == nil {
			err = errors.Join(netlink.AddrAdd(link, address), netlink.LinkSetUp(link))
		}
		if err != nil {
			return fmt.Errorf("set up network device %s: %w", name, err)
		}
	}
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		return fmt.Errorf("turn on forwarding: %w", err)
	}
	if err := masquerade(); err != nil {
		return fmt.Errorf("set up nftables masquerading: %w", err)
	}
	return nil
}

func masquerade() error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "cage"})
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: "postrouting", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookPostrouting, Priority: nftables.ChainPriorityNATSource,
	})
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
		&expr.Meta{Key: expr.MetaKeyOIFNAME, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte(tapName + "\x00")},
		&expr.Masq{},
	}})
	return conn.Flush()
}

// CheckKernel tries what the node needs of the kernel, in namespaces that end with the call.
func CheckKernel() error {
	result := make(chan error)
	onOwnThread(func() { result <- tryKernel() })
	return <-result
}

func tryKernel() error {
	if err := unix.Unshare(Namespaces); err != nil {
		return fmt.Errorf("create namespaces (in a container, that takes a privileged one): %w", err)
	}
	overlay, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return fmt.Errorf("the kernel offers no overlay filesystem: %w", err)
	}
	unix.Close(overlay)
	tun, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("the kernel offers no TUN device: %w", err)
	}
	tun.Close()
	if err := netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "veth0"}, PeerName: "veth1"}); err != nil {
		return fmt.Errorf("the kernel offers no veth device: %w", err)
	}
	return buildNetwork()
}

// forward joins each connection from the host's listener to the API server.
func forward(listener net.Listener) {
	for {
		outer, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // Out of descriptors, for now.
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go func() {
			defer outer.Close()
			inner, err := net.Dial("tcp", apiAddress)
			if err != nil {
				return
			}
			defer inner.Close()
			go func() {
				_, _ = io.Copy(inner, outer) // Either side learns of a failure by the close.
				_ = inner.(*net.TCPConn).CloseWrite()
			}()
			_, _ = io.Copy(outer, inner)
		}()
	}
}
