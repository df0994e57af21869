package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// maxHost is DNS's limit on a name.
const maxHost = 253

var (
	// Underscores are not in the standard for host names, but real hosts have them.
	hostProfile = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	hostLabels  = regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)
	// Resolvers read a name that ends in a number as an address: 0x7f.1 is 127.0.0.1.
	endsInNumber = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

// CanonicalHost returns the one form in which a host without a port is compared:
// lower-case ASCII with no final dot, or an IP address as netip prints it. Its
// errors do not repeat the input, which may not have been scanned yet.
func CanonicalHost(host string) (string, error) {
	if len(host) > 4*maxHost {
		return "", errors.New("the host name is too long")
	}
	if !utf8.ValidString(host) { // IDNA would make a name of the replacement character.
		return "", errors.New("it is not a host name")
	}
	literal := host
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		literal = host[1 : len(host)-1]
	}
	if addr, err := netip.ParseAddr(literal); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), nil
	}
	name, err := hostProfile.ToASCII(host)
	name = strings.TrimSuffix(name, ".")
	switch {
	case err != nil || !hostLabels.MatchString(name):
		return "", errors.New("it is not a host name")
	case len(name) > maxHost:
		return "", errors.New("the host name is too long")
	case endsInNumber.MatchString(name):
		return "", errors.New("it is neither a host name nor an IP address in its usual form")
	}
	return name, nil
}

// CanonicalPattern is CanonicalHost for a rule's host, which may be "*.suffix".
func CanonicalPattern(pattern string) (string, error) {
	suffix, wild := strings.CutPrefix(pattern, "*.")
	host, err := CanonicalHost(suffix)
	if err != nil {
		return "", fmt.Errorf("invalid host %q: %w", pattern, err)
	}
	if !wild {
		return host, nil
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return "", fmt.Errorf("invalid host %q: an IP address has no subdomains", pattern)
	}
	return "*." + host, nil
}

// MatchHost reports whether a canonical pattern covers a canonical host.
func MatchHost(pattern, host string) bool {
	if suffix, wild := strings.CutPrefix(pattern, "*"); wild {
		return strings.HasSuffix(host, suffix)
	}
	return pattern == host
}

// Denies is MatchHost for a denial, which covers a name and all below it, with or without "*." in front.
// host may be a pattern too.
func Denies(pattern, host string) bool {
	below, found := strings.CutSuffix(host, strings.TrimPrefix(pattern, "*."))
	return found && (below == "" || strings.HasSuffix(below, "."))
}

// MatchAny reports whether one of the patterns covers host.
func MatchAny(patterns []string, host string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool { return MatchHost(p, host) })
}

// Overlaps reports whether pattern and one of the others cover a common host.
func Overlaps(pattern string, others []string) bool {
	return slices.ContainsFunc(others, func(o string) bool { return MatchHost(o, pattern) || MatchHost(pattern, o) })
}
