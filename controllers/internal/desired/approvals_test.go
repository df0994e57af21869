package desired

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/protected"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
)

func TestAnApprovalChangesThePoliciesOnlyWithinTheLimits(t *testing.T) {
	stored := storedTokens(t)
	stored.Now = time.Unix(1e9, 0)
	strict := settings.Floor{DeniedHosts: []string{"example.net"}, NoPrivate: true, NoRawTCP: true, NoWaivers: true}
	for _, tt := range []struct {
		grant approval.Grant
		// always and underFloor say whether it can be allowed.
		always, underFloor bool
	}{
		{approval.Grant{Host: "api.example.com", Methods: []string{"POST"}, PathPrefix: "/a"}, true, true},
		{approval.Grant{Host: "api.example.net"}, true, false},
		{approval.Grant{Host: "db.example.com", Private: true}, true, false},
		{approval.Grant{Host: "db.example.com", Port: 5432, RawTCP: true}, true, false},
		{approval.Grant{Finding: "0123456789abcdef"}, true, false},
		{approval.Grant{ReadRepo: "https://github.com/acme/lib"}, true, true},
		{approval.Grant{Path: ".envrc"}, true, true},
		{approval.Grant{ForcePushOver: strings.Repeat("a", 40)}, true, true},
		{approval.Grant{ReadRepo: "https://github.com/rival/lib"}, false, false},
		{approval.Grant{Host: "169.254.169.254", Private: true}, false, false},
		{approval.Grant{Host: "pastebin.com"}, false, false},
		{approval.Grant{Host: "*.example.com"}, false, false},
		{approval.Grant{Host: "github.com", Port: 22, RawTCP: true}, false, false},
	} {
		check := func(floor settings.Floor, own, project []v1alpha1.Approval, want approval.State) {
			t.Helper()
			s, stored := sandbox(t, func(s *spec) { s.Network.Mode = v1alpha1.NetworkAllowlist }), stored
			s.Settings.Floor = floor
			before := s.Policies(stored)
			s.Object.Spec.Approvals, stored.Approvals = own, project
			after := s.Policies(stored)
			changed := !cmp.Equal(before.Egress, after.Egress) || !cmp.Equal(before.Dispatcher, after.Dispatcher)
			if got := s.Judge(stored)(tt.grant); got != want || changed != (want == approval.Allowed) || after.Fault != nil {
				t.Errorf("%s, with %+v and %+v: %s, want %s; the policies changed: %v; %v", tt.grant, own, project, got, want, changed, after.Fault)
			}
		}
		outcome := map[bool]approval.State{true: approval.Allowed, false: approval.Impossible}
		yes := []v1alpha1.Approval{{Grant: tt.grant}}
		check(settings.Floor{}, yes, nil, outcome[tt.always])
		check(strict, yes, nil, outcome[tt.underFloor])
		check(strict, nil, yes, outcome[tt.underFloor])
		if tt.always {
			check(settings.Floor{}, []v1alpha1.Approval{{Grant: tt.grant, Denied: true}}, yes, approval.Denied)
			check(settings.Floor{}, []v1alpha1.Approval{{Grant: tt.grant, ExpiresAt: &metav1.Time{Time: stored.Now}}}, nil, approval.Pending)
		}
	}
}

func TestAnApprovedPathIsNoPattern(t *testing.T) {
	const other = ".github/workflows/a.yml"
	for _, name := range []string{"*", "**", "?.yml", "[a].yml", "{a,b}.yml", `\a.yml`, "a.yml ", "b c.yml"} {
		path, until := ".github/workflows/"+name, metav1.NewTime(time.Unix(2e9, 0))
		p := sandbox(t, func(s *spec) {
			s.Approvals = []v1alpha1.Approval{{Grant: approval.Grant{Path: path}, ExpiresAt: &until}}
		}).Policies(storedTokens(t))
		paths, err := protected.New(p.Dispatcher.ProtectedPaths, p.Dispatcher.UnprotectedPaths)
		readsAsAnother := strings.HasPrefix(name, `\`) || strings.HasSuffix(name, " ") // On Windows, so it stays protected.
		if err != nil || !paths.Covers(other, false) || paths.Covers(path, false) != readsAsAnother {
			t.Errorf("%q lifts %q: %v", path, p.Dispatcher.UnprotectedPaths, err)
		}
		if !p.Dispatcher.ValidUntil.Equal(until.Add(expiryGrace)) {
			t.Errorf("the policy is valid until %s", p.Dispatcher.ValidUntil)
		}
	}
}
