package command

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/ui"
)

func newVerify(e *env) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify BRANCH",
		Short: "Try the six promises from inside a sandbox",
		Long: `Try the six promises from inside a sandbox, and fail unless each is proved. It aims
at the sandbox's own git host and model API, at cage's canary and at names that do not
exist, and changes nothing even if a guard is broken. Its probes show as refusals in the sandbox's log.`,
		Example: "  cage verify fix-login",
		RunE: e.onSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
			result, err := s.Verify(ctx)
			if err != nil {
				return err
			}
			if asJSON {
				err = ui.JSON(e.Out, result)
			} else {
				printVerification(e, result)
			}
			if slices.ContainsFunc(result.Checks, func(check agentcmd.Check) bool { return !check.Holds }) {
				return hint.With(errors.New("not every promise is proved"), "do not leave an agent in it; stop it with: %s", e.cage("stop", s.Branch()))
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the checks and warnings as JSON")
	return cmd
}

func printVerification(e *env, result agentcmd.Verification) {
	width := 24
	for _, check := range result.Checks {
		width = max(width, len(check.Name))
	}
	for _, check := range result.Checks {
		verdict := e.Out.Paint(ui.Green, "holds")
		if !check.Holds {
			verdict = e.Out.Paint(ui.Red, "FAILS")
		}
		fmt.Fprintf(e.Out, "%d  %-*s %s  %s\n", check.Promise, width, check.Name, verdict, check.Detail)
	}
	for _, warning := range result.Warnings {
		e.Warn("%s", warning)
	}
}
