package reconciler

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/api/waiver"
)

// reach is the part of the stored policies that a minimum policy limits.
type reach struct {
	Mode        policy.Mode
	Allow, Deny []string
	// Waivers counts the egress's and the dispatcher's.
	Waivers [2]int
}

func (f fixture) awaitReach(pod *corev1.Pod, want reach) {
	f.Helper()
	f.eventually(func() error {
		egress, err := policy.DecodeEgress(f.mounted(pod, layout.EgressContainer))
		f.must(err)
		dispatcher, err := policy.DecodeDispatcher(f.mounted(pod, layout.DispatcherContainer))
		f.must(err)
		got := reach{Mode: egress.Mode, Waivers: [2]int{len(egress.Secrets.Waivers), len(dispatcher.Secrets.Waivers)}}
		for _, rule := range egress.Allow {
			got.Allow = append(got.Allow, rule.Name)
		}
		for _, rule := range egress.Deny {
			got.Deny = append(got.Deny, rule.Name)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("the stored policy differs (-want +got):\n%s", diff)
		}
		return nil
	})
}

func TestTheFloorReachesARunningSandbox(t *testing.T) {
	f := loneFixture(t)
	t.Cleanup(func() { f.must(restartOperator(settings.Settings{})) })
	sb, pod := f.ready("a")
	waivers := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: sb.Namespace, Name: waiver.ConfigMapName(app)}}
	f.must(waiver.Write(waivers, app, []string{"0123456789abcdef"}))
	f.must(admin.Create(t.Context(), waivers))
	f.must(f.edit(sb, func(s *spec) {
		s.Network.Mode = v1alpha1.NetworkOpen
		s.Secrets.Waivers = []v1alpha1.Waiver{{Fingerprint: "fedcba9876543210"}}
		s.Network.Allow = []v1alpha1.Rule{
			{Name: "wide", Host: "*.example.com"}, {Name: "denied", Host: "A.Denied.example.com."},
			{Name: "private", Host: "db.example.com", Private: true}, {Name: "raw", Host: "raw.example.com", RawTCP: true, Ports: []int32{7}},
		}
	}))
	unlimited := reach{Mode: policy.Open, Allow: []string{"wide", "denied", "private", "raw"}, Waivers: [2]int{2, 2}}
	f.awaitReach(pod, unlimited)
	f.await(sb, v1alpha1.ConditionWithinFloor, v1alpha1.ReasonNothingLeftOut)

	floor := settings.Floor{
		LoosestMode: v1alpha1.NetworkRestrictWrites, DeniedHosts: []string{"*.denied.example.com"},
		NoPrivate: true, NoRawTCP: true, NoWaivers: true,
	}
	f.must(restartOperator(settings.Settings{Floor: floor}))
	limited := reach{Mode: policy.RestrictWrites, Allow: []string{"wide"}, Deny: []string{"floor:*.denied.example.com"}}
	f.awaitReach(pod, limited)
	message := f.await(sb, v1alpha1.ConditionWithinFloor, v1alpha1.ReasonGrantLeftOut)
	for text, want := range map[string]bool{"[denied]": true, "[private]": true, "[raw]": true, "2 exception": true, "[wide]": false, "mode": true} {
		if strings.Contains(message, text) != want {
			t.Errorf("%q is in the report: %t, want %t: %s", text, !want, want, message)
		}
	}
	f.await(sb, v1alpha1.ConditionPolicyEnforced, v1alpha1.ReasonEnforced)
	if s := sb.Status; s.Phase != v1alpha1.PhaseReady || s.NetworkMode != floor.LoosestMode || !cmp.Equal(settings.FloorOf(sb), floor) {
		t.Errorf("status is %+v", s)
	}

	// A policy too large to store must not leave the one before it in force.
	f.must(f.edit(sb, func(s *spec) {
		for i := range 256 {
			s.Network.Deny = append(s.Network.Deny, v1alpha1.Rule{Name: fmt.Sprint("r", i), Host: "example.com", PathPrefix: "/" + strings.Repeat("<", 700)})
		}
	}))
	f.awaitReach(pod, reach{Mode: policy.Allowlist, Deny: limited.Deny})
	f.await(sb, v1alpha1.ConditionReady, v1alpha1.ReasonInvalidSpec)

	f.must(f.edit(sb, func(s *spec) { s.Network.Deny, s.Network.Mode = nil, v1alpha1.NetworkAllowlist }))
	limited.Mode = policy.Allowlist
	f.awaitReach(pod, limited)

	f.must(restartOperator(settings.Settings{PullSecret: `{"auths":{}}`}))
	unlimited.Mode = policy.Allowlist
	f.awaitReach(pod, unlimited)
	f.await(sb, v1alpha1.ConditionWithinFloor, v1alpha1.ReasonNothingLeftOut)
	f.await(sb, v1alpha1.ConditionPendingRestart, v1alpha1.ReasonPodOutdated) // For the pull secret.
	if f.pod(sb).UID != pod.UID || !cmp.Equal(settings.FloorOf(sb), settings.Floor{}) {
		t.Errorf("the pod was replaced, or the status still has the minimum policy %+v", sb.Status.Floor)
	}
}
