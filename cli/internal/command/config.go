package command

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/config"
)

func (a *app) newConfig() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Show, accept and apply a project's settings",
		Long: `A sandbox's settings come from your ~/.config/cage/config.yaml, then the checkout's
.cage.yaml, then flags. An agent can edit .cage.yaml, so each version needs your accepting.`,
		Example: "  cage config show",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.newConfigShow(), a.newConfigAccept(), a.newConfigApply(), &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of .cage.yaml, for editors",
		Example: "  cage config schema > .vscode/cage.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := a.Out.Write(config.Schema)
			return err
		},
	})
	return cmd
}

func (a *app) newConfigShow() *cobra.Command {
	var f sandboxFlags
	cmd := &cobra.Command{
		Use:     "show",
		Short:   "Print the settings of a new sandbox, and where each came from",
		Example: "  cage config show\n  cage config show --network allowlist",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.showConfig(cmd.Context(), f) },
	}
	f.registerSettings(cmd.Flags())
	return cmd
}

func (a *app) showConfig(ctx context.Context, f sandboxFlags) error {
	p := plan{flags: f}
	var err error
	if p.Repo, p.here, err = a.anyRepository(ctx); err != nil {
		return err
	}
	if err := a.readFlags(&p); err != nil {
		return err
	}
	file, err := a.projectFile(p.Repo, p.here)
	if err == nil {
		err = a.layer(&p, file)
	}
	if err != nil {
		return err
	}
	text, err := p.settings.Annotated()
	if err != nil {
		return err
	}
	if file.pending() {
		a.say(`cage: warning: you have not accepted this version of %s, so no sandbox has it; see "cage config accept"`, project.FileName)
	}
	_, err = io.WriteString(&plain.Writer{Out: a.Out}, text)
	return err
}

func (a *app) newConfigAccept() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "accept",
		Short: "Read what has changed in .cage.yaml, and accept it",
		Long: `Show how the checkout's .cage.yaml differs from the version that you last accepted, and ask.
New sandboxes then get it. "cage config apply" gives it to one that exists.`,
		Example: "  cage config accept",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.acceptConfig(cmd.Context(), yes) },
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "accept without asking")
	return cmd
}

func (a *app) acceptConfig(ctx context.Context, yes bool) error {
	r, here, err := a.anyRepository(ctx)
	if err != nil {
		return err
	}
	if !here.Is(r) {
		return usageError{fmt.Errorf("this folder is not in a checkout of the repository, and %s is read only from one", project.FileName)}
	}
	file, err := a.projectFile(r, here)
	if err != nil {
		return err
	}
	if !file.pending() {
		a.say("There is nothing new to accept.")
		return nil
	}
	if err := a.review(ctx, file, yes); err != nil {
		return err
	}
	if err := project.Accept(file.store, r, project.Accepted{Document: file.document}); err != nil {
		return err
	}
	a.say("It is accepted for new sandboxes. Give it to one that exists with: %s", a.line("config", "apply", "BRANCH"))
	return nil
}

// anyRepository is repository for a command that also works in a checkout with no forge, and outside any.
func (a *app) anyRepository(ctx context.Context) (repo.Repo, checkout.Checkout, error) {
	if a.repoURL != "" {
		return a.repository(ctx)
	}
	here, _ := a.checkout(ctx) // What it could not find stays zero.
	return cmp.Or(here.Repo, here.Local), here, nil
}
