// Package summary puts a sandbox's status into the words that the list, the dashboard and the report share.
package summary

import (
	"fmt"
	"strings"
	"time"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/spend"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/dialog"
)

// Agent is the agent's state, with up to limit bytes of its reason.
func Agent(agent *v1alpha1.AgentStatus, limit int) string {
	switch {
	case agent == nil:
		return "-"
	case agent.Until != nil:
		return fmt.Sprintf("%s (until %s)", agent.State, Clock(agent.Until.Time))
	case agent.Reason != "":
		return fmt.Sprintf("%s (%s)", agent.State, plain.Clip(agent.Reason, limit))
	case agent.State == report.AgentFinished && agent.Refusals > 0 && !agent.Pushed:
		return fmt.Sprintf("%s (%d refused, nothing pushed)", agent.State, agent.Refusals)
	}
	return string(agent.State)
}

// Clock is a time of day, with its date unless it is within half a day.
func Clock(t time.Time) string {
	if time.Until(t).Abs() < 12*time.Hour {
		return t.Local().Format("15:04")
	}
	return t.Local().Format("Jan 2 15:04")
}

// Unsaved is the agent's last count of the work that only its workspace has, or "".
func Unsaved(agent *v1alpha1.AgentStatus) string {
	if agent == nil {
		return ""
	}
	return strings.Trim(dialog.Count(agent.Unpushed, "commit")+", "+dialog.Count(agent.Uncommitted, "change"), ", ")
}

// Messages says which have yet to reach the agent, or is "".
func Messages(agent *v1alpha1.AgentStatus) string {
	var parts []string
	if agent != nil && agent.Queued > 0 {
		parts = append(parts, dialog.Count(agent.Queued, "message")+" queued")
	}
	if agent != nil && agent.Unsure > 0 {
		parts = append(parts, dialog.Count(agent.Unsure, "message")+" unsure")
	}
	return strings.Join(parts, ", ")
}

// PullRequestEnd follows the number or URL of a pull request that is no longer open.
func PullRequestEnd(pr *v1alpha1.PullRequest) string {
	if pr.State == "" || pr.State == report.PullRequestOpen {
		return ""
	}
	return " (" + strings.ToLower(string(pr.State)) + ")"
}

// Progress lists how an open pull request's checks and review stand, and the task's round.
func Progress(sb *v1alpha1.AgentSandbox) (parts []string) {
	if pr := sb.Status.PullRequest; pr != nil && PullRequestEnd(pr) == "" {
		if pr.Checks != "" {
			parts = append(parts, "checks "+strings.ToLower(string(pr.Checks)))
		}
		if pr.Review != "" {
			parts = append(parts, map[report.Verdict]string{report.Approved: "approved", report.ChangesRequested: "changes requested"}[pr.Review])
		}
		if pr.Conflicts {
			parts = append(parts, "conflicts")
		}
	}
	if t := sb.Progress(); t != nil && t.Round > 0 {
		parts = append(parts, fmt.Sprintf("round %d/%d", t.Round, sb.Spec.Agent.Task.Rounds()))
	}
	return parts
}

// Run says what has become of a prompt.
func Run(run session.Run) string {
	switch {
	case run.Delivery == session.Queued || run.Delivery == session.Dropped:
		return strings.ToLower(string(run.Delivery))
	case run.Ended.IsZero():
		return "under way"
	case run.Delivery == session.Unsure:
		return "delivery unsure"
	case run.Status != 0:
		return "failed: " + run.Reason
	}
	return "finished"
}

// Answer says what an approval decides, and for how long.
func Answer(a v1alpha1.Approval) string {
	word := "allowed"
	if a.Denied {
		word = "denied"
	}
	if a.ExpiresAt != nil {
		word += " until " + Clock(a.ExpiresAt.Time)
	}
	return word
}

// Sent says what has become of a message that was just sent.
func Sent(run session.Run) string {
	switch {
	case run.Delivery == session.Queued:
		return "The message is queued, and goes to the agent when that is free."
	case !run.Typed:
		return "The agent has begun a run with the message."
	case run.Delivery == session.Unsure:
		return "The message was typed, and it is unsure whether the agent took it."
	}
	return "The agent has the message."
}

// Used sums up all of a sandbox's model calls.
func Used(sb *v1alpha1.AgentSandbox) spend.Sum {
	return spend.Prices(sb.Spec.Prices).Sum(sb.Status.Usage.Total...)
}

// ByModel has a line for each of a sandbox's uses.
func ByModel(sb *v1alpha1.AgentSandbox, uses []spend.Use) (lines []string) {
	for _, u := range uses {
		lines = append(lines, fmt.Sprintf("%s: %s", u.Model, spend.Prices(sb.Spec.Prices).Sum(u)))
	}
	return lines
}
