package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/spend"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/dialog"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/summary"
	"cage.dev/cage/cli/internal/ui"
)

// listed is one element of "cage list --json". Scripts rely on its fields.
type listed struct {
	Name          string                `json:"name"`
	Repo          string                `json:"repo"`
	Branch        string                `json:"branch"`
	State         v1alpha1.Phase        `json:"state"`
	Ready         bool                  `json:"ready"`
	Reason        string                `json:"reason"`
	Message       string                `json:"message"`
	Network       v1alpha1.NetworkMode  `json:"network"`
	LeftOut       string                `json:"leftOut,omitempty"`
	Setup         report.SetupState     `json:"setup,omitempty"`
	Agent         *v1alpha1.AgentStatus `json:"agent,omitempty"`
	Shortages     []v1alpha1.Shortage   `json:"shortages,omitempty"`
	Pending       []v1alpha1.Request    `json:"pending,omitempty"`
	Refusals      int64                 `json:"refusals"`
	ReadAllowance *v1alpha1.Allowance   `json:"readAllowance,omitempty"`
	LastPush      *v1alpha1.Push        `json:"lastPush,omitempty"`
	PullRequest   *v1alpha1.PullRequest `json:"pullRequest,omitempty"`
	Task          *v1alpha1.TaskStatus  `json:"task,omitempty"`
	Usage         []spend.Use           `json:"usage,omitempty"`
	Created       time.Time             `json:"created"`
}

func newList(e *env) *cobra.Command {
	var asJSON, watch bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls", "ps"},
		Short:   "List sandboxes, and what their agents are doing",
		Example: "  cage list --watch\n  cage list --json --repo https://github.com/acme/app",
		RunE: e.onService(func(ctx context.Context, svc *sandbox.Service, _ []string) error {
			if watch {
				return untilCtrlC(ctx, watchList(ctx, e, svc, asJSON))
			}
			sandboxes, err := svc.List(ctx)
			if err != nil {
				return err
			}
			defer svc.WarnOfFullDisks(ctx, sandboxes...)
			return printList(e, sandboxes, asJSON)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep it up to date, until Ctrl-C")
	return cmd
}

// watchList prints the list again when a sandbox has changed. A terminal is also redrawn now and then, for the ages.
func watchList(ctx context.Context, e *env, svc *sandbox.Service, asJSON bool) error {
	if asJSON || e.Out.Width() == 0 {
		return svc.Watch(ctx, func(sandboxes []cluster.Sandbox) error { return printList(e, sandboxes, asJSON) })
	}
	for {
		frame, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := svc.Watch(frame, func(sandboxes []cluster.Sandbox) error {
			fmt.Fprint(e.Out, "\x1b[H\x1b[2J")
			return printList(e, sandboxes, false)
		})
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

func printList(e *env, sandboxes []cluster.Sandbox, asJSON bool) error {
	items := make([]listed, len(sandboxes))
	for i, s := range sandboxes {
		items[i] = summarize(s)
	}
	if asJSON {
		return ui.JSON(e.Out, items)
	}
	rows := [][]string{{"BRANCH", "REPOSITORY", "STATE", "AGENT", "NOT PUSHED", "PR", "NETWORK", "REFUSALS", "AGE", "FOR", "TASK", "LAST WORDS", "TOKENS", "COST"}}
	for i, item := range items {
		state, pr, used := string(item.State), "-", summary.Used(sandboxes[i].AgentSandbox)
		if item.State == v1alpha1.PhaseFailed {
			state += " (" + item.Reason + ")"
		}
		if item.Setup == report.SetupRunning || item.Setup == report.SetupFailed {
			state += " (setup " + strings.ToLower(string(item.Setup)) + ")"
		}
		if sandboxes[i].DiskIsFull() {
			state += " (disk full)"
		}
		if len(item.Pending) > 0 {
			state += " (" + dialog.Count(len(item.Pending), "approval") + ")"
		}
		if messages := summary.Messages(item.Agent); messages != "" {
			state += " (" + messages + ")"
		}
		lasted, task, words := "-", "-", "-"
		if agent := item.Agent; agent != nil {
			lasted = duration.ShortHumanDuration(time.Since(agent.Since.Time))
			task, words = cmp.Or(plain.Clip(agent.Task, 30), task), cmp.Or(plain.Clip(agent.Words, 50), words)
		}
		if item.LeftOut != "" {
			e.Warn("sandbox %q runs without %s", item.Branch, item.LeftOut)
		}
		if item.PullRequest != nil {
			pr = "#" + strconv.FormatInt(item.PullRequest.Number, 10) + summary.PullRequestEnd(item.PullRequest)
		}
		if progress := summary.Progress(sandboxes[i].AgentSandbox); len(progress) > 0 {
			pr += " (" + strings.Join(progress, ", ") + ")"
		}
		if item.Task != nil {
			state += " (task " + strings.ToLower(string(item.Task.State)) + ")"
		}
		rows = append(rows, []string{
			item.Branch, strings.TrimPrefix(item.Repo, "https://"), state, summary.Agent(item.Agent, 32), cmp.Or(summary.Unsaved(item.Agent), "-"),
			pr, string(item.Network), strconv.FormatInt(item.Refusals, 10), duration.HumanDuration(time.Since(item.Created)), lasted, task, words,
			used.Count(), used.Cost(),
		})
	}
	return e.Out.Table(rows)
}

func summarize(s cluster.Sandbox) listed {
	ready := s.Condition(v1alpha1.ConditionReady)
	item := listed{
		Name: s.Name, Repo: s.Spec.Repo, Branch: s.Branch(),
		State: cmp.Or(s.Status.Phase, v1alpha1.PhaseStarting), Ready: s.Status.Phase == v1alpha1.PhaseReady,
		Reason: ready.Reason, Message: ready.Message, Network: s.Mode(), LeftOut: s.LeftOut(),
		Agent: s.Status.Agent, Shortages: s.Status.Shortages, Refusals: s.Status.Refusals, LastPush: s.Status.LastPush, PullRequest: s.Status.PullRequest,
		Pending: s.Pending(), Task: s.Progress(), Usage: s.Status.Usage.Total,
		ReadAllowance: s.Status.ReadAllowance, Setup: report.SetupState(s.Condition(v1alpha1.ConditionSetUp).Reason), Created: s.CreationTimestamp.UTC(),
	}
	if s.Repo.Host != "" {
		item.Repo = s.Repo.URL()
	}
	return item
}
