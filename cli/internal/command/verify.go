package command

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/verify"
)

func (a *app) newVerify() *cobra.Command {
	var asJSON bool
	cmd := a.onSandbox(&cobra.Command{
		Use:   "verify BRANCH",
		Short: "Try the six promises from inside a sandbox",
		Long: `Try the six promises from inside a sandbox, and fail unless each is proved. It aims
at the sandbox's own forge and model API, at cage's canary and at names that do not
exist, and changes nothing even if a guard is broken. Its probes show as refusals in the sandbox's log.`,
		Example: "  cage verify fix-login",
	}, func(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
		return a.awake(ctx, c, s, func() error { return a.verify(ctx, c, s, asJSON) })
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the checks and warnings as JSON")
	return cmd
}

func (a *app) verify(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, asJSON bool) error {
	a.steps()("trying the promises")
	result, err := cluster.Ask[verify.Result](ctx, c, s, "verify", string(s.Status.NetworkMode))
	a.spinner.stop()
	if err != nil {
		return err
	}
	result.Checks = append(result.Checks, verify.Judge(6, "no work is lost", "/workspace, the home folder and /tmp are on a volume that outlives the sandbox", c.CheckKept(ctx, s)))
	for i, check := range result.Checks {
		result.Checks[i].Name, result.Checks[i].Detail = plain.Line(check.Name), plain.Line(check.Detail)
	}
	for i, warning := range result.Warnings {
		result.Warnings[i] = plain.Line(warning)
	}

	if asJSON {
		err = printJSON(a.Out, result)
	} else {
		for _, check := range result.Checks {
			verdict := a.paint(a.Out, green, "holds")
			if !check.Holds {
				verdict = a.paint(a.Out, red, "FAILS")
			}
			fmt.Fprintf(a.Out, "%d  %-24s %s  %s\n", check.Promise, check.Name, verdict, check.Detail)
		}
		for _, warning := range result.Warnings {
			a.say("cage: warning: %s", warning)
		}
	}
	if slices.ContainsFunc(result.Checks, func(check verify.Check) bool { return !check.Holds }) {
		return hint.With(errors.New("not every promise is proved"), "do not leave an agent in it; stop it with: %s", a.line("stop", s.Branch()))
	}
	return err
}
