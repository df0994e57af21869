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
)

func (a *app) newDescribe() *cobra.Command {
	return a.onSandbox(&cobra.Command{
		Use:     "describe BRANCH",
		Short:   "Show a sandbox's state, and its policy in words",
		Example: "  cage describe fix-login",
	}, func(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
		defer a.warnOfFullDisks(ctx, c, s)
		return a.describe(s)
	})
}

func (a *app) describe(s cluster.Sandbox) error {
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
	add("Not pushed", unsavedInWords(s))
	if push := item.LastPush; push != nil {
		add("Last push", fmt.Sprintf("%.12s at %s", push.Commit, push.Time.Local().Format(time.DateTime)))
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
	if err := printTable(a.Out, rows); err != nil || len(s.Status.Rules) == 0 {
		return err
	}

	title := "Policy, in force:"
	switch enforced := s.Condition(v1alpha1.ConditionPolicyEnforced); {
	case item.State == v1alpha1.PhaseSuspended:
		title = "Policy, in force from the next start:"
	case enforced.ObservedGeneration != s.Generation:
		title = "Policy, before a change that the operator has yet to see:"
	case enforced.Status != metav1.ConditionTrue:
		title = fmt.Sprintf("Policy, not confirmed (%s):", enforced.Message)
	}
	fmt.Fprintf(a.Out, "\n%s\n", plain.Line(title))
	for _, rule := range s.Status.Rules {
		fmt.Fprintln(a.Out, "  -", plain.Line(rule))
	}
	return nil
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
