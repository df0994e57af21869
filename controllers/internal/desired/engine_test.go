package desired

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/layout"
)

func TestTheEngineNeedsTheAdministratorsPermission(t *testing.T) {
	for _, permitted := range []bool{false, true} {
		s := sandbox(t, func(s *spec) { s.Engine = true })
		s.Settings.Engine = permitted
		if fault := s.Policies(storedTokens(t)).Fault; strings.Contains(fmt.Sprint(fault), "cage up --engine") == permitted {
			t.Errorf("permitted: %t, and the fault is %v", permitted, fault)
		}
	}
}

func TestTheEngineLoosensNoOtherContainer(t *testing.T) {
	permitted := sandbox(t, func(*spec) {})
	permitted.Settings.Engine, permitted.Settings.EngineImage = true, "engine"
	without, with := pod(t, func(*spec) {}).Spec, pod(t, func(s *spec) { s.Engine = true }).Spec
	if diff := cmp.Diff(without, podOf(t, permitted).Spec); diff != "" {
		t.Errorf("the permission alone changes a pod:\n%s", diff)
	}
	for i, c := range without.Containers {
		if diff := cmp.Diff(c.SecurityContext, with.Containers[i].SecurityContext); diff != "" {
			t.Errorf("%s:\n%s", c.Name, diff)
		}
	}
	engine := with.Containers[len(without.Containers)]
	for _, mount := range engine.VolumeMounts {
		if !slices.Contains([]string{workVolume, engineVolume}, mount.Name) && (!mount.ReadOnly || !slices.Contains([]string{kitVolume, sessionVolume}, mount.Name)) {
			t.Errorf("the engine mounts %+v", mount)
		}
	}
	if *with.HostUsers || engine.StartupProbe != nil || engine.ReadinessProbe != nil || engine.LivenessProbe != nil || engine.Lifecycle != nil {
		t.Error("the engine's capabilities are the node's, or are used twice")
	}
}

func TestAPodThatLostItsUserNamespaceIsNotRun(t *testing.T) {
	want := pod(t, func(s *spec) { s.Engine = true }).Spec
	for hostUsers, runs := range map[*bool]bool{new(false): true, new(true): false, nil: false} {
		got := want
		if got.HostUsers = hostUsers; (Altered(&want, &got) == nil) != runs {
			t.Errorf("got %v", Altered(&want, &got))
		}
	}
}

func TestTheEngineHoldsNoIDThatTheFirewallTrusts(t *testing.T) {
	inner, outer := map[int]bool{}, map[int]bool{}
	for _, r := range layout.EngineIDs() {
		for i := range r.Count {
			if id := r.Outer + i; id == 0 || layout.Reserved(int32(id)) || outer[id] || inner[r.Inner+i] {
				t.Fatalf("%d is mapped to %d", r.Inner+i, id)
			}
			inner[r.Inner+i], outer[r.Outer+i] = true, true
		}
	}
	if !inner[0] || !inner[1000] || !inner[65534] {
		t.Error("a usual ID is missing")
	}
}
