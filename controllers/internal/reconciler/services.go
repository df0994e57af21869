package reconciler

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
)

// maxServiceOutput is how much of the end of a service's output goes into the status. Servers explain a failure over several lines.
const maxServiceOutput = 700

// serviceReadiness reports on a service that keeps the agent from starting, one that has failed first.
func serviceReadiness(pod *corev1.Pod, now time.Time) (readiness, bool) {
	var waiting readiness
	for _, c := range pod.Status.ContainerStatuses {
		name, isService := strings.CutPrefix(c.Name, layout.ServicePrefix)
		if !isService || c.Ready {
			continue
		}
		exit := c.State.Terminated
		if c.State.Waiting != nil && c.State.Waiting.Reason == "CrashLoopBackOff" {
			exit = c.LastTerminationState.Terminated
		}
		switch running := c.State.Running; {
		case running != nil && now.Sub(running.StartedAt.Time) > session.ServiceTimeout:
			return failed(v1alpha1.ReasonServiceFailed, fmt.Sprintf("service %q has not listened on all its ports within %s", name, session.ServiceTimeout)), true
		case exit != nil && (exit.ExitCode <= 128 || c.State.Waiting != nil): // One that was killed gets another try first.
			output := strings.Join(strings.Fields(exit.Message), " ")
			output = strings.ToValidUTF8(output[max(len(output)-maxServiceOutput, 0):], "")
			return failed(v1alpha1.ReasonServiceFailed, fmt.Sprintf("service %q exited with status %d: %s", name, exit.ExitCode, cmp.Or(output, exit.Reason))), true
		}
		waiting = cmp.Or(waiting, starting(v1alpha1.ReasonServiceStarting, fmt.Sprintf("waiting for service %q", name)))
	}
	if fault, ok := containerFault(pod); ok { // Such as an image that cannot be pulled.
		return fault, true
	}
	return waiting, waiting != readiness{}
}
