package install

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/internal/hint"
)

// surveyServices makes the range of the cluster's Services private. Kubernetes says what that is from 1.33 on.
func surveyServices(ctx context.Context, c client.Client, uplink *policy.Uplink) error {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(networkingv1.SchemeGroupVersion.WithKind("ServiceCIDRList"))
	if err := c.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("list the Services' address ranges: %w", err)
	}
	var ranges []string
	for _, item := range list.Items {
		cidrs, _, err := unstructured.NestedStringSlice(item.Object, "spec", "cidrs")
		if err != nil {
			return fmt.Errorf("read ServiceCIDR %q: %w", item.GetName(), err)
		}
		ranges = append(ranges, cidrs...)
	}
	var api corev1.Service
	if err := c.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceDefault, Name: "kubernetes"}, &api); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("read the API server's Service: %w", err)
	}
	return coverServices(uplink, ranges, api.Spec.ClusterIPs)
}

// coverServices fails if the ranges leave out the API server's Service, since they then leave out the others too.
func coverServices(uplink *policy.Uplink, ranges, apiAddresses []string) error {
	makePrivate(uplink, ranges)
	for _, address := range apiAddresses {
		switch {
		case !countsAsPublic(address, uplink.ClusterCIDRs):
		case !countsAsPublic(address, []string{policy.GKEServices}):
			makePrivate(uplink, []string{policy.GKEServices})
		default:
			return hint.With(fmt.Errorf("sandboxes would take the cluster's Services, such as %s, for the internet", address),
				"name the range of their addresses with --cluster-cidr")
		}
	}
	return nil
}

// makePrivate adds to the cluster's ranges each of the addresses and ranges that counts as public, and returns those.
func makePrivate(uplink *policy.Uplink, texts []string) (added []string) {
	for _, text := range texts {
		if countsAsPublic(text, uplink.ClusterCIDRs) {
			uplink.ClusterCIDRs, added = append(uplink.ClusterCIDRs, asRange(text).String()), append(added, text)
		}
	}
	return added
}

// countsAsPublic reports whether an address or a range is neither private nor within one of the ranges.
func countsAsPublic(text string, ranges []string) bool {
	const carrierGradeNAT = "100.64.0.0/10"
	p := asRange(text)
	return p.Addr().IsGlobalUnicast() && !p.Addr().IsPrivate() &&
		!slices.ContainsFunc(append([]string{carrierGradeNAT}, ranges...), func(r string) bool {
			return asRange(r).Contains(p.Addr()) && asRange(r).Bits() <= p.Bits()
		})
}

// asRange reads an address or a range. Anything else, such as a node's name, gives a range that contains nothing.
func asRange(text string) netip.Prefix {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	p, _ := netip.ParsePrefix(text)
	return p.Masked()
}
