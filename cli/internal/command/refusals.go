package command

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/scaffold"
	"cage.dev/cage/cli/internal/suggest"
)

func (a *app) printNeededRules(s cluster.Sandbox, records []audit.Record) error {
	rules := suggest.Rules(s.Repo, records)
	if len(rules) == 0 {
		a.say("Nothing has been refused for want of a rule.")
		return nil
	}
	fmt.Fprint(a.Out, scaffold.Grants(rules))
	a.say("The agent chose these hosts, and each can receive your source code. Paste into .cage.yaml only those that you know.")
	return nil
}

func (a *app) printRefusals(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, records []audit.Record) error {
	groups := suggest.Groups(s.Repo, records)
	if len(groups) == 0 {
		a.say("Nothing has been refused.")
		return nil
	}
	ofRepo, err := c.RepoWaivers(ctx, s.Repo)
	if err != nil {
		a.say("cage: warning: %v", err)
	}
	note := func(format string, args ...any) {
		fmt.Fprintln(a.Out, strings.TrimRight(plain.Line("  "+fmt.Sprintf(format, args...)), " "))
	}
	lineFor := a.lineFor(ctx, s)
	offer := func(label string, words ...string) {
		fmt.Fprintf(a.Out, "  %s: %s\n", label, a.paint(a.Out, cyan, plain.Line(lineFor(words...))))
	}
	for _, g := range groups {
		r := g.Last
		fmt.Fprintf(a.Out, "%s %s\n", a.paint(a.Out, red, fmt.Sprintf("%d refused", g.Count)), plain.Line(fmt.Sprintf("%s (%s)", g.What, r.Rule)))
		note("last: %s  %s %s  %s", r.Time.Local().Format(time.DateTime), r.Action, r.Target, r.Detail)
		switch {
		case g.Need == nil:
		case suggest.Allowed(s.Spec.Network, s.Mode(), *g.Need, time.Now()):
			note("done: it is allowed now")
		case suggest.Denied(s.Spec.Network, *g.Need, time.Now()):
			note("done: you have denied it")
		default:
			offer("to allow it", r.AllowCommand(s.Branch())...)
		}
		var open []string
		for _, f := range g.Findings {
			if waives(s, f.Fingerprint) || slices.Contains(ofRepo, f.Fingerprint) {
				note("done: finding %s is allowed now: %s in %q", f.Fingerprint, f.Rule, f.Where)
			} else {
				note("finding %s: %s in %q", f.Fingerprint, f.Rule, f.Where)
				open = append(open, f.Fingerprint)
			}
		}
		if len(open) > 0 {
			offer("to allow it", append([]string{"allow-secret", s.Branch()}, open...)...)
		}
	}
	if allowance := s.Status.ReadAllowance; allowance != nil && slices.ContainsFunc(groups, func(g suggest.Group) bool { return g.Last.Rule == audit.RuleAllowance }) {
		a.say("Reads of unlisted hosts have carried out %d of %d KiB. To raise that: %s", allowance.Spent>>10, allowance.Limit>>10, lineFor("allow", s.Branch(), "--allowance", "SIZE"))
	}
	return nil
}
