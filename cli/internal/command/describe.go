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
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/summary"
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
		{"Agent", fmt.Sprintf("%s, %s", s.Spec.Agent.Name, summary.Agent(s.Status.Agent, 300))},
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
	if agent := item.Agent; agent != nil {
		add("Since", localTime(agent.Since.Time))
		add("Task", agent.Task)
		add("Last words", agent.Words)
		add("Messages", summary.Messages(agent))
	}
	for _, r := range item.Pending {
		add("Asks to", r.Grant.String())
	}
	for _, line := range summary.ByModel(s.AgentSandbox, item.Usage) {
		add("Used", line)
	}
	add("Not pushed", summary.Unsaved(item.Agent))
	if push := item.LastPush; push != nil {
		add("Last push", fmt.Sprintf("%.12s at %s", push.Commit, localTime(push.Time.Time)))
	}
	if item.PullRequest != nil {
		add("Pull request", item.PullRequest.URL+summary.PullRequestEnd(item.PullRequest))
		add("Not up to date", item.PullRequest.Trouble)
	}
	add("Progress", strings.Join(summary.Progress(s.AgentSandbox), ", "))
	if item.Task != nil {
		add(string(item.Task.State), item.Task.Message)
	}
	add("Upstream", s.Spec.Upstream)
	add("Token", s.Condition(v1alpha1.ConditionTokenSufficient).Message)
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

func shortageInWords(s v1alpha1.Shortage) string {
	when := "at"
	if s.Ongoing {
		when = "now, since"
	}
	return fmt.Sprintf("%s %s %s: %s", strings.ToLower(string(s.Resource)), when, s.Since.Local().Format(time.DateTime), s.Message)
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }
