// Package task decides when an agent gets a round of its task. It is pure, and all that it must remember is in the
// status. That is stored before the agent hears of a round, so no restart loses a round or repeats one.
package task

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/util/duration"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/pulls"
)

const (
	// limitPause is the wait for a usage limit that has not said when it ends.
	limitPause = 15 * time.Minute
	// settle is how long a git host may take to show a push or a rerun, and noChecks how long to start the first check.
	settle, noChecks = time.Minute, 2 * time.Minute
	// patience is how long failed checks wait for the others to end.
	patience = 30 * time.Minute
)

// Seen is what the operator knows beside the status.
type Seen struct {
	Now time.Time
	// Ready says that the sandbox runs under its present policy.
	Ready bool
	// Unable says why the agent cannot run, and Rejected why the sandbox cannot use its git host.
	Unable, Rejected string
	// Pull is nil unless the pull request has been read since the agent last worked.
	Pull *pulls.Reading
}

// Begin gives a new task its status, and notes the end of a round, given the ID of the last that the agent has ended.
func Begin(sb *v1alpha1.AgentSandbox, ended string, now time.Time) {
	switch t := sb.Progress(); {
	case sb.Spec.Agent.Task == nil:
		sb.Status.Task = nil
	case t == nil:
		sb.Status.Task = &v1alpha1.TaskStatus{ID: sb.TaskID()}
	case t.Round > 0 && t.RoundEnded == nil && t.Run == ended:
		t.RoundEnded = stamp(now)
	}
}

func stamp(t time.Time) *metav1.Time { return new(metav1.NewTime(t).Rfc3339Copy()) }

// Step follows Begin. It brings the task's state up to date, and gives a round if one is due.
func Step(sb *v1alpha1.AgentSandbox, seen Seen) {
	if t := sb.Progress(); t != nil && t.State != v1alpha1.TaskDone {
		s := step{t, seen, sb, sb.Spec.Agent.Task, *cmp.Or(sb.Status.Agent, &v1alpha1.AgentStatus{})}
		t.State, t.Message = s.decide()
	}
}

// NeedsPod reports whether the sandbox must run for its task's sake.
func NeedsPod(sb *v1alpha1.AgentSandbox) bool {
	t := sb.Progress()
	return t != nil && t.State == v1alpha1.TaskWorking && t.RoundEnded == nil
}

// Live reports whether time, or news of the pull request, may yet bring a round.
func Live(sb *v1alpha1.AgentSandbox, now time.Time) bool {
	t := sb.Progress()
	return t != nil && t.State != v1alpha1.TaskDone && now.Before(sb.Deadline()) && !sb.Spec.Suspended
}

type step struct {
	*v1alpha1.TaskStatus
	Seen
	sb    *v1alpha1.AgentSandbox
	spec  *v1alpha1.Task
	agent v1alpha1.AgentStatus
}

func (s step) decide() (v1alpha1.TaskState, string) {
	pull := s.pull()
	switch expired := s.Started != nil && !s.Now.Before(s.sb.Deadline()); {
	case pull != nil && pull.State == report.PullRequestMerged && s.RoundEnded != nil:
		return v1alpha1.TaskDone, fmt.Sprintf("pull request #%d is merged", pull.Number)
	case expired && s.State == v1alpha1.TaskGreen:
		return s.State, "the pull request was green when the task's time was up"
	case expired:
		return v1alpha1.TaskEnded, fmt.Sprintf("its time of %s is up", duration.HumanDuration(s.spec.Time()))
	case s.sb.Stopped() && !s.sb.Asleep():
		return s.pause("the sandbox is stopped")
	case s.Unable != "":
		return v1alpha1.TaskStuck, s.Unable
	case s.Round == 0 && !s.Ready:
		return v1alpha1.TaskWorking, "the sandbox is starting"
	case s.Round == 0:
		return s.first()
	case s.RoundEnded == nil:
		return v1alpha1.TaskWorking, s.roundInWords()
	case s.agent.State == report.AgentWorking || s.agent.Queued > 0 && s.Ready:
		return v1alpha1.TaskWorking, "the agent works on a message"
	}
	if state, message := s.afterRun(); state != "" {
		return state, message
	}
	switch {
	case !s.spec.WantsPullRequest():
		return v1alpha1.TaskDone, "the agent has finished"
	case s.Rejected != "":
		return v1alpha1.TaskStuck, s.Rejected
	case pull == nil && slices.Contains(s.Handled, noPull):
		return v1alpha1.TaskStuck, "the agent has opened no pull request"
	case pull == nil:
		return s.give([]session.Cause{session.NoPullRequest}, nil, append(s.Handled, noPull))
	case pull.State == report.PullRequestClosed:
		return v1alpha1.TaskEnded, fmt.Sprintf("pull request #%d is closed, or its branch is deleted; the work is still in the sandbox", pull.Number)
	case !s.spec.UntilGreen:
		return v1alpha1.TaskDone, fmt.Sprintf("pull request #%d is open", pull.Number)
	}
	return s.watch()
}

