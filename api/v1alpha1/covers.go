package v1alpha1

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/policy"
)

// Allows reports whether these rules, in this mode, let through all that need asks for.
func (n Network) Allows(mode NetworkMode, need Rule, now time.Time) bool {
	_, named := netip.ParseAddr(need.Host)
	byMode := mode == NetworkOpen && named != nil && !need.Private && !need.RawTCP
	return !n.Denies(need, now) && (byMode || slices.ContainsFunc(n.Allow, func(allow Rule) bool { return allow.holds(now) && allow.covers(need) }))
}

// Denies reports whether a deny rule refuses all that need asks for.
func (n Network) Denies(need Rule, now time.Time) bool {
	return slices.ContainsFunc(n.Deny, func(deny Rule) bool { return deny.holds(now) && deny.Blocks(need) })
}

func (r Rule) holds(now time.Time) bool {
	return (r.StartsAt == nil || !r.StartsAt.After(now)) && (r.ExpiresAt == nil || r.ExpiresAt.After(now))
}

// Blocks reports whether r, as a deny rule that is in force, refuses all that grant allows.
func (r Rule) Blocks(grant Rule) bool {
	d, err := r.Compile()
	if err != nil || !policy.Denies(d.Host, grant.Host) || (len(d.Ports) > 0 && !subset(grant.allowedPorts(), d.Ports)) {
		return false
	}
	return grant.RawTCP || (narrower(grant.Methods, d.Methods) && under(grant.PathPrefix, d.PathPrefix))
}

func (r Rule) covers(need Rule) bool {
	a, err := r.Compile()
	return err == nil && policy.MatchHost(a.Host, need.Host) && subset(need.allowedPorts(), r.allowedPorts()) &&
		narrower(need.Methods, a.Methods) && under(need.PathPrefix, a.PathPrefix) && (a.Private || !need.Private) && (a.RawTCP || !need.RawTCP)
}

// ReadsOnly reports whether r, as an allow rule, lets nothing but reads through.
func (r Rule) ReadsOnly() bool { return narrower(r.Methods, []string{"GET", "HEAD"}) }

func (r Rule) allowedPorts() []int32 {
	if len(r.Ports) == 0 {
		return []int32{80, 443}
	}
	return r.Ports
}

func subset[T comparable](inner, outer []T) bool {
	return !slices.ContainsFunc(inner, func(item T) bool { return !slices.Contains(outer, item) })
}

// narrower is subset for lists of methods, where none means all.
func narrower(inner, outer []string) bool {
	return len(outer) == 0 || (len(inner) > 0 && subset(inner, outer))
}

func under(path, prefix string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(prefix, "/")+"/")
}
