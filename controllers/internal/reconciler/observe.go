package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/probe"
)

// observePod fills in what the pod and its sidecars show.
func (r *Reconciler) observePod(ctx context.Context, seen *observation, stored storedPolicies, claims []*corev1.PersistentVolumeClaim) {
	pod := seen.pod
	silence := starting(v1alpha1.ReasonPodStarting, "the sidecars have not started")
	if address := statusAddress(pod); address == "" {
		silence = r.withWarning(ctx, silence, pod)
	} else {
		rep, err := r.Report(ctx, address, stored.identity)
		switch {
		case errors.Is(err, probe.ErrVersion):
			seen.outdated = true
			silence = failed(v1alpha1.ReasonPodOutdated, "the sidecars are of another version than the operator; stop and start the sandbox")
		case err != nil:
			silence = silent(pod, layout.EgressContainer, probe.Cause(err))
		case rep.Dispatcher == nil:
			silence = silent(pod, layout.DispatcherContainer, "the egress gets no report from it; its container's log may say why")
		default:
			seen.report = &rep
			seen.enforced = enforcement(rep, stored)
			if rep.Dispatcher.PolicyDigest == stored.DispatcherDigest {
				seen.repository = rep.Dispatcher.Repository // What it saw with an older token no longer counts.
			}
		}
	}

	if why := unschedulable(pod); why != "" {
		seen.readiness = r.unscheduled(ctx, why, claims)
		return
	}
	seen.readiness = seen.judge(silence)
}

// judge decides the readiness of a scheduled pod.
func (o observation) judge(silence readiness) readiness {
	cloned := o.cloned()
	access := o.repository.Access
	if access == report.AwaitingSeed && !cloned {
		if fault, ok := containerFault(o.pod); ok {
			return fault
		}
		return starting(string(access), o.repository.Message)
	}
	// A sandbox that has its clone stays usable while the git host is away.
	if access == report.DefaultBranch || (!cloned && access != "" && access != report.Reachable) {
		return failed(string(access), o.repository.Message)
	}
	if services, ok := serviceReadiness(o.pod, time.Now()); ok && (services.phase == v1alpha1.PhaseFailed || (cloned && o.report != nil)) {
		return services
	}
	if fault, ok := containerFault(o.pod); ok {
		return fault
	}
	switch {
	case o.report == nil:
		return silence
	case o.enforced.Reason == v1alpha1.ReasonPolicyRejected:
		return failed(o.enforced.Reason, o.enforced.Message)
	case !cloned:
		return starting(v1alpha1.ReasonCloning, "cloning the repository")
	}
	return readiness{v1alpha1.PhaseReady, v1alpha1.ReasonRunning, "the sandbox can be attached"}
}

func enforcement(rep report.Report, stored storedPolicies) metav1.Condition {
	current := rep.Egress.PolicyDigest == stored.EgressDigest && rep.Dispatcher.PolicyDigest == stored.DispatcherDigest
	switch rejected := cmp.Or(rep.Egress.PolicyError, rep.Dispatcher.PolicyError); {
	case !current:
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonPolicyPending, Message: "a sidecar has yet to read the current policy"}
	case rejected != "":
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonPolicyRejected, Message: rejected}
	}
	return metav1.Condition{Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonEnforced, Message: "both sidecars have the current policy"}
}

// unschedulable returns the scheduler's complaint, or "".
func unschedulable(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return c.Message
		}
	}
	return ""
}

// unscheduled tells the usual wait for a new volume from a pod that does not fit.
// The scheduler gives both the same reason, so only its words can.
func (r *Reconciler) unscheduled(ctx context.Context, why string, claims []*corev1.PersistentVolumeClaim) readiness {
	if !strings.Contains(strings.ToLower(why), "persistentvolume") {
		return failed(v1alpha1.ReasonUnschedulable, why)
	}
	if fault := r.storageFault(ctx, claims); fault != "" {
		return failed(v1alpha1.ReasonStorageUnavailable, fault)
	}
	return r.withWarning(ctx, starting(v1alpha1.ReasonPodStarting, "waiting for the volumes"), claims[0], claims[1])
}

// containerFault finds the first container that cannot run.
func containerFault(pod *corev1.Pod) (readiness, bool) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		exit := c.State.Terminated
		if exit != nil && exit.ExitCode > 128 {
			exit = nil // Killed, or lost with its node: the kubelet starts it again.
		}
		if waiting := c.State.Waiting; waiting != nil {
			switch waiting.Reason {
			case "CrashLoopBackOff":
				exit = c.LastTerminationState.Terminated
			case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName":
				return failed(v1alpha1.ReasonImageUnavailable, fmt.Sprintf("image %q is not available: %s", c.Image, waiting.Message)), true
			case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
				return failed(v1alpha1.ReasonContainerFailed, fmt.Sprintf("container %q cannot start: %s", c.Name, waiting.Message)), true
			}
		}
		if exit != nil && exit.ExitCode != 0 {
			why := cmp.Or(strings.TrimPrefix(lastLine(exit.Message), "cage: error: "), exit.Reason)
			return failed(v1alpha1.ReasonContainerFailed, fmt.Sprintf("container %q exited with status %d: %s", c.Name, exit.ExitCode, why)), true
		}
	}
	return readiness{}, false
}

func containerStatus(pod *corev1.Pod, name string) corev1.ContainerStatus {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == name {
			return c
		}
	}
	return corev1.ContainerStatus{}
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
