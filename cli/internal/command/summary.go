package command

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/suggest"
	"cage.dev/cage/cli/internal/summary"
	"cage.dev/cage/cli/internal/ui"
)

// showRun prints a run's output, or with no id the last one's, and, once it has ended, its summary.
func showRun(ctx context.Context, e *env, s sandbox.Sandbox, id string, follow bool) (sandbox.Report, error) {
	run, err := s.ShowRun(ctx, id, e.Out, follow)
	if err == nil && run.Started.IsZero() {
		return run, e.done(nil, "The prompt is %s.", summary.Run(run.Run))
	}
	if err != nil || run.Ended.IsZero() {
		return run, e.done(err, "The agent has been running for %s.", time.Since(run.Started).Round(time.Second))
	}
	groups := suggest.Groups(s.Repo, run.Records)
	fmt.Fprintf(e.Out, "\nThe agent %s after %s.\n", verdict(e.Out, run, groups), run.Ended.Sub(run.Started).Round(time.Second))

	var rows [][]string
	section := func(title string, lines []string) {
		if len(lines) == 0 {
			lines = []string{"none"}
		}
		for _, line := range lines {
			rows, title = append(rows, []string{title, line}), ""
		}
	}
	var pull, refusals []string
	if pr := s.Status.PullRequest; pr != nil {
		pull = []string{pr.URL + summary.PullRequestEnd(pr)}
	}
	for _, g := range groups {
		refusals = append(refusals, fmt.Sprintf("%d x %s (%s)", g.Count, g.What, g.Last.Rule))
	}
	if !run.Typed { // Nobody has counted those.
		section("Pushed", run.Pushed)
	}
	section("Pull request", pull)
	if agent := s.Status.Agent; agent != nil && agent.Run == run.ID && len(agent.Used) > 0 {
		section("Used", summary.ByModel(s.AgentSandbox, agent.Used))
	}
	if why, _ := s.BudgetSpent(time.Now()); why != "" {
		section("Budget", []string{why + "; to go on: " + s.Command("allow", "--budget", "AMOUNT")})
	}
	section("Refused", refusals)
	if left := summary.Unsaved(s.Status.Agent); left != "" {
		section("Not pushed", []string{left})
	}
	return run, e.Out.Table(rows)
}

func verdict(out *ui.Stream, run sandbox.Report, groups []suggest.Group) string {
	refused := 0
	for _, g := range groups {
		refused += g.Count
	}
	pushed := slices.ContainsFunc(run.Records, func(r audit.Record) bool { return r.Verdict == audit.Allowed && r.Rule == audit.RuleOwnBranch })
	switch {
	case run.Status != 0:
		return out.Paint(ui.Red, "failed") + plain.Line(fmt.Sprintf(" with status %d (%s)", run.Status, run.Reason))
	case refused == 0 || pushed:
		return out.Paint(ui.Green, "finished")
	case refused == 1:
		return out.Paint(ui.Yellow, "finished, but pushed nothing, and 1 request was refused") + ","
	}
	return out.Paint(ui.Yellow, fmt.Sprintf("finished, but pushed nothing, and %d requests were refused", refused)) + ","
}

func shortRunID(id string) string { return id[:min(len(id), 8)] }

func printRuns(ctx context.Context, e *env, s sandbox.Sandbox, asJSON bool) error {
	runs, err := s.Runs(ctx)
	if err != nil {
		return err
	}
	if asJSON {
		return ui.JSON(e.Out, append([]session.Run{}, runs...))
	}
	rows := [][]string{{"ID", "SENT", "STATE", "PROMPT"}}
	for _, run := range runs {
		rows = append(rows, []string{shortRunID(run.ID), localTime(run.Sent), plain.Clip(summary.Run(run), 40), plain.Clip(run.Task, 60)})
	}
	return e.Out.Table(rows)
}
