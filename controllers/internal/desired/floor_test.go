package desired

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
)

func TestTheStricterModeWins(t *testing.T) {
	modes := []v1alpha1.NetworkMode{v1alpha1.NetworkOpen, v1alpha1.NetworkRestrictWrites, v1alpha1.NetworkAllowlist}
	for asked := range modes {
		for floor := range modes {
			s := sandbox(t, func(s *spec) { s.Network.Mode = modes[asked] })
			s.Settings.Floor.LoosestMode = modes[floor]
			p := s.Policies(Stored{})
			reported := modes[asked] != v1alpha1.NetworkRestrictWrites && asked < floor // The default asks for nothing.
			if p.Egress.Mode != policy.Mode(modes[max(asked, floor)]) || (p.LeftOut != nil) != reported || p.Fault != nil {
				t.Errorf("%s under %s gives %s, left out %v, fault %v", modes[asked], modes[floor], p.Egress.Mode, p.LeftOut, p.Fault)
			}
		}
	}
}

func TestARepositoryIsNoWayRoundTheFloor(t *testing.T) {
	for _, tt := range []struct {
		host    string
		floor   settings.Floor
		refused bool
	}{
		{"intranet.example.com", settings.Floor{}, false},
		{"intranet.example.com", settings.Floor{NoPrivate: true}, true},
		{"git.example.com", settings.Floor{NoPrivate: true}, false}, // It has a token.
		{"github.com", settings.Floor{NoPrivate: true}, false},
		{"git.example.com", settings.Floor{DeniedHosts: []string{"*.example.com"}}, true},
	} {
		s := sandbox(t, func(s *spec) { s.Repo = "https://" + tt.host + "/team/app" })
		s.Settings.Floor = tt.floor
		p := s.Policies(storedTokens(t))
		denied := slices.ContainsFunc(p.Egress.Deny, func(r policy.Rule) bool { return r.Host == tt.host })
		if denied != tt.refused || (p.Fault != nil) != tt.refused {
			t.Errorf("%s under %+v: denied %t, fault %v", tt.host, tt.floor, denied, p.Fault)
		}
	}
}

func TestThePodRunsWhereTheImagesCan(t *testing.T) {
	s := sandbox(t, func(s *spec) { s.Pod.NodeSelector = map[string]string{"pool": "agents", "kubernetes.io/arch": "amd64"} })
	s.Settings.Architecture, s.Settings.PullSecret = "arm64", `{"auths":{}}`
	pod, err := s.Pod("", "")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]string{"pool": "agents", "kubernetes.io/arch": "arm64", "kubernetes.io/os": "linux"}, pod.Spec.NodeSelector); diff != "" {
		t.Error(diff)
	}
	if pull := pod.Spec.ImagePullSecrets; len(pull) != 1 || pull[0].Name != s.PullSecret().Name {
		t.Errorf("the pod's pull secrets are %v", pull)
	}
}
