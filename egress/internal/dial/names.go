package dial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/egress/internal/rules"
)

// inCluster reports whether host can only be a Service's or a pod's name, whatever its address.
// A name with no dot is completed by the search domains.
func inCluster(host string, search []string) bool {
	return !strings.ContainsAny(host, ".:") || policy.Denies("cluster.local", host) || slices.ContainsFunc(search, func(domain string) bool {
		cluster, ok := strings.CutPrefix(strings.TrimSuffix(domain, "."), "svc.")
		return ok && (policy.Denies("svc."+cluster, host) || policy.Denies("pod."+cluster, host))
	})
}

// leaveToProxy says whether the company proxy may have a name that does not resolve here. With split DNS, that is the intranet's.
func (d *Dialer) leaveToProxy(ctx context.Context, host string, allowed rules.Decision) error {
	if allowed.Private {
		return nil
	}
	_, err := d.resolver.resolve(ctx, repo.GitHub) // Any name that is sure to be public would do.
	dnsErr, ok := errors.AsType[*net.DNSError](err)
	switch {
	case err == nil, !underPublicDomain(host):
		return ErrUnknownName
	case !ok || !dnsErr.IsNotFound:
		return fmt.Errorf("find out whether public names resolve: %w", err)
	case len(d.uplink.NoProxy) == 0 && !allowed.Listed():
		return ErrUnchecked
	default:
		return nil // The intranet's suffixes bypass the proxy, so they never come here.
	}
}

// underPublicDomain reports whether host ends in a top-level domain of the internet's, as .corp and .internal are not.
func underPublicDomain(host string) bool {
	suffix, icann := publicsuffix.PublicSuffix(host)
	return (icann || strings.Contains(suffix, ".")) && !strings.HasSuffix(host, ".arpa")
}
