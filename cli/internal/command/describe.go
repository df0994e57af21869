package command

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/dialog"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/ui"
)

func newDescribe(e *env) *cobra.Command {
	return &cobra.Command{
		Use:        "describe BRANCH",
		Short:      "Show a sandbox's state, and its policy in words",
		Example:    "  cage describe fix-login",
		SuggestFor: []string{"show", "inspect", "info"},
		RunE: e.onService(func(ctx context.Context, svc *sandbox.Service, args []string) error {
			s, err := svc.Find(ctx, args[0])
			if err != nil {
				return err
			}
			defer svc.WarnOfFullDisks(ctx, s.Sandbox)
			defer printPolicy(e.Out, s.Sandbox)
			return e.Out.Table(describe(s.Sandbox))
		}),
	}
}

func describe(s cluster.Sandbox) [][]string {
	item := summarize(s)
	rows := [][]string{
		{"Repository", item.Repo},
		{"Branch", item.Branch},
		{"State", fmt.Sprintf("%s: %s", item.State, item.Message)},
		{"Agent", fmt.Sprintf("%s, %s", s.Spec.Agent.Name, agentInWords(s.Status.Agent, 300))},
		{"Refusals", strconv.FormatInt(item.Refusals, 10)},
	}
	add := func(title, text string) {
		if text != "" {
			rows = append(rows, []string{title, text})
		}
	}
	if allowance := item.ReadAllowance; allowance != nil {
		add("Read allowance", fmt.Sprintf("%.1f of %.1f KiB spent on reads of unlisted hosts", float64(allowance.Spent)/1024, float64(allowance.Limit)/1024))
	}
	add("Not pushed", unsavedInWords(item.Agent))
	if push := item.LastPush; push != nil {
		add("Last push", fmt.Sprintf("%.12s at %s", push.Commit, localTime(push.Time.Time)))
	}
	if item.PullRequest != nil {
		add("Pull request", item.PullRequest.URL+pullRequestEnd(item.PullRequest))
	}
	if forge := s.Condition(v1alpha1.ConditionRepositoryReachable); forge.Status == metav1.ConditionFalse {
		add("Forge", forge.Message)
	}
	if setup := s.Condition(v1alpha1.ConditionSetUp); setup.Status == metav1.ConditionFalse {
		add("Setup", setup.Message)
	}
	if restart := s.Condition(v1alpha1.ConditionPendingRestart); restart.Status == metav1.ConditionTrue {
		add("Pending", restart.Message)
	}
	add("Credentials", s.Condition(v1alpha1.ConditionCredentialsReadable).Message)
	add("Left out", item.LeftOut)
	for _, short := range s.Status.Shortages {
		add("Ran out of", shortageInWords(short))
	}
	return rows
}

func printPolicy(out *ui.Stream, s cluster.Sandbox) {
	if len(s.Status.Rules) == 0 {
		return
	}
	title := "Policy, in force:"
	switch enforced := s.Condition(v1alpha1.ConditionPolicyEnforced); {
	case s.Status.Phase == v1alpha1.PhaseSuspended:
		title = "Policy, in force from the next start:"
	case enforced.ObservedGeneration != s.Generation:
		title = "Policy, before a change that the operator has yet to see:"
	case enforced.Status != metav1.ConditionTrue:
		title = fmt.Sprintf("Policy, not confirmed (%s):", enforced.Message)
	}
	fmt.Fprintf(out, "\n%s\n", plain.Line(title))
	for _, rule := range s.Status.Rules {
		out.Line("  - %s", rule)
	}
}

// pullRequestEnd follows the number or URL of a pull request that is no longer open.
func pullRequestEnd(pr *v1alpha1.PullRequest) string {
	if pr.State == "" || pr.State == report.PullRequestOpen {
		return ""
	}
	return " (" + strings.ToLower(string(pr.State)) + ")"
}

func shortageInWords(s v1alpha1.Shortage) string {
	when := "at"
	if s.Ongoing {
		when = "now, since"
	}
	return fmt.Sprintf("%s %s %s: %s", strings.ToLower(string(s.Resource)), when, s.Since.Local().Format(time.DateTime), s.Message)
}

// agentInWords is the agent's state, with up to limit bytes of its reason.
func agentInWords(agent *v1alpha1.AgentStatus, limit int) string {
	switch {
	case agent == nil:
		return "-"
	case agent.Reason != "":
		return fmt.Sprintf("%s (%s)", agent.State, plain.Clip(agent.Reason, limit))
	case agent.State == report.AgentFinished && agent.Refusals > 0 && !agent.Pushed:
		return fmt.Sprintf("%s (%d refused, nothing pushed)", agent.State, agent.Refusals)
	}
	return string(agent.State)
}

// unsavedInWords is the agent's last count of the work that only its workspace has, or "".
func unsavedInWords(agent *v1alpha1.AgentStatus) string {
	if agent == nil {
		return ""
	}
	return strings.Trim(dialog.Count(agent.Unpushed, "commit")+", "+dialog.Count(agent.Uncommitted, "change"), ", ")
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }
