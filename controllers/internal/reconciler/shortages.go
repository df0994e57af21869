package reconciler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
)

// maxShortages bounds the list, which would otherwise keep every service that the sandbox ever had.
const maxShortages = 16

// writeShortages merges what the pod and the egress show now into the record, which outlives both.
func (o observation) writeShortages(sb *v1alpha1.AgentSandbox) {
	list := sb.Status.Shortages
	if o.report != nil || o.pod == nil { // Otherwise it is not known whether they are over.
		for i := range list {
			list[i].Ongoing = false
		}
	}
	for _, now := range o.shortages() {
		switch i := slices.IndexFunc(list, sameKind(now)); {
		case i < 0:
			list = append(list, now)
		case !now.Since.Before(&list[i].Since):
			list[i] = now
		}
	}
	slices.SortFunc(list, func(a, b v1alpha1.Shortage) int {
		return cmp.Or(b.Since.Compare(a.Since.Time), cmp.Compare(a.Container, b.Container), cmp.Compare(a.Resource, b.Resource))
	})
	sb.Status.Shortages = list[:min(len(list), maxShortages)]
}

func sameKind(a v1alpha1.Shortage) func(v1alpha1.Shortage) bool {
	return func(b v1alpha1.Shortage) bool { return a.Container == b.Container && a.Resource == b.Resource }
}

// shortages writes every message itself, so none holds the agent's text.
func (o observation) shortages() (seen []v1alpha1.Shortage) {
	if o.pod == nil {
		return nil
	}
	add := func(container string, resource report.Resource, since time.Time, ongoing bool, message string) {
		if message != "" && !since.IsZero() {
			seen = append(seen, v1alpha1.Shortage{Container: container, Resource: resource, Since: metav1.NewTime(since).Rfc3339Copy(), Ongoing: ongoing, Message: message})
		}
	}
	if o.report != nil {
		messages := map[report.Resource]string{
			report.Memory:      "the kernel killed a process of the agent" + atMemoryLimit(o.pod, layout.AgentContainer),
			report.Processes:   "the agent reached the limit of processes and threads, at which cage kills the program that has most",
			report.Connections: "the agent held all that the egress takes, and new ones had to wait",
			report.Disk:        "the volume of /workspace, the home folder and /tmp was full",
		}
		for _, s := range o.report.Egress.Shortages {
			add(layout.AgentContainer, s.Resource, s.Since, s.Ongoing && s.Resource != report.Memory, messages[s.Resource])
		}
	}
	for _, c := range slices.Concat(o.pod.Status.InitContainerStatuses, o.pod.Status.ContainerStatuses) {
		for _, end := range []*corev1.ContainerStateTerminated{c.LastTerminationState.Terminated, c.State.Terminated} {
			// containerd gives this reason to any end of a container that once lost a process to the limit.
			if end != nil && end.Reason == "OOMKilled" && end.ExitCode == 137 {
				add(c.Name, report.Memory, end.FinishedAt.Time, false, fmt.Sprintf("the kernel killed container %q%s", c.Name, atMemoryLimit(o.pod, c.Name)))
			}
		}
	}
	return seen
}

func atMemoryLimit(pod *corev1.Pod, container string) string {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if limit := c.Resources.Limits.Memory(); c.Name == container && !limit.IsZero() {
			return ", whose limit is " + limit.String()
		}
	}
	return ""
}

// announceShortages records an event for each that is new.
func (r *Reconciler) announceShortages(before, sb *v1alpha1.AgentSandbox) {
	was := before.Status.Shortages
	for _, now := range sb.Status.Shortages {
		if i := slices.IndexFunc(was, sameKind(now)); i < 0 || !was[i].Since.Equal(&now.Since) {
			r.Events.Eventf(sb, nil, corev1.EventTypeWarning, "OutOf"+string(now.Resource), "Observe", "%s", now.Message)
		}
	}
}
