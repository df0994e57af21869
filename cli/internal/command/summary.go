package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/suggest"
)

// statusPatience is how long a summary waits for the operator to hear of the run's end, and so of its pull request.
const statusPatience = 15 * time.Second

// showRun prints the last run's output and, once it has ended, its summary.
func (a *app) showRun(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, follow bool) (session.Run, error) {
	args := []string{"run", "output"}
	if follow {
		args = append(args, "follow")
	}
	out := &plain.Writer{Out: a.Out}
	if err := errors.Join(c.Call(ctx, s, layout.AgentContainer, nil, out, args...), out.Close()); err != nil {
		return session.Run{}, err
	}
	run, err := cluster.Ask[session.Run](ctx, c, s, "run", "record")
	if err != nil {
		return run, err
	}
	if run.Ended.IsZero() {
		if follow {
			return run, errors.New("the run's output ended before the run did")
		}
		a.say("The agent has been running for %s.", time.Since(run.Started).Round(time.Second))
		return run, nil
	}
	records, err := c.Audit(ctx, s)
	if err != nil {
		return run, err
	}
	waiting, cancel := context.WithTimeout(ctx, time.Until(run.Ended.Add(statusPatience)))
	defer cancel()
	_ = c.Await(waiting, s, func() (bool, error) { return s.Status.Agent.Ended(run.ID), nil }) // Without the operator, the last status must do.
	return run, a.printSummary(s, run, slices.DeleteFunc(records, func(r audit.Record) bool { return r.Time.Before(run.Started) || r.Time.After(run.Ended) }))
}

func (a *app) printSummary(s cluster.Sandbox, run session.Run, records []audit.Record) error {
	took, verdict := run.Ended.Sub(run.Started).Round(time.Second), a.paint(a.Out, green, "finished")
	if run.Status != 0 {
		verdict = a.paint(a.Out, red, "failed") + plain.Line(fmt.Sprintf(" with status %d (%s)", run.Status, run.Reason))
	}
	refused := len(slices.DeleteFunc(slices.Clone(records), func(r audit.Record) bool { return r.Verdict != audit.Refused }))
	pushed := slices.ContainsFunc(records, func(r audit.Record) bool { return r.Verdict == audit.Allowed && r.Rule == audit.RuleOwnBranch })
	if run.Status == 0 && refused > 0 && !pushed {
		requests := map[bool]string{true: "request was", false: "requests were"}[refused == 1]
		verdict = a.paint(a.Out, yellow, fmt.Sprintf("finished, but pushed nothing, and %d %s refused", refused, requests)) + ","
	}
	fmt.Fprintf(a.Out, "\nThe agent %s after %s.\n", verdict, took)

	var rows [][]string
	section := func(title string, lines []string) {
		if len(lines) == 0 {
			lines = []string{"none"}
		}
		for _, line := range lines {
			rows, title = append(rows, []string{title, line}), ""
		}
	}
	section("Pushed", run.Pushed)
	var pull, refusals []string
	if pr := s.Status.PullRequest; pr != nil {
		pull = []string{pr.URL + pullRequestEnd(pr)}
	}
	section("Pull request", pull)
	for _, g := range suggest.Groups(s.Repo, records) {
		refusals = append(refusals, fmt.Sprintf("%d x %s (%s)", g.Count, g.What, g.Last.Rule))
	}
	section("Refused", refusals)
	if left := unsavedInWords(s); left != "" {
		section("Not pushed", []string{left})
	}
	return printTable(a.Out, rows)
}

// unsavedInWords is the agent's last count of the work that only its workspace has, or "".
func unsavedInWords(s cluster.Sandbox) string {
	agent := s.Status.Agent
	switch {
	case agent == nil:
		return ""
	case agent.Unpushed > 0 && agent.Uncommitted > 0:
		return counted(agent.Unpushed, "commit") + ", " + counted(agent.Uncommitted, "change")
	}
	return cmp.Or(counted(agent.Unpushed, "commit"), counted(agent.Uncommitted, "change"))
}

func counted[N int | int32](n N, noun string) string {
	switch n {
	case 0:
		return ""
	case 1:
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
