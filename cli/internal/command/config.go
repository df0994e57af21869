package command

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/spec"
	"cage.dev/cage/config"
)

func newConfig(e *env) *cobra.Command {
	return group(&cobra.Command{
		Use:   "config",
		Short: "Show, accept and apply a project's settings",
		Long: `A sandbox's settings come from your ~/.config/cage/config.yaml, then the checkout's
.cage.yaml, then flags. An agent can edit .cage.yaml, so each version needs your accepting.`,
		Example: "  cage config show",
	}, newConfigShow(e), newConfigAccept(e), newConfigApply(e), &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of .cage.yaml, for editors",
		Example: "  cage config schema > .vscode/cage.schema.json",
		RunE: func(*cobra.Command, []string) error {
			_, err := e.Out.Write(config.Schema)
			return err
		},
	})
}

func newConfigShow(e *env) *cobra.Command {
	var o spec.Options
	cmd := &cobra.Command{
		Use:     "show",
		Short:   "Print the settings of a new sandbox, and where each came from",
		Example: "  cage config show\n  cage config show --network allowlist",
		RunE:    func(cmd *cobra.Command, _ []string) error { return showConfig(cmd.Context(), e, o) },
	}
	settingsFlags(cmd.Flags(), &o)
	return cmd
}

func showConfig(ctx context.Context, e *env, o spec.Options) error {
	planner, err := e.planner(ctx)
	if err != nil {
		return err
	}
	request, err := planner.Request(planner.Place.Any(), o)
	if err != nil {
		return err
	}
	p, err := planner.Preview(request)
	if err != nil {
		return err
	}
	text, err := p.Settings.Annotated()
	if err != nil {
		return err
	}
	if p.File.Pending() {
		e.Warn(`you have not accepted this version of %s, so no sandbox has it; see "cage config accept"`, project.FileName)
	}
	_, err = io.WriteString(&plain.Writer{Out: e.Out}, text)
	return err
}

func newConfigAccept(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept",
		Short: "Read what has changed in .cage.yaml, and accept it",
		Long: `Show how the checkout's .cage.yaml differs from the version that you last accepted, and ask.
New sandboxes then get it. "cage config apply" gives it to one that exists.`,
		Example: "  cage config accept",
		RunE: func(cmd *cobra.Command, _ []string) error {
			planner, err := e.planner(cmd.Context())
			if err != nil {
				return err
			}
			if !planner.Place.Is(planner.Place.Any()) {
				return hint.Usage(fmt.Errorf("this folder is not in a checkout of the repository, and %s is read only from one", project.FileName))
			}
			file, err := planner.File(planner.Place.Any())
			if err != nil || !file.Pending() {
				return e.done(err, "There is nothing new to accept.")
			}
			err = planner.Accept(cmd.Context(), file)
			return e.done(err, "It is accepted for new sandboxes. Give it to one that exists with: %s", e.cage("config", "apply", "BRANCH"))
		},
	}
	cmd.Flags().BoolVarP(&e.Yes, "yes", "y", false, "accept without asking")
	return cmd
}

func newConfigApply(e *env) *cobra.Command {
	var o spec.Options
	cmd := &cobra.Command{
		Use:   "apply BRANCH",
		Short: "Give a sandbox the settings that a new one would get",
		Long: `Give a sandbox the settings that "cage create" would give it now. It shows what would
change, and asks. Your own rules stay: those of --allow, --deny, "cage allow", "cage deny" and
kubectl. So do its base, its volume and its exceptions, and only --network widens its mode.
Other earlier flags go, unless you repeat them. It does not restart the sandbox.`,
		Example: "  cage config apply fix-login",
		RunE: e.onOwnSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
			applied, err := s.Apply(ctx, o)
			if errors.Is(err, sandbox.ErrUnchanged) {
				e.Say("Sandbox %q has these settings already.", s.Branch())
				return nil
			}
			if err := sayChange(e, "Applied the settings", applied.Change, err); err != nil {
				return err
			}
			if s.Condition(v1alpha1.ConditionPendingRestart).Status == metav1.ConditionTrue {
				e.Say("Its image, services and resources wait for a restart: %s && %s", e.cage("stop", s.Branch()), e.cage("start", s.Branch()))
			}
			if applied.NewSetup {
				e.Say("The new setup script runs before the agent next starts, or now with: %s", e.cage("setup", s.Branch()))
			}
			return nil
		}),
	}
	settingsFlags(cmd.Flags(), &o)
	cmd.Flags().BoolVarP(&e.Yes, "yes", "y", false, "accept .cage.yaml and the change without asking")
	return cmd
}
