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
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

type logsFlags struct{ follow, denied, rules, agent, json bool }

func (a *app) newLogs() *cobra.Command {
	var f logsFlags
	cmd := a.onSandbox(&cobra.Command{
		Use:   "logs BRANCH",
		Short: "Show what the sidecars allowed and refused, or what the agent said",
		Long: `Show the decisions of the egress and the dispatcher, oldest first. The record is on
the sandbox's volumes, so a stopped sandbox is started for a moment to read it.`,
		Example: "  cage logs fix-login --denied\n  cage logs fix-login --denied --rules\n  cage logs fix-login --agent\n  cage logs fix-login -f --json",
	}, func(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error { return a.logs(ctx, c, s, f) })
	cmd.Flags().BoolVarP(&f.follow, "follow", "f", false, "go on with what comes")
	cmd.Flags().BoolVar(&f.denied, "denied", false, "show only refusals; without -f and --json, grouped, each with the command that would allow it")
	cmd.Flags().BoolVar(&f.rules, "rules", false, "print the allow rules that the refused requests needed, as YAML for .cage.yaml; implies --denied")
	cmd.Flags().BoolVar(&f.agent, "agent", false, "show the output and summary of the agent's last run")
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object a line")
	cmd.MarkFlagsMutuallyExclusive("agent", "denied")
	cmd.MarkFlagsMutuallyExclusive("agent", "json")
	for _, other := range []string{"agent", "follow", "json"} {
		cmd.MarkFlagsMutuallyExclusive("rules", other)
	}
	return cmd
}

func (a *app) logs(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, f logsFlags) (err error) {
	f.follow = f.follow && !s.Stopped() // Nothing more will come.
	switch {
	case f.agent:
		err = a.awake(ctx, c, s, func() error {
			_, err := a.showRun(ctx, c, s, f.follow)
			return err
		})
	case s.Stopped():
		err = a.awake(ctx, c, s, func() error { return a.showAudit(ctx, c, s, f) })
	case s.Status.PodName == "":
		err = hint.With(fmt.Errorf("sandbox %q has no pod: %s", s.Branch(), s.Condition(v1alpha1.ConditionReady).Message), "watch it with: %s", a.line("list"))
	default: // A sandbox that cannot clone has a record all the same.
		err = a.showAudit(ctx, c, s, f)
	}
	if f.follow && ctx.Err() != nil {
		return nil //nolint:nilerr // Ctrl-C is how following ends.
	}
	return err
}

func (a *app) showAudit(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, f logsFlags) error {
	records, err := c.Audit(ctx, s)
	if err != nil {
		return err
	}
	if f.rules {
		return a.printNeededRules(s, records)
	}
	if f.denied && !f.follow && !f.json {
		return a.printRefusals(ctx, c, s, records)
	}
	emit := func(r audit.Record) error {
		switch {
		case f.denied && r.Verdict != audit.Refused:
			return nil
		case f.json:
			return json.NewEncoder(a.Out).Encode(r)
		}
		verdict := fmt.Sprintf("%-9s", plain.Line(string(r.Verdict)))
		if i := slices.Index([]audit.Verdict{audit.Refused, audit.Masked, audit.Unscanned}, r.Verdict); i >= 0 {
			verdict = a.paint(a.Out, []colour{red, yellow, yellow}[i], verdict)
		}
		rest := strings.TrimSpace(fmt.Sprintf("%s %s  (%s)  %s", r.Action, r.Target, r.Rule, r.Detail))
		_, err := fmt.Fprintf(a.Out, "%s  %-10s %s %s\n", r.Time.Local().Format(time.DateTime), plain.Line(string(r.Component)), verdict, plain.Line(rest))
		return err
	}
	for _, r := range records {
		if err := emit(r); err != nil {
			return err
		}
	}
	if !f.follow {
		return nil
	}
	return c.FollowAudit(ctx, s, records, emit)
}
