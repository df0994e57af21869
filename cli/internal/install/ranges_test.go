package install

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/policy"
)

func TestSurveyMakesTheServicesRangePrivate(t *testing.T) {
	extra := &networkingv1.ServiceCIDR{ObjectMeta: metav1.ObjectMeta{Name: "extra"}, Spec: networkingv1.ServiceCIDRSpec{CIDRs: []string{"203.0.113.0/24"}}}
	must(t, admin.Create(t.Context(), extra))
	s := someSettings()
	for range 2 {
		_, err := Survey(t.Context(), admin, &s, "cage")
		must(t, err)
		if diff := cmp.Diff(extra.Spec.CIDRs, s.Uplink.ClusterCIDRs); diff != "" {
			t.Error(diff)
		}
	}
}

func TestCoverServices(t *testing.T) {
	const refused = "refused"
	for _, tt := range []struct{ given, ranges, api, want string }{
		{api: "10.96.0.1"},
		{api: "34.118.224.1", want: policy.GKEServices},
		{api: "203.0.113.1", want: refused},
		{given: "203.0.113.0/24", api: "203.0.113.1", want: "203.0.113.0/24"},
		{given: "203.0.113.0/28", ranges: "203.0.113.0/24 2001:db8::/108", api: "203.0.113.1", want: "203.0.113.0/28 203.0.113.0/24 2001:db8::/108"},
	} {
		uplink := policy.Uplink{ClusterCIDRs: strings.Fields(tt.given)}
		got := refused
		if coverServices(&uplink, strings.Fields(tt.ranges), []string{tt.api}) == nil {
			got = strings.Join(uplink.ClusterCIDRs, " ")
		}
		if got != tt.want {
			t.Errorf("%+v: got %q", tt, got)
		}
	}
}
