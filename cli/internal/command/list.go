package command

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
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
	Refusals      int64                 `json:"refusals"`
	ReadAllowance *v1alpha1.Allowance   `json:"readAllowance,omitempty"`
	LastPush      *v1alpha1.Push        `json:"lastPush,omitempty"`
	PullRequest   *v1alpha1.PullRequest `json:"pullRequest,omitempty"`
	Created       time.Time             `json:"created"`
}

func (a *app) newList() *cobra.Command {
	var asJSON, watch bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List sandboxes, and what their agents are doing",
		Example: "  cage list --watch\n  cage list --json --repo https://github.com/acme/app",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if watch {
				return a.watch(cmd.Context(), asJSON)
			}
			c, sandboxes, err := a.sandboxes(cmd.Context())
			if err != nil {
				return err
			}
			defer a.warnOfFullDisks(cmd.Context(), c, sandboxes...)
			return a.printList(a.Out, sandboxes, asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep it up to date, until Ctrl-C")
	return cmd
}

// watch redraws a terminal each second. Anywhere else it prints the list again when a sandbox has changed.
func (a *app) watch(ctx context.Context, asJSON bool) error {
	c, only, err := a.connectTo(ctx)
	if err != nil {
		return err
	}
	_, redraws := a.screen(a.Out)
	last := "never shown"
	for tick := time.Tick(time.Second); ; {
		sandboxes, err := a.sandboxesOf(ctx, c, only)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // Ctrl-C is how watching ends.
		} else if err != nil {
			return err
		}
		var frame bytes.Buffer
		state := ""
		for _, s := range sandboxes {
			state += string(s.UID) + s.ResourceVersion
		}
		if redraws && !asJSON {
			frame.WriteString("\x1b[H\x1b[2J")
		}
		if frame.Len() > 0 || state != last {
			last, err = state, a.printList(&frame, sandboxes, asJSON)
			if _, writeErr := frame.WriteTo(a.Out); cmp.Or(err, writeErr) != nil {
				return cmp.Or(err, writeErr)
			}
		}
		select {
		case <-ctx.Done():
		case <-tick:
		}
	}
}

func (a *app) printList(out io.Writer, sandboxes []cluster.Sandbox, asJSON bool) error {
	items := make([]listed, len(sandboxes))
	for i, s := range sandboxes {
		items[i] = summarize(s)
	}
	if asJSON {
		return printJSON(out, items)
	}
	rows := [][]string{{"BRANCH", "REPOSITORY", "STATE", "AGENT", "NOT PUSHED", "PR", "NETWORK", "REFUSALS", "AGE"}}
	for i, item := range items {
		state, pr := string(item.State), "-"
		if item.State == v1alpha1.PhaseFailed {
			state += " (" + item.Reason + ")"
		}
		if item.Setup == report.SetupRunning || item.Setup == report.SetupFailed {
			state += " (setup " + strings.ToLower(string(item.Setup)) + ")"
		}
		if diskIsFull(sandboxes[i]) {
			state += " (disk full)"
		}
		if item.LeftOut != "" {
			a.say("cage: warning: sandbox %q runs without %s", item.Branch, item.LeftOut)
		}
		if item.PullRequest != nil {
			pr = "#" + strconv.FormatInt(item.PullRequest.Number, 10) + pullRequestEnd(item.PullRequest)
		}
		rows = append(rows, []string{
			item.Branch, strings.TrimPrefix(item.Repo, "https://"), state, agentInWords(item.Agent, 32), cmp.Or(unsavedInWords(sandboxes[i]), "-"),
			pr, string(item.Network), strconv.FormatInt(item.Refusals, 10), duration.HumanDuration(time.Since(item.Created)),
		})
	}
	return printTable(out, rows)
}

func summarize(s cluster.Sandbox) listed {
	ready := s.Condition(v1alpha1.ConditionReady)
	item := listed{
		Name: s.Name, Repo: s.Spec.Repo, Branch: s.Branch(),
		State: cmp.Or(s.Status.Phase, v1alpha1.PhaseStarting), Ready: s.Status.Phase == v1alpha1.PhaseReady,
		Reason: ready.Reason, Message: ready.Message, Network: s.Mode(), LeftOut: s.LeftOut(),
		Agent: s.Status.Agent, Shortages: s.Status.Shortages, Refusals: s.Status.Refusals, LastPush: s.Status.LastPush, PullRequest: s.Status.PullRequest,
		ReadAllowance: s.Status.ReadAllowance, Setup: report.SetupState(s.Condition(v1alpha1.ConditionSetUp).Reason), Created: s.CreationTimestamp.UTC(),
	}
	if s.Repo.Host != "" {
		item.Repo = s.Repo.URL()
	}
	return item
}
