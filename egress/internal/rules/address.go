package rules

import (
	"fmt"
	"net/netip"
	"slices"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
)

// Addresses judges what a host resolved to.
type Addresses struct {
	private, metadata, nat64, sixToFour []netip.Prefix
	pod                                 []netip.Addr
}

// NewAddresses returns a judge to which the cluster's ranges, the pod's
// addresses and the node's are private as well. Documentation ranges are public.
func NewAddresses(clusterCIDRs []string, pod, node []netip.Addr) (Addresses, error) {
	a := Addresses{
		pod: pod,
		private: prefixes("0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
			"::/96", "::ffff:0:0:0/96", "64:ff9b:1::/48", "100::/64", "2001::/32", "fec0::/10", policy.GKEServices),
		// Clouds' metadata services that are not on a link-local address.
		metadata: prefixes("100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32",
			"fd00:ec2::/32", "fd20:ce::254/128", "fd00:c1::a9fe:a9fe/128"),
		nat64:     prefixes("64:ff9b::/96"),
		sixToFour: prefixes("2002::/16"),
	}
	for _, cidr := range clusterCIDRs {
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil {
			return Addresses{}, fmt.Errorf("read cluster address range: %w", err)
		}
		a.private = append(a.private, prefix)
	}
	for _, addr := range slices.Concat(pod, node) {
		a.private = append(a.private, netip.PrefixFrom(addr, addr.BitLen()))
	}
	return a, nil
}

// Permit reports whether the egress may dial addr for an endpoint, given whether a private rule covers it.
func (a Addresses) Permit(to Endpoint, addr netip.Addr, private bool) bool {
	addr = addr.WithZone("").Unmap()
	given, addr := addr, a.embedded(addr)
	ownPorts := []uint16{layout.ProxyPort, layout.RedirectPort, layout.DNSPort, layout.StatusPort}
	switch {
	case !addr.IsValid() || addr.IsUnspecified() || addr.IsMulticast():
		return false
	case (addr.IsLoopback() || slices.Contains(a.pod, addr)) && slices.Contains(ownPorts, to.Port):
		return false
	case a.Metadata(addr):
		return private && to.Host == given.String()
	case addr.IsLoopback() || addr.IsPrivate() || contains(a.private, addr):
		return private
	default:
		return true
	}
}

// Metadata reports whether addr is one that only a rule for that very address opens.
func (a Addresses) Metadata(addr netip.Addr) bool {
	addr = a.embedded(addr.WithZone("").Unmap())
	return addr.IsLinkLocalUnicast() || contains(a.metadata, addr)
}

// embedded returns the IPv4 address that a gateway would translate addr to, or addr.
func (a Addresses) embedded(addr netip.Addr) netip.Addr {
	raw := addr.As16()
	switch {
	case contains(a.nat64, addr):
		return netip.AddrFrom4([4]byte(raw[12:]))
	case contains(a.sixToFour, addr):
		return netip.AddrFrom4([4]byte(raw[2:6]))
	default:
		return addr
	}
}

func prefixes(cidrs ...string) []netip.Prefix {
	var list []netip.Prefix
	for _, cidr := range cidrs {
		list = append(list, netip.MustParsePrefix(cidr))
	}
	return list
}

func contains(list []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(addr) })
}
