package reconciler

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/desired"
)

// maxMessage fits an event's note. Messages can quote the git host and the agent's container.
const maxMessage = 1000

// readiness is the Ready condition and the phase that sums it up.
type readiness struct {
	phase           v1alpha1.Phase
	reason, message string
}

func starting(reason, message string) readiness {
	return readiness{v1alpha1.PhaseStarting, reason, message}
}

func failed(reason, message string) readiness {
	return readiness{v1alpha1.PhaseFailed, reason, message}
}

// observation is all that one pass learned. A zero field means "not seen".
type observation struct {
	readiness
	pod      *corev1.Pod
	outdated bool
	// quiet says that the pod would announce any news, and that time alone will bring none soon.
	quiet bool
	// report is set when both sidecars answered.
	report     *report.Report
	enforced   metav1.Condition
	repository report.Repository
	// verdict and forge are set once the policies are stored.
	verdict func(approval.Grant) approval.State
	forge   *forgeAccess
}

// facts are empty unless the agent's container has sent some.
func (o observation) facts() report.Facts {
	if o.report == nil || o.report.Facts == nil {
		return report.Facts{}
	}
	return *o.report.Facts
}

// invalid records that the stored policy is not the one that the spec asks for.
func (o *observation) invalid(fault error) {
	o.enforced = metav1.Condition{Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonInvalidSpec, Message: fault.Error()}
	if o.phase != v1alpha1.PhaseSuspended && o.reason != v1alpha1.ReasonPodStopping {
		o.readiness = failed(v1alpha1.ReasonInvalidSpec, fault.Error())
	}
}

// nextLook is when to look again. The status port announces news of the agent at once and the rest
// within seconds, so it is polled while someone is likely to be waiting.
func (o observation) nextLook() time.Duration {
	switch {
	case o.phase == v1alpha1.PhaseSuspended:
		return 0
	case o.enforced.Reason == v1alpha1.ReasonPolicyPending:
		return 100 * time.Millisecond
	case o.reason == v1alpha1.ReasonPodDelayed:
		return 2 * time.Second
	case o.phase == v1alpha1.PhaseStarting, o.phase == v1alpha1.PhaseReady && o.repository.Access == "", o.facts().Setup == report.SetupRunning:
		return 300 * time.Millisecond
	case o.phase == v1alpha1.PhaseFailed, o.repository.Access != report.Reachable:
		return 2 * time.Second
	case o.quiet:
		return restLook
	}
	return 5 * time.Second
}

func (o observation) writeTo(sb *v1alpha1.AgentSandbox) {
	status := &sb.Status
	status.ObservedGeneration, status.Phase, status.PodName = sb.Generation, o.phase, ""
	if o.pod != nil {
		status.PodName = o.pod.Name
	}
	set := func(kind string, c metav1.Condition) {
		if c.Reason == "" {
			c = metav1.Condition{Status: metav1.ConditionUnknown, Reason: v1alpha1.ReasonNoReport, Message: "the sidecars have not reported this"}
		}
		setCondition(sb, kind, c)
	}
	set(v1alpha1.ConditionReady, condition(o.phase == v1alpha1.PhaseReady, o.reason, o.message))
	set(v1alpha1.ConditionPolicyEnforced, o.enforced)
	set(v1alpha1.ConditionRepositoryReachable, condition(o.repository.Access == report.Reachable,
		string(o.repository.Access), cmp.Or(o.repository.Message, "the dispatcher can read the repository")))
	restart := condition(false, v1alpha1.ReasonPodCurrent, "a restart would change nothing")
	if o.outdated {
		restart = condition(true, v1alpha1.ReasonPodOutdated, "stop and start the sandbox to apply its spec and the instance's images")
	}
	set(v1alpha1.ConditionPendingRestart, restart)

	o.writeToken(sb)
	o.writeAgent(sb)
	o.writeIdleStop(sb)
	o.writeRequests(sb)
	o.writeShortages(sb)
	if o.report == nil {
		return // The last known figures stand.
	}
	dispatcher := o.report.Dispatcher
	status.Refusals = o.report.Egress.Refusals + dispatcher.Refusals
	status.ReadAllowance = (*v1alpha1.Allowance)(o.report.Allowance)
	status.Usage = *cmp.Or(o.report.Usage, &status.Usage)
	if push := dispatcher.LastPush; push != nil {
		status.LastPush = &v1alpha1.Push{Commit: push.Commit, Time: metav1.NewTime(push.Time).Rfc3339Copy()}
	}
}

// writeFloor records the minimum policy, and what it did to the policies that were stored.
func writeFloor(s desired.Sandbox, p desired.Policies) {
	sb := s.Object
	sb.Status.NetworkMode = v1alpha1.NetworkMode(p.Egress.Mode)
	(*v1alpha1.Floor)(&s.Settings.Floor).DeepCopyInto(&sb.Status.Floor)
	within := condition(true, v1alpha1.ReasonNothingLeftOut, "the administrator's minimum policy permits all that the spec asks for")
	if p.LeftOut != nil {
		within = condition(false, v1alpha1.ReasonGrantLeftOut, p.LeftOut.Error())
	}
	setCondition(sb, v1alpha1.ConditionWithinFloor, within)
}

func setCondition(sb *v1alpha1.AgentSandbox, kind string, c metav1.Condition) {
	c.Type, c.ObservedGeneration, c.Message = kind, sb.Generation, plain.Clip(c.Message, maxMessage)
	meta.SetStatusCondition(&sb.Status.Conditions, c)
}

func condition(holds bool, reason, message string) metav1.Condition {
	c := metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: message}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// announce records an event when a sandbox becomes ready, stops, fails for a new reason or is delayed for a new cause.
func (r *Reconciler) announce(ctx context.Context, before, sb *v1alpha1.AgentSandbox) {
	was := cmp.Or(meta.FindStatusCondition(before.Status.Conditions, v1alpha1.ConditionReady), &metav1.Condition{})
	now := meta.FindStatusCondition(sb.Status.Conditions, v1alpha1.ConditionReady)
	delayed := now.Reason == v1alpha1.ReasonPodDelayed && now.Message != was.Message
	if !delayed && (sb.Status.Phase == v1alpha1.PhaseStarting || was.Reason == now.Reason) {
		return
	}
	kind := corev1.EventTypeNormal
	if delayed || sb.Status.Phase == v1alpha1.PhaseFailed {
		kind = corev1.EventTypeWarning
		ctrl.LoggerFrom(ctx).Info("the sandbox is not ready", "reason", now.Reason, "cause", now.Message)
	}
	r.Events.Eventf(sb, nil, kind, now.Reason, "Reconcile", "%s", now.Message)
}
