package reconciler

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
)

// mark does to volumes what "cage delete" does, or undoes it.
func (f fixture) mark(expires time.Time, names ...string) {
	f.Helper()
	value := "null"
	if !expires.IsZero() {
		value = strconv.Quote(expires.Format(time.RFC3339))
	}
	for _, name := range names {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace.Name, Name: name}}
		f.must(admin.Patch(f.Context(), claim, client.RawPatch(types.MergePatchType,
			fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, v1alpha1.ExpiresAnnotation, value))))
	}
}

// volumesAre waits until exactly these volumes have not been deleted. No controller here takes their finalizers away.
func (f fixture) volumesAre(want ...string) {
	f.Helper()
	f.eventually(func() error {
		var list corev1.PersistentVolumeClaimList
		f.must(admin.List(f.Context(), &list, client.InNamespace(f.namespace.Name)))
		var got []string
		for _, claim := range list.Items {
			if claim.DeletionTimestamp == nil {
				got = append(got, claim.Name)
			}
		}
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("the volumes are %q, want %q", got, want)
		}
		return nil
	})
}

func (f fixture) claimOf(sb *v1alpha1.AgentSandbox) string {
	return f.pod(sb).Spec.Volumes[0].PersistentVolumeClaim.ClaimName
}

func TestAVolumeThatIsSetAsideIsKeptUntilItExpires(t *testing.T) {
	f := newFixture(t)
	first := []string{workspaceName, workspaceName + "-state"}
	second := []string{workspaceName + "-2", workspaceName + "-2-state"}
	later, past := time.Now().Add(time.Hour), time.Now().Add(-time.Hour)

	sb, _ := f.ready("a")
	f.must(admin.Delete(t.Context(), sb))
	f.mark(later, first...)
	if sb = f.create("b"); f.claimOf(sb) != second[0] {
		t.Fatalf("a new sandbox got %s", f.claimOf(sb))
	}
	rival := f.create("c")
	f.await(rival, v1alpha1.ConditionReady, v1alpha1.ReasonBranchInUse)
	f.must(errors.Join(admin.Delete(t.Context(), rival), admin.Delete(t.Context(), sb)))
	f.mark(later, second...)

	f.mark(time.Time{}, first[0])
	if sb = f.create("d"); f.claimOf(sb) != first[0] {
		t.Fatalf("a restored sandbox got %s", f.claimOf(sb))
	}
	f.volumesAre(slices.Concat(first, second)...)

	// Neither what an interrupted restore left, nor a mark on a volume in use, counts.
	f.mark(past, first[1], first[0], second[1], second[0])
	f.volumesAre(first...)
}

func TestALeaseKeepsThePodOfAStoppedSandboxUntilItEnds(t *testing.T) {
	f := newFixture(t)
	sb := f.object("a")
	sb.Spec.Suspended = true
	f.must(admin.Create(t.Context(), sb))
	f.await(sb, v1alpha1.ConditionReady, v1alpha1.ReasonSuspended)
	lease := func(d time.Duration) {
		f.must(f.edit(sb, func(s *v1alpha1.AgentSandboxSpec) {
			s.Leases = []v1alpha1.Lease{{Name: "reader", ExpiresAt: metav1.NewTime(time.Now().Add(d))}}
		}))
	}
	lease(time.Hour)
	f.run(f.pod(sb), true, func(*report.Report) {})
	f.await(sb, v1alpha1.ConditionReady, v1alpha1.ReasonRunning)
	lease(2 * time.Second) // Its holder is killed.
	f.await(sb, v1alpha1.ConditionReady, v1alpha1.ReasonSuspended)
}

func TestAPodThatIsEndingStaysHeldWhenTheSandboxStarts(t *testing.T) {
	f := newFixture(t)
	sb, pod := f.ready("a")
	held := func() bool {
		i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil })
		mounted := &corev1.ConfigMap{}
		f.must(admin.Get(t.Context(), f.key(pod.Spec.Volumes[i].ConfigMap.Name), mounted))
		s, err := session.Decode([]byte(mounted.Data[layout.SessionKey]))
		f.must(err)
		return s.Held
	}
	keep := func(finalizers ...string) {
		patch := client.MergeFrom(pod.DeepCopy())
		pod.Finalizers = finalizers
		f.must(admin.Patch(t.Context(), pod, patch))
	}
	keep("example.com/slow")
	for _, suspended := range []bool{true, false} {
		f.must(f.edit(sb, func(s *spec) { s.Suspended = suspended }))
		if f.await(sb, v1alpha1.ConditionReady, v1alpha1.ReasonPodStopping); !held() {
			t.Errorf("suspended %t: the old pod may deliver a message", suspended)
		}
	}
	keep()
	if f.replacement(sb, pod); held() {
		t.Error("the new pod is held")
	}
}

func TestARunCountsOnlyItsOwnRefusalsAndPushes(t *testing.T) {
	sb := &v1alpha1.AgentSandbox{}
	for _, step := range []struct {
		state     report.AgentState
		run, push string
		total     int64
		refusals  int64
		hasPushed bool
	}{
		{report.AgentIdle, "", "before", 5, 0, false},
		{report.AgentWorking, "one", "before", 6, 1, false},
		{report.AgentFinished, "one", "before", 7, 2, false},
		{report.AgentFinished, "one", "after", 9, 2, false},
		{report.AgentFinished, "two", "its own", 9, 0, true},
	} {
		observation{report: &report.Report{
			Egress: report.Sidecar{Refusals: step.total}, Dispatcher: &report.Dispatcher{LastPush: &report.Push{Commit: step.push}},
			Facts: &report.Facts{State: step.state, Run: step.run},
		}}.writeTo(sb)
		if got := sb.Status.Agent; got.Refusals != step.refusals || got.Pushed != step.hasPushed {
			t.Errorf("after %+v, the status has %+v", step, got)
		}
	}
}
