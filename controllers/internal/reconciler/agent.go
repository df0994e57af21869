package reconciler

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/spend"
	"cage.dev/cage/api/v1alpha1"
)

// linger lets whoever follows a run read its end and its summary before the sandbox stops.
const linger = 15 * time.Second

// stopping reports whether the pod is to go now.
func stopping(sb *v1alpha1.AgentSandbox) bool {
	leased := slices.ContainsFunc(sb.Spec.Leases, func(l v1alpha1.Lease) bool { return l.ExpiresAt.After(time.Now()) })
	return !leased && (sb.Spec.Suspended || sb.Asleep() || fillEnded(sb) || (sb.Stopped() && time.Since(sb.Status.Agent.Since.Time) > linger))
}

// idleLimit is 0 for none.
func idleLimit(sb *v1alpha1.AgentSandbox) time.Duration {
	if t := sb.Spec.Agent.Task; t != nil && t.StopBetweenRounds {
		return linger
	}
	if limit, err := time.ParseDuration(sb.Spec.IdleTimeout); err == nil { // The schema lets it be only absent.
		return limit
	}
	return v1alpha1.DefaultIdleTimeout
}

// writeIdleStop stops a sandbox that has been idle for too long. By lying, an agent can only keep or lose its own pod.
func (o observation) writeIdleStop(sb *v1alpha1.AgentSandbox) {
	if !sb.Asleep() {
		sb.Status.IdleStop = nil
	}
	if limit := idleLimit(sb); limit > 0 && o.facts().Idle >= limit && !sb.Stopped() {
		sb.Status.IdleStop = &v1alpha1.IdleStop{Time: metav1.Now().Rfc3339Copy(), Wake: sb.Spec.Wake}
	}
}

// writeAgent records the status that the agent reports.
func (o observation) writeAgent(sb *v1alpha1.AgentSandbox) {
	o.writeSetup(sb)
	was := sb.Status.Agent
	var now v1alpha1.AgentStatus
	switch {
	case o.report != nil && o.report.Facts != nil:
		now = agentStatus(*o.report.Facts)
		explain(&now, was, o.report.Model)
		o.tallyRun(sb.Status, &now)
	case was != nil && o.reason == v1alpha1.ReasonPodStopping && !was.Over && was.State != report.AgentIdle && !was.Ended(was.Run):
		if now = *was; now.Run == "" {
			now.State = report.AgentIdle
		} else {
			now.State, now.Reason = report.AgentFailed, report.Interrupted
		}
		now.Over, now.Until = true, nil
	default:
		return // The last known status stands.
	}
	if now.Since = metav1.Now().Rfc3339Copy(); was != nil && was.State == now.State && was.Run == now.Run && was.Turn == now.Turn && was.Over == now.Over {
		now.Since = was.Since
	}
	sb.Status.Agent = &now
}

// agentStatus bounds the facts and makes them inert: a status that the API server refused would freeze the trusted fields too.
func agentStatus(f report.Facts) v1alpha1.AgentStatus {
	states := []report.AgentState{report.AgentWorking, report.AgentAsking, report.AgentWaiting, report.AgentFinished, report.AgentFailed}
	if !slices.Contains(states, f.State) {
		f.State = report.AgentIdle
	}
	return v1alpha1.AgentStatus{
		State: f.State, Run: plain.Clip(f.Run, 64), Turn: plain.Clip(f.Turn, 64), Over: f.Over,
		Task: plain.Clip(f.Task, report.MaxWords), Words: plain.Clip(f.Words, report.MaxWords), Reason: plain.Clip(f.Reason, report.MaxWords),
		Queued: max(f.Queued, 0), Unsure: max(f.Unsure, 0), Uncommitted: max(f.Uncommitted, 0), Unpushed: max(f.Unpushed, 0),
	}
}

// explain lets what the egress saw of the model's API say why an agent gets nowhere.
func explain(now, was *v1alpha1.AgentStatus, trouble *report.ModelTrouble) {
	limited := was != nil && (was.State == report.AgentRateLimited || was.State == report.AgentOutOfCredit || was.State == report.AgentOverBudget)
	switch stuck := now.State == report.AgentWorking || now.State == report.AgentWaiting || now.State == report.AgentFailed; {
	case !stuck || now.Reason == report.Interrupted:
	case trouble != nil && trouble.State == report.AgentFailed:
		now.Reason = cmp.Or(trouble.Reason, "the model's API rejects the key")
	case trouble != nil:
		if now.State, now.Reason = trouble.State, cmp.Or(trouble.Reason, now.Reason); !trouble.Until.IsZero() {
			now.Until = new(metav1.NewTime(trouble.Until).Rfc3339Copy())
		}
	case limited && was.Over && now.Over && was.Turn == now.Turn: // A new pod's egress has not seen it.
		now.State, now.Until, now.Reason = was.State, was.Until, was.Reason
	}
}

// tallyRun adds to a run what the sidecars have refused and pushed since status was written.
func (o observation) tallyRun(status v1alpha1.AgentSandboxStatus, now *v1alpha1.AgentStatus) {
	if was := status.Agent; was != nil && was.Run == now.Run {
		now.Refusals, now.Pushed, now.Used = was.Refusals, was.Pushed, was.Used
	}
	if now.Run == "" || status.Agent.Ended(now.Run) {
		return
	}
	if usage := o.report.Usage; usage != nil {
		now.Used = spend.Since(status.Usage.Total, spend.Merge(usage.Total, now.Used))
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
