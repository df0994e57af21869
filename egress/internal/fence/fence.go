// Package fence installs the nftables rules that leave the agent one way out
// of its pod. Containers share a network, so the rules tell them apart by user ID.
package fence

import (
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"cage.dev/cage/api/layout"
)

const (
	dnsPort = 53
	// agentDNSZone is the connection-tracking zone of the agent's DNS queries.
	agentDNSZone = layout.DNSPort
)

// chain is one base chain; each rule is a list of matches and then an action.
type chain struct {
	nftables.Chain
	rules [][]clause
}

// Install replaces the firewall of the calling thread's network namespace in one
// transaction, so that running it again leaves no gap. It needs NET_ADMIN.
func Install() error {
	conn, err := nftables.New()
	if err != nil {
		return fmt.Errorf("open nftables: %w", err)
	}
	table := &nftables.Table{Family: nftables.TableFamilyINet, Name: "cage"}
	conn.AddTable(table) // Deleting a table that is not there would fail.
	conn.DelTable(table)
	conn.AddTable(table)
	for _, c := range []chain{zones(), redirects(), statusPort(), outbound(), inbound()} {
		c.Table = table
		conn.AddChain(&c.Chain)
		for _, rule := range c.rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: &c.Chain, Exprs: slices.Concat(rule...)})
		}
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("install the firewall (it needs NET_ADMIN, and nftables with NAT and connection-tracking zones): %w", err)
	}
	return nil
}

// zones tracks the agent's DNS apart from the sidecars'. Both send to the same
// resolver, and a redirect sticks to its source port: a sidecar that drew a port
// the agent had just used would be answered by the egress's own DNS.
func zones() chain {
	return chain{
		base("zones", nftables.ChainTypeFilter, nftables.ChainHookOutput, nftables.ChainPriorityRaw, nftables.ChainPolicyAccept),
		[][]clause{
			{owner(expr.CmpOpEq, layout.EgressUID), protocol(unix.IPPROTO_UDP), fromPort(layout.DNSPort), setZone(agentDNSZone)},
			{owner(expr.CmpOpEq, layout.EgressUID), accept()},
			{owner(expr.CmpOpEq, layout.DispatcherUID), accept()},
			{protocol(unix.IPPROTO_UDP), toPort(dnsPort), setZone(agentDNSZone)},
			{protocol(unix.IPPROTO_UDP), toPort(layout.DNSPort), setZone(agentDNSZone)},
		},
	}
}

// redirects sends the agent's DNS, and its TCP to anywhere but the pod, to the egress.
func redirects() chain {
	return chain{
		base("redirects", nftables.ChainTypeNAT, nftables.ChainHookOutput, nftables.ChainPriorityNATDest, nftables.ChainPolicyAccept),
		[][]clause{
			{owner(expr.CmpOpEq, layout.EgressUID), accept()},
			{owner(expr.CmpOpEq, layout.DispatcherUID), accept()},
			{protocol(unix.IPPROTO_UDP), toPort(dnsPort), redirect(layout.DNSPort)},
			{protocol(unix.IPPROTO_TCP), toPort(dnsPort), redirect(layout.DNSPort)},
			{loopback(expr.MetaKeyOIF), accept()},
			{protocol(unix.IPPROTO_TCP), redirect(layout.RedirectPort)},
		},
	}
}

// statusPort closes that port on each of the pod's own addresses: to the agent,
// and to the sidecars, which dial for it. Root is the node's port-forward.
func statusPort() chain {
	return chain{
		base("status", nftables.ChainTypeFilter, nftables.ChainHookOutput, nftables.ChainPriorityFilter, nftables.ChainPolicyAccept),
		[][]clause{
			{loopback(expr.MetaKeyOIF), protocol(unix.IPPROTO_TCP), toPort(layout.StatusPort), owner(expr.CmpOpNeq, 0), reset()},
		},
	}
}

// outbound decides after routing, where a packet's interface is final. Earlier,
// a redirected packet could be told only by its loopback address, and a socket
// bound to the outer interface sends such a packet out of the pod.
func outbound() chain {
	return chain{
		base("outbound", nftables.ChainTypeFilter, nftables.ChainHookPostrouting, nftables.ChainPriorityFilter, nftables.ChainPolicyDrop),
		[][]clause{
			{loopback(expr.MetaKeyOIF), accept()},
			{owner(expr.CmpOpEq, layout.EgressUID), accept()},
			{owner(expr.CmpOpEq, layout.DispatcherUID), accept()},
			// Every other owner stops here, or it could take over a flow that a sidecar has closed.
			{owner(expr.CmpOpNeq, layout.EgressUID), drop()},
			{protocol(unix.IPPROTO_TCP), established(), accept()}, // Closing packets have no owner.
			{neighbourDiscovery(), accept()},
		},
	}
}

func inbound() chain {
	return chain{
		base("inbound", nftables.ChainTypeFilter, nftables.ChainHookInput, nftables.ChainPriorityFilter, nftables.ChainPolicyDrop),
		[][]clause{
			{loopback(expr.MetaKeyIIF), accept()},
			{established(), accept()},
			{neighbourDiscovery(), accept()},
			{protocol(unix.IPPROTO_TCP), toPort(layout.StatusPort), accept()},
		},
	}
}

func base(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority *nftables.ChainPriority, policy nftables.ChainPolicy) nftables.Chain {
	return nftables.Chain{Name: name, Type: kind, Hooknum: hook, Priority: priority, Policy: &policy}
}
