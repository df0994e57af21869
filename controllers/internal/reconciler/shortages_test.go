package reconciler

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
)

func TestShortagesOutliveTheReportAndThePod(t *testing.T) {
	at := func(second int64) metav1.Time { return metav1.NewTime(time.Unix(1e9+second, 0)).Rfc3339Copy() }
	ended := func(name string, status int32) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: name, LastTerminationState: corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: status, FinishedAt: at(1)},
		}}
	}
	pod := &corev1.Pod{}
	pod.Spec.Containers = []corev1.Container{{Name: "service-db", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"memory": resource.MustParse("64Mi")}}}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{ended("service-db", 137), ended("agent", 0)}
	full := &report.Report{Egress: report.Sidecar{Shortages: []report.Shortage{
		{Resource: report.Disk, Since: at(2).Add(time.Millisecond), Ongoing: true}, {Resource: "Unheard of", Since: at(3).Time},
	}}}

	var sb v1alpha1.AgentSandbox
	for _, step := range []struct {
		name    string
		seen    observation
		ongoing bool
	}{
		{"reported", observation{pod: pod, report: full}, true},
		{"the egress is silent", observation{pod: pod}, true},
		{"a new worker knows nothing", observation{pod: pod, report: &report.Report{}}, false},
		{"reported again", observation{pod: pod, report: full}, true},
		{"the pod has gone", observation{}, false},
	} {
		step.seen.writeShortages(&sb)
		want := []v1alpha1.Shortage{
			{Container: "agent", Resource: report.Disk, Since: at(2), Ongoing: step.ongoing, Message: "the volume of /workspace, the home folder and /tmp was full"},
			{Container: "service-db", Resource: report.Memory, Since: at(1), Message: `the kernel killed container "service-db", whose limit is 64Mi`},
		}
		if diff := cmp.Diff(want, sb.Status.Shortages); diff != "" {
			t.Errorf("%s (-want +got):\n%s", step.name, diff)
		}
	}
}
