package command

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/spend"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/summary"
	"cage.dev/cage/cli/internal/ui"
)

// used is one element of "cage usage --json". Scripts rely on its fields.
type used struct {
	Repo   string `json:"repo"`
	Branch string `json:"branch"`
	spend.Use
	// Cost is in dollars, and null where the model has no price.
	Cost *float64 `json:"cost"`
}

func newUsage(e *env) *cobra.Command {
	var asJSON, today bool
	cmd := &cobra.Command{
		Use:   "usage [BRANCH]",
		Short: "Show the tokens that agents have used, and their cost",
		Long: `Show the tokens that agents have used, and their cost at list prices, by model. The egress
proxy counts them. A tilde marks a sum that has an upper bound for a call that was cut short.`,
		Example: "  cage usage\n  cage usage fix-login --today --json",
		RunE: e.onService(func(ctx context.Context, svc *sandbox.Service, args []string) error {
			if len(args) == 0 {
				all, err := svc.List(ctx)
				if err != nil {
					return err
				}
				return printUsage(e, all, today, asJSON)
			}
			s, err := svc.Find(ctx, args[0])
			if err != nil {
				return err
			}
			return printUsage(e, []cluster.Sandbox{s.Sandbox}, today, asJSON)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().BoolVar(&today, "today", false, "only since midnight, in UTC")
	return cmd
}

func printUsage(e *env, sandboxes []cluster.Sandbox, today, asJSON bool) error {
	items, total := []used{}, spend.Sum{}
	rows := [][]string{{"BRANCH", "MODEL", "CALLS", "INPUT", "CACHE READ", "CACHE WRITE", "OUTPUT", "TOKENS", "COST", "BUDGET"}}
	for _, s := range sandboxes {
		uses := s.Status.Usage.Total
		if today {
			uses = s.Status.Usage.Today(time.Now())
		}
		if s.Status.Usage.Lost != nil {
			e.Warn("the earlier totals of sandbox %q could not be read, and are left out", s.Branch())
		}
		for _, u := range uses {
			sum, item := spend.Prices(s.Spec.Prices).Sum(u), used{Repo: summarize(s).Repo, Branch: s.Branch(), Use: u}
			if sum.Unpriced == nil {
				item.Cost = &sum.Dollars
			}
			items, total = append(items, item), total.Plus(sum)
			counts := strings.Fields(fmt.Sprint(u.Calls, u.Input, u.CacheRead, u.CacheWrite, u.Output))
			rows = append(rows, slices.Concat([]string{s.Branch(), u.Model}, counts, []string{sum.Count(), sum.Cost(), s.Spec.Budget.String()}))
		}
	}
	if asJSON {
		return ui.JSON(e.Out, items)
	}
	return e.Out.Table(append(rows, []string{"In all", "", "", "", "", "", "", total.Count(), total.Cost(), ""}))
}

func setBudget(ctx context.Context, e *env, s sandbox.Sandbox, limits []string) error {
	change, goesOn, err := s.SetBudget(ctx, limits)
	if err != nil {
		return err
	}
	if why, _ := s.BudgetSpent(time.Now()); why != "" {
		defer e.Warn("%s", why)
	} else if goesOn {
		defer e.Say("The agent goes on.")
	}
	return sayChange(e, fmt.Sprintf("Set the budget to %s (used so far: %s)", s.Spec.Budget, summary.Used(s.AgentSandbox)), change, nil)
}
