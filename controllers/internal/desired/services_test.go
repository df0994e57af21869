package desired

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
)

func podOf(t *testing.T, s Sandbox) *corev1.Pod {
	t.Helper()
	pod, err := s.Pod("", "")
	if err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestAServiceIsLockedDownAndSeesOnlyItsOwnData(t *testing.T) {
	pod := podOf(t, sandbox(t, func(s *spec) {
		s.Services = []v1alpha1.Service{{
			Name: "db", Image: "postgres", Data: []string{"/var/lib/postgresql"},
			Args: []string{"echo $(HOME) $$"}, Env: []session.Variable{{Name: "PASSWORD", Value: "a$$b"}},
		}}
	}))
	db := pod.Spec.Containers[len(pod.Spec.Containers)-1]
	want := lockedDown(999)
	want.ReadOnlyRootFilesystem = new(false)
	if diff := cmp.Diff(want, db.SecurityContext); diff != "" {
		t.Error(diff)
	}
	for _, mount := range db.VolumeMounts {
		kit := mount.ReadOnly && (mount.Name == kitVolume || mount.SubPath == "layer-service-db")
		// Users' data is found by this name.
		if data := mount.Name == workVolume && mount.SubPath == "service-db-postgresql-a526a2bf5cf9"; !kit && !data {
			t.Errorf("it mounts %+v", mount)
		}
	}
	if got := db.Args[0] + " " + db.Env[len(db.Env)-1].Value; got != "echo $$(HOME) $$$$ a$$$$b" {
		t.Errorf("the kubelet would expand %q", got)
	}
}

// The schema refuses most of these, but an older CRD or a webhook may not have.
func TestAServiceThatCouldWeakenThePodIsLeftOut(t *testing.T) {
	for cause, services := range map[string][]v1alpha1.Service{
		"user 0":                {{User: new(int32(0))}},
		"user -1":               {{User: new(int32(-1))}},
		"user 61301":            {{User: new(int32(layout.EgressUID))}},
		"user 61302":            {{User: new(int32(layout.DispatcherUID))}},
		"port 61380":            {{Ports: []int32{layout.ProxyPort}}},
		"port 61381":            {{Ports: []int32{layout.RedirectPort}}},
		"port 61353":            {{Ports: []int32{layout.DNSPort}}},
		"port 61390":            {{Ports: []int32{layout.StatusPort}}},
		`taken by "good"`:       {{Ports: []int32{5432}}},
		"overlaps /opt/cage":    {{Data: []string{"/opt"}}, {Data: []string{"/opt/cage/bin"}}},
		"not a variable's name": {{Env: []session.Variable{{Name: "A=B"}}}},
	} {
		for _, bad := range services {
			bad.Name, bad.Image = "bad", "image"
			s := sandbox(t, func(s *spec) {
				s.Services = []v1alpha1.Service{{Name: "good", Image: "image", Ports: []int32{5432}}, bad}
			})
			if containers := podOf(t, s).Spec.Containers; len(containers) != 4 || containers[3].Name != "service-good" {
				t.Errorf("%s: the pod has %d containers", cause, len(containers))
			}
			if fault := s.Policies(storedTokens(t)).Fault; fault == nil || !strings.Contains(fault.Error(), cause) {
				t.Errorf("got the fault %v, want one about %s", fault, cause)
			}
		}
	}
}

func TestTheSpecsVariablesHideNoPlaceholder(t *testing.T) {
	p := sandbox(t, func(s *spec) {
		s.Env = []session.Variable{{Name: "TOKEN", Value: "mine"}, {Name: "MODE", Value: "test"}}
	}).Policies(storedTokens(t))
	final := map[string]string{}
	for _, v := range p.Session.Env {
		final[v.Name] = v.Value
	}
	if final["MODE"] != "test" || final["TOKEN"] == "mine" || final["TOKEN"] == "" {
		t.Errorf("the environment is %v", final)
	}
}

func TestAServiceCannotTakeTheNameOfTheCompanysProxy(t *testing.T) {
	s := sandbox(t, func(s *spec) { s.Services = []v1alpha1.Service{{Name: "proxy", Image: "image"}} })
	if aliases := podOf(t, s).Spec.HostAliases; len(aliases) != 1 {
		t.Errorf("with no proxy, the names are %v", aliases)
	}
	s.Settings.Uplink.Proxy = "http://me:password@Proxy:3128"
	if aliases := podOf(t, s).Spec.HostAliases; aliases != nil || s.Policies(storedTokens(t)).Fault == nil {
		t.Errorf("the names are %v", aliases)
	}
}
