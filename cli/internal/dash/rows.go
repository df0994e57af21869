package dash

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/summary"
)

// urgency orders the list.
type urgency int

const (
	blocked urgency = iota
	broken
	done
	working
	resting
	stopped
)

// row is a sandbox as the list shows it.
type row struct {
	cluster.Sandbox
	urgency urgency
	state   string
	since   time.Time
}

func rowOf(s cluster.Sandbox) row {
	agent := cmp.Or(s.Status.Agent, &v1alpha1.AgentStatus{State: report.AgentIdle, Since: s.CreationTimestamp})
	r := row{s, resting, strings.ToLower(string(agent.State)), agent.Since.Time}
	switch agent.State {
	case report.AgentAsking:
		r.urgency = blocked
	case report.AgentFinished:
		r.urgency, r.state = done, "done"
	case report.AgentWaiting:
		r.urgency, r.state = done, "quiet"
	case report.AgentWorking:
		r.urgency = working
	case report.AgentFailed:
		r.urgency = broken
	case report.AgentOverBudget:
		r.urgency, r.state = blocked, "budget"
	case report.AgentOutOfCredit:
		r.urgency, r.state = broken, "no credit"
	case report.AgentRateLimited:
		if r.urgency, r.state = broken, "rate limit"; agent.Until != nil {
			r.state = "limit " + summary.Clock(agent.Until.Time)
		}
	}
	if t := s.Progress(); t != nil && r.urgency != working && r.urgency != blocked && (t.State != v1alpha1.TaskDone || agent.Run == t.Run) {
		r.state = strings.ToLower(string(t.State))
		r.urgency = map[v1alpha1.TaskState]urgency{
			v1alpha1.TaskWorking: working, v1alpha1.TaskWaiting: working, v1alpha1.TaskGreen: done, v1alpha1.TaskDone: done,
			v1alpha1.TaskStuck: broken, v1alpha1.TaskEnded: broken,
		}[t.State]
	}
	switch pending := s.Pending(); {
	case s.Status.Phase == v1alpha1.PhaseFailed:
		r.urgency, r.state, r.since = broken, "cannot run", s.Condition(v1alpha1.ConditionReady).LastTransitionTime.Time
	case s.Spec.Suspended, s.Stopped() && r.urgency > done && !s.TaskGoesOn():
		r.urgency, r.state = stopped, "stopped"
	case len(pending) > 0:
		r.urgency, r.state, r.since = blocked, fmt.Sprint("approve ", len(pending)), pending[0].Since.Time
	case s.Status.Phase != v1alpha1.PhaseReady && !s.Stopped():
		r.urgency, r.state = working, "starting"
	}
	return r
}

// rowsOf puts those that need the user first, and among them those that have waited longest.
func rowsOf(all []cluster.Sandbox) []row {
	rows := make([]row, len(all))
	for i, s := range all {
		rows[i] = rowOf(s)
	}
	slices.SortStableFunc(rows, func(a, b row) int {
		if a.urgency != b.urgency || a.urgency > done {
			return cmp.Compare(a.urgency, b.urgency)
		}
		return a.since.Compare(b.since)
	})
	return rows
}

func (r row) agent() v1alpha1.AgentStatus { return *cmp.Or(r.Status.Agent, &v1alpha1.AgentStatus{}) }

// latest is the one line that says most about it.
func (r row) latest() string {
	agent := r.agent()
	switch pending := r.Pending(); {
	case r.Status.Phase == v1alpha1.PhaseFailed:
		return r.Condition(v1alpha1.ConditionReady).Message
	case len(pending) > 0 && r.urgency == blocked:
		return "asks to " + pending[0].Grant.String()
	case agent.State == report.AgentWorking:
		return agent.Task
	case r.Progress() != nil && r.Progress().Run == agent.Run:
		return cmp.Or(agent.Reason, r.Progress().Message)
	}
	return cmp.Or(agent.Reason, agent.Words, agent.Task)
}

// pull is the pull request's number, marks for its checks and its review, and the task's round.
func (r row) pull() (text string) {
	if pr := r.Status.PullRequest; pr != nil {
		text = fmt.Sprint("#", pr.Number)
		if summary.PullRequestEnd(pr) == "" {
			marks := map[report.Checks]string{report.ChecksPassing: "✓", report.ChecksFailing: "✗", report.ChecksPending: "…"}[pr.Checks] +
				map[report.Verdict]string{report.Approved: "+", report.ChangesRequested: "-"}[pr.Review]
			text = strings.TrimSpace(text + " " + marks)
		}
	}
	if t := r.Progress(); t != nil && t.Round > 0 {
		text = strings.TrimSpace(fmt.Sprint(text, " r", t.Round))
	}
	return text
}

// matches reports whether each word of a filter is in the branch, the repository, the state or the task.
func (r row) matches(words []string) bool {
	text := strings.ToLower(r.Branch() + " " + r.Repo.Path + " " + r.state + " " + r.agent().Task)
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}
