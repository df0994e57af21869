package command

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/scaffold"
	"cage.dev/cage/cli/internal/suggest"
	"cage.dev/cage/cli/internal/ui"
)

type logsFlags struct {
	follow, denied, rules, agent, runs, json bool
	run                                      string
}

func newLogs(e *env) *cobra.Command {
	var f logsFlags
	cmd := &cobra.Command{
		Use:   "logs BRANCH",
		Short: "Show what the sidecars allowed and refused, or what the agent said",
		Long: `Show the decisions of the egress proxy and the git dispatcher, oldest first. The record is on
the sandbox's volumes, so a stopped sandbox is started for a moment to read it.`,
		Example: "  cage logs fix-login --denied\n  cage logs fix-login --denied --rules\n  cage logs fix-login --agent\n  cage logs fix-login -f --json",
		Args: cobra.MatchAll(needs("BRANCH"), apart("agent", "denied", "json"), apart("rules", "agent", "follow", "json"),
			apart("run", "denied", "json", "rules"), apart("runs", "run", "denied", "follow", "rules")),
		RunE: e.onSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
			f.follow = f.follow && !s.Stopped() // Nothing more will come.
			if f.follow {
				return untilCtrlC(ctx, logs(ctx, e, s, f))
			}
			return logs(ctx, e, s, f)
		}),
	}
	cmd.Flags().BoolVarP(&f.follow, "follow", "f", false, "go on with what comes")
	cmd.Flags().BoolVar(&f.denied, "denied", false, "show only refusals; without -f and --json, grouped, each with the command that would allow it")
	cmd.Flags().BoolVar(&f.rules, "rules", false, "print the allow rules that the refused requests needed, as YAML for .cage.yaml; implies --denied")
	cmd.Flags().BoolVar(&f.agent, "agent", false, "show the output and summary of the agent's last run")
	cmd.Flags().BoolVar(&f.runs, "runs", false, "list the runs and messages that are kept, and what became of each")
	cmd.Flags().StringVar(&f.run, "run", "", "as --agent, for the run with this `ID`")
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object a line")
	return cmd
}

func logs(ctx context.Context, e *env, s sandbox.Sandbox, f logsFlags) error {
	if f.runs {
		return printRuns(ctx, e, s, f.json)
	}
	if f.agent || f.run != "" {
		_, err := showRun(ctx, e, s, f.run, f.follow)
		return err
	}
	records, err := s.Records(ctx)
	switch {
	case err != nil:
		return err
	case f.rules:
		printNeededRules(e, suggest.Rules(s.Repo, records))
		return nil
	case f.denied && !f.follow && !f.json:
		printRefusals(ctx, e, s, suggest.Groups(s.Repo, records))
		return nil
	}
	emit := func(r audit.Record) error { return printRecord(e.Out, r, f) }
	for _, r := range records {
		if err := emit(r); err != nil {
			return err
		}
	}
	if !f.follow {
		return nil
	}
	return s.FollowRecords(ctx, records, emit)
}

func printRecord(out *ui.Stream, r audit.Record, f logsFlags) error {
	if f.denied && r.Verdict != audit.Refused {
		return nil
	}
	if f.json {
		return json.NewEncoder(out).Encode(r)
	}
	verdict := fmt.Sprintf("%-9s", plain.Line(string(r.Verdict)))
	switch r.Verdict {
	case audit.Refused:
		verdict = out.Paint(ui.Red, verdict)
	case audit.Masked, audit.Unscanned:
		verdict = out.Paint(ui.Yellow, verdict)
	}
	rest := strings.TrimSpace(fmt.Sprintf("%s %s  (%s)  %s", r.Action, r.Target, r.Rule, r.Detail))
	_, err := fmt.Fprintf(out, "%s  %-10s %s %s\n", localTime(r.Time), plain.Line(string(r.Component)), verdict, plain.Line(rest))
	return err
}

func printNeededRules(e *env, rules []scaffold.Rule) {
	if len(rules) == 0 {
		e.Say("Nothing has been refused for want of a rule.")
		return
	}
	fmt.Fprint(e.Out, scaffold.Grants(rules))
	e.Say("The agent chose these hosts, and each can receive your source code. Paste into .cage.yaml only those that you know.")
}

func printRefusals(ctx context.Context, e *env, s sandbox.Sandbox, groups []suggest.Group) {
	if len(groups) == 0 {
		e.Say("Nothing has been refused.")
		return
	}
	allowed, err := s.AllowedFindings(ctx)
	if err != nil {
		e.Warn("%v", err)
	}
	for _, g := range groups {
		printGroup(e.Out, s, g, allowed)
	}
	spent := slices.ContainsFunc(groups, func(g suggest.Group) bool { return g.Last.Rule == audit.RuleAllowance })
	if allowance := s.Status.ReadAllowance; allowance != nil && spent {
		e.Say("Reads of unlisted hosts have sent %d of %d KiB. To raise that: %s", allowance.Spent>>10, allowance.Limit>>10, s.Command("allow", "--allowance", "SIZE"))
	}
}

// printGroup prints one kind of refusal, with the command that would allow it. allowed are the findings that pass now.
func printGroup(out *ui.Stream, s sandbox.Sandbox, g suggest.Group, allowed []string) {
	offer := func(command string) { fmt.Fprintln(out, "  to allow it:", out.Paint(ui.Cyan, plain.Line(command))) }
	r := g.Last
	fmt.Fprintln(out, out.Paint(ui.Red, fmt.Sprintf("%d refused", g.Count)), plain.Line(fmt.Sprintf("%s (%s)", g.What, r.Rule)))
	out.Line("  last: %s  %s", localTime(r.Time), strings.TrimSpace(r.Action+" "+r.Target+"  "+r.Detail))
	switch {
	case g.Need == nil:
	case s.Spec.Network.Allows(s.Mode(), *g.Need, time.Now()):
		out.Line("  done: it is allowed now")
	case s.Spec.Network.Denies(*g.Need, time.Now()):
		out.Line("  done: you have denied it")
	default:
		offer(s.Command("allow", r.AllowCommand("")[2:]...))
	}
	var open []string
	for _, f := range g.Findings {
		if slices.Contains(allowed, f.Fingerprint) {
			out.Line("  done: finding %s is allowed now: %s in %q", f.Fingerprint, f.Rule, f.Where)
		} else {
			out.Line("  finding %s: %s in %q", f.Fingerprint, f.Rule, f.Where)
			open = append(open, f.Fingerprint)
		}
	}
	if len(open) > 0 {
		offer(s.Command("allow-secret", open...))
	}
}