// Keys in Handled, beside those of checks and notes.
const noPull, earlierPull, conflictAt = "no-pull-request", "ended-", "conflict-"

// pull returns the task's pull request, which is not one that had ended before it began.
func (s step) pull() *v1alpha1.PullRequest {
	pull := s.sb.Status.PullRequest
	if pull != nil && pull.State != report.PullRequestOpen && slices.Contains(s.Handled, fmt.Sprint(earlierPull, pull.Number)) {
		return nil
	}
	return pull
}

func (s step) first() (v1alpha1.TaskState, string) {
	var handled []string
	if pull := s.pull(); pull != nil && pull.State != report.PullRequestOpen {
		handled = []string{fmt.Sprint(earlierPull, pull.Number)}
	}
	s.Started = stamp(s.Now)
	return s.give([]session.Cause{session.Start}, nil, handled)
}

// pause is for a trouble that passes, and that makes a green pull request no less so.
func (s step) pause(why string) (v1alpha1.TaskState, string) {
	if s.State == v1alpha1.TaskGreen {
		return s.State, s.Message
	}
	return v1alpha1.TaskWaiting, why
}

// afterRun judges how the agent's last run has ended. With no state, that was well.
func (s step) afterRun() (v1alpha1.TaskState, string) {
	a, own := s.agent, s.agent.Run == s.Run
	again := func(cause session.Cause) (v1alpha1.TaskState, string) { // The agent may not have seen what the round was for.
		before := slices.DeleteFunc(slices.Clone(s.Causes), func(c session.Cause) bool { return c == session.LimitReset || c == session.Restart })
		return s.give(append(before, cause), s.Notes, s.Handled)
	}
	if a.State == report.AgentRateLimited {
		if until := cmp.Or(a.Until, stamp(a.Since.Add(limitPause))); s.Now.Before(until.Time) {
			return v1alpha1.TaskWaiting, "the model's usage limit resets at " + until.UTC().Format("Jan 2 15:04 UTC")
		} else if own {
			return again(session.LimitReset)
		}
	}
	if a.State == report.AgentOverBudget {
		switch why, until := s.sb.BudgetSpent(s.Now); {
		case !until.IsZero():
			return v1alpha1.TaskWaiting, why
		case why != "":
			return v1alpha1.TaskStuck, why
		case own && (s.Ready || s.sb.Asleep()):
			return again(session.LimitReset)
		case own:
			return v1alpha1.TaskWaiting, "the new budget has yet to apply"
		}
	}
	switch {
	case !own || a.State == report.AgentFinished || a.State == report.AgentAsking:
		return "", ""
	case a.State == report.AgentOutOfCredit:
		return v1alpha1.TaskStuck, "the model's account is out of credit"
	case a.Reason == report.Interrupted || strings.HasPrefix(a.Reason, report.TimedOut):
		return again(session.Restart)
	}
	return v1alpha1.TaskStuck, fmt.Sprintf("round %d has ended badly; a message to the agent lets the task go on", s.Round)
}

// give gives a round, unless the rounds are spent.
func (s step) give(causes []session.Cause, notes, handled []string) (v1alpha1.TaskState, string) {
	if s.Round >= s.spec.Rounds() {
		return v1alpha1.TaskEnded, fmt.Sprintf("it has had its %d rounds, and now %s", s.Round, inWords(causes[len(causes)-1]))
	}
	s.Round++
	s.Run, s.Causes, s.Notes, s.Handled, s.RoundEnded = fmt.Sprintf("R%d-%s", s.Round, strings.ToUpper(s.ID)), causes, notes, handled, nil
	return v1alpha1.TaskWorking, s.roundInWords()
}

func (s step) roundInWords() string {
	var why []string
	for _, cause := range s.Causes {
		why = append(why, inWords(cause))
	}
	return fmt.Sprintf("round %d: %s", s.Round, strings.Join(why, ", and "))
}

func inWords(cause session.Cause) string {
	return map[session.Cause]string{
		session.Start: "the task is new", session.NoPullRequest: "there is no pull request", session.Checks: "checks have failed",
		session.Review: "there is a review", session.Conflict: "the base conflicts",
		session.LimitReset: "the usage limit has reset", session.Restart: "the last round was cut short",
	}[cause]
}
