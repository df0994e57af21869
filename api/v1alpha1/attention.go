package v1alpha1

import (
	"fmt"
	"slices"
	"time"

	"cage.dev/cage/api/report"
)

// briefLimit is a rate limit that an agent waits out by itself.
const briefLimit = 2 * time.Minute

// Call is a reason for which a sandbox needs its user.
//
// +kubebuilder:object:generate=false
type Call struct {
	// Reason names its kind in an event.
	Reason string
	// Text follows the sandbox's name. It holds no word of the agent's, so it may leave the cluster.
	Text string
	// key tells it from the earlier calls of its kind.
	key string
}

// Calls lists what sb needs its user for now, the most pressing first.
func (sb *AgentSandbox) Calls() (calls []Call) {
	for _, r := range sb.Pending() {
		calls = append(calls, Call{"ApprovalNeeded", "waits for approval of " + r.Grant.Kind(), fmt.Sprint(r.ID, r.Since.Unix())})
	}
	if sb.Status.Phase == PhaseFailed {
		calls = append(calls, Call{"SandboxFailed", "cannot run", ""})
	}
	a, t := sb.Status.Agent, sb.Progress()
	if t != nil && t.call() != "" {
		calls = append(calls, Call{"Task" + string(t.State), t.call(), t.Run})
	}
	if a != nil && a.call() != "" && (t == nil || a.Run != t.Run || a.State == report.AgentAsking) { // The task speaks for its rounds.
		calls = append(calls, Call{"Agent" + string(a.State), a.call(), fmt.Sprint(a.Turn, a.Run, a.asked())})
	}
	return calls
}

func (t *TaskStatus) call() string {
	return map[TaskState]string{
		TaskGreen: "has a green pull request", TaskDone: "is done", TaskStuck: "is stuck on its task", TaskEnded: "has ended its task unfinished",
	}[t.State]
}

// asked tells two questions of one turn apart.
func (s *AgentStatus) asked() string {
	if s.State == report.AgentAsking {
		return s.Words
	}
	return ""
}

func (s *AgentStatus) call() string {
	switch {
	case s.State == report.AgentAsking:
		return "has a question"
	case s.State == report.AgentOverBudget:
		return "has spent its budget"
	case s.State == report.AgentOutOfCredit:
		return "is out of credit with its model"
	case s.State == report.AgentRateLimited && s.Until != nil && (s.Over || s.Until.Sub(s.Since.Time) > briefLimit):
		return "is rate-limited until " + s.Until.UTC().Format("Jan 2 15:04 UTC")
	case s.State == report.AgentRateLimited && s.Over:
		return "is rate-limited"
	case s.Queued > 0: // It goes on in a moment.
	case s.State == report.AgentFailed && s.Reason != report.Interrupted:
		return "has failed"
	case s.State == report.AgentFinished:
		return "is done"
	case s.State == report.AgentWaiting:
		return "has gone quiet"
	}
	return ""
}

// NewCalls returns the calls that sb has, and before had not.
func (sb *AgentSandbox) NewCalls(before *AgentSandbox) []Call {
	known := before.Calls()
	return slices.DeleteFunc(sb.Calls(), func(c Call) bool {
		return sb.IsCache() || slices.ContainsFunc(known, func(k Call) bool { return k.Reason == c.Reason && k.key == c.key })
	})
}
