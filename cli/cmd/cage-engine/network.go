//go:build linux

package main

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"cage.dev/cage/api/layout"
)

// hostAddress is where the relay listens, and what containers know as host.docker.internal. containers.conf has it too.
const hostAddress = "10.0.2.2"

// wiring routes all that is for no container to a bridge with no ports, and turns its TCP and DNS to the relay.
var wiring = fmt.Sprintf(`
ip link set lo up
ip link add out type bridge
ip address add %[1]s/32 dev out
ip link set out up
ip route add default dev out
nft -f - <<END
table ip cage {
	chain relay {
		udp dport 53 dnat to %[1]s:%[3]d
		meta l4proto tcp dnat to %[1]s:%[2]d
	}
	chain containers {
		type nat hook prerouting priority dstnat + 1
		fib daddr oifname out goto relay
		ip daddr %[1]s goto relay
	}
	chain own {
		type nat hook output priority dstnat + 1
		oifname out goto relay
		ip daddr %[1]s goto relay
	}
}
END`, hostAddress, layout.RedirectPort, layout.DNSPort)

// network is a network namespace that the engine's user namespace owns, so that Podman can make bridges in it.
// One thread lives there, and does what it is sent. It cannot go back to the pod's.
type network chan func()

func newNetwork() (network, error) {
	n := make(network)
	go func() {
		runtime.LockOSThread()
		for work := range n {
			work()
		}
	}()
	return n, n.do(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		if output, err := exec.Command("sh", "-ec", wiring).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, strings.Join(strings.Fields(string(output)), " "))
		}
		return nil
	})
}

// do makes n the network of the sockets and processes that work makes.
func (n network) do(work func() error) error {
	done := make(chan error)
	n <- func() { done <- work() }
	return <-done
}
