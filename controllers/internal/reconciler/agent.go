package reconciler

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
)

// linger lets whoever follows a run read its end and its summary before the sandbox stops.
const linger = 15 * time.Second

// stopping reports whether the pod is to go now.
func stopping(sb *v1alpha1.AgentSandbox) bool {
	leased := slices.ContainsFunc(sb.Spec.Leases, func(l v1alpha1.Lease) bool { return l.ExpiresAt.After(time.Now()) })
	return !leased && (sb.Spec.Suspended || fillEnded(sb) || (sb.Stopped() && time.Since(sb.Status.Agent.Since.Time) > linger))
}

// writeAgent records the status that the agent reports. It is bounded and made inert first:
// a status that the API server refused would freeze the trusted fields too.
func (o observation) writeAgent(sb *v1alpha1.AgentSandbox) {
	o.writeSetup(sb)
	was := sb.Status.Agent
	var now v1alpha1.AgentStatus
	switch {
	case o.report != nil && o.report.Facts != nil:
		f := o.report.Facts
		now = v1alpha1.AgentStatus{
			State: f.State, Run: plain.Clip(f.Run, 64), Reason: plain.Clip(f.Reason, 300),
			Uncommitted: max(f.Uncommitted, 0), Unpushed: max(f.Unpushed, 0),
		}
		if !slices.Contains([]report.AgentState{report.AgentWorking, report.AgentWaiting, report.AgentFinished, report.AgentFailed}, f.State) {
			now.State = report.AgentIdle
		}
		o.tallyRun(sb.Status, &now)
	case was != nil && o.reason == v1alpha1.ReasonPodStopping && (was.State == report.AgentWorking || was.State == report.AgentWaiting):
		if now = *was; now.Run == "" {
			now.State = report.AgentIdle
		} else {
			now.State, now.Reason = report.AgentFailed, report.Interrupted
		}
	default:
		return // The last known status stands.
	}
	if now.Since = metav1.Now().Rfc3339Copy(); was != nil && was.State == now.State && was.Run == now.Run {
		now.Since = was.Since
	}
	sb.Status.Agent = &now
}

// tallyRun adds to a run what the sidecars have refused and pushed since status was written.
func (o observation) tallyRun(status v1alpha1.AgentSandboxStatus, now *v1alpha1.AgentStatus) {
	if was := status.Agent; was != nil && was.Run == now.Run {
		now.Refusals, now.Pushed = was.Refusals, was.Pushed
	}
	if now.Run == "" || status.Agent.Ended(now.Run) {
		return
	}
	dispatcher := o.report.Dispatcher
	now.Refusals += max(o.report.Egress.Refusals+dispatcher.Refusals-status.Refusals, 0)
	if push := dispatcher.LastPush; push != nil && (status.LastPush == nil || status.LastPush.Commit != push.Commit) {
		now.Pushed = true
	}
}

// writeSetup records what the agent's container says of the setup script, in words of our own.
func (o observation) writeSetup(sb *v1alpha1.AgentSandbox) {
	if o.report == nil || o.report.Facts == nil {
		return // The last known state stands.
	}
	state, message := o.report.Facts.Setup, ""
	if state == "" && sb.Spec.Setup == "" && len(sb.Spec.Tools) == 0 {
		meta.RemoveStatusCondition(&sb.Status.Conditions, v1alpha1.ConditionSetUp)
		return
	}
	switch state {
	case report.SetupRunning:
		message = "the setup script is running"
	case report.SetupSucceeded:
		message = "the setup script succeeded"
	case report.SetupFailed:
		message = `the setup script failed; "cage setup" shows its output`
	default:
		state, message = report.SetupPending, `the setup script has yet to run; "cage setup" runs it`
	}
	setCondition(sb, v1alpha1.ConditionSetUp, condition(state == report.SetupSucceeded, string(state), message))
}

// cloned reports whether the agent's container has its workspace. cage-agent sends its first
// facts once it has, a second before the kubelet's probe says so. After a restart they may be old.
func (o observation) cloned() bool {
	agent := containerStatus(o.pod, layout.AgentContainer)
	return agent.Ready || (agent.State.Running != nil && agent.RestartCount == 0 && o.report != nil && o.report.Facts != nil)
}
