// Package redirect traces a connection that nftables has turned aside.
package redirect

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Destination returns where a connection that the firewall redirected was going.
func Destination(conn net.Conn) (netip.AddrPort, error) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return netip.AddrPort{}, errors.New("find the original destination: not a TCP connection")
	}
	local := tcp.LocalAddr().(*net.TCPAddr).AddrPort()
	raw, err := tcp.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("find the original destination: %w", err)
	}
	var destination netip.AddrPort
	var optionErr error
	err = raw.Control(func(fd uintptr) {
		destination, optionErr = originalDestination(int(fd), local.Addr().Unmap().Is4())
	})
	if err := errors.Join(err, optionErr); err != nil {
		return netip.AddrPort{}, fmt.Errorf("find the original destination: %w", err)
	}
	return destination, nil
}

// originalDestination borrows getters of other options whose results are large enough for a socket address.
func originalDestination(fd int, ipv4 bool) (netip.AddrPort, error) {
	if ipv4 {
		option, err := unix.GetsockoptIPv6Mreq(fd, unix.SOL_IP, unix.SO_ORIGINAL_DST)
		if err != nil {
			return netip.AddrPort{}, err
		}
		sockaddr := option.Multiaddr
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(sockaddr[4:8])), binary.BigEndian.Uint16(sockaddr[2:4])), nil
	}
	option, err := unix.GetsockoptIPv6MTUInfo(fd, unix.SOL_IPV6, unix.SO_ORIGINAL_DST)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port := binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, option.Addr.Port))
	return netip.AddrPortFrom(netip.AddrFrom16(option.Addr.Addr), port), nil
}
