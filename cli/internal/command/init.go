package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/scaffold"
	"cage.dev/cage/cli/internal/spec"
	"cage.dev/cage/cli/internal/suggest"
)

type initFlags struct {
	agent, test          string
	force, dryRun, check bool
}

func newInit(e *env) *cobra.Command {
	var f initFlags
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a locked-down .cage.yaml for this repository",
		Long: `Write a .cage.yaml with this repository's tools, install commands and services, which
allows only the hosts that those need. It reads lockfiles, version files, the compose
file, devcontainer.json, .claude/settings.json and fence.json, asks your own tools for their mirrors,
and lists what it left out. It runs nothing from the repository, and uses no network.

With --check it then makes a sandbox, runs the tests there, prints the rules that were
missing, and removes the sandbox. It checks the file that is there, if there is one.`,
		Example: "  cage init --check\n  cage init --check --test 'make test'\n  cage init --agent codex --dry-run",
		Args:    cobra.MatchAll(cobra.NoArgs, apart("dry-run", "check", "test")),
		RunE:    func(cmd *cobra.Command, _ []string) error { return initProject(cmd.Context(), e, f) },
	}
	cmd.Flags().StringVar(&f.agent, "agent", "", profile.Listed()+" or none (default: the one whose files the repository has, else claude)")
	cmd.Flags().BoolVar(&f.force, "force", false, "replace an existing file")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "print the file, and write nothing")
	cmd.Flags().BoolVar(&f.check, "check", false, "run the tests in a sandbox, and print the rules that were missing")
	cmd.Flags().StringVar(&f.test, "test", "", "the `command` that runs the tests (default: the usual one for the project); implies --check")
	cmd.Flags().BoolVarP(&e.Yes, "yes", "y", false, "with --check, accept the file without asking")
	return cmd
}

func initProject(ctx context.Context, e *env, f initFlags) error {
	agent, known := spec.BuiltInAgent(f.agent)
	if !known {
		return hint.Usage(fmt.Errorf("unknown agent %q: choose %s or none", f.agent, profile.Listed()))
	}
	here, err := checkout.Locate(ctx, e.deps.Dir, e.repo)
	switch {
	case err != nil:
		return err
	case here.Excludes(here.Local):
		return hint.Usage(errors.New("init reads a checkout: give --repo its folder, not a URL"))
	case here.Dir() == "":
		return hint.With(here.Fault, "run it in the repository's checkout")
	}
	path := filepath.Join(here.Dir(), project.FileName)
	_, missing := os.Lstat(path)
	keep, check := missing == nil && !f.force && !f.dryRun, f.check || f.test != ""
	if keep && !check {
		return hint.With(fmt.Errorf("%s exists already", path), "try it with --check, see a new draft with --dry-run, or replace the file with --force")
	}
	draft, err := scaffold.Draft(ctx, scaffold.Options{Dir: here.Dir(), Environ: os.Environ(), Agent: agent})
	if err != nil {
		return err
	}
	if f.dryRun {
		_, err := e.Out.Write(draft.Document)
		return err
	}
	if !keep {
		err = writeDraft(e, path, draft)
	}
	if err != nil || !check {
		return e.done(err, "Read it, then run: cage config accept")
	}
	return checkProject(ctx, e, cmp.Or(f.test, draft.Test))
}

func writeDraft(e *env, path string, draft scaffold.Result) error {
	if err := renameio.WriteFile(path, draft.Document, 0o644); err != nil { // It replaces a link, and never writes through one.
		return fmt.Errorf("write %s: %w", project.FileName, err)
	}
	if len(draft.Found) > 0 {
		e.Say("Found: %s.", strings.Join(draft.Found, ", "))
	}
	if len(draft.Left) > 0 {
		e.Say("Left out:")
	}
	for _, line := range draft.Left {
		e.Say("  %s", line)
	}
	e.Say("Wrote %s. It is not accepted yet: it was made from files that an agent can edit.", path)
	return nil
}

func checkProject(ctx context.Context, e *env, test string) error {
	if test == "" {
		return hint.Usage(hint.With(errors.New("cage does not know how this project is tested"), "name the command with --test"))
	}
	planner, err := e.planner(ctx)
	if err != nil {
		return err
	}
	planner.Place.Named = planner.Place.Any() // A checkout with no origin serves as it is.
	request, err := planner.NewBranch(ctx, sandbox.CheckBranch())
	if err != nil {
		return err
	}
	p, err := planner.Plan(ctx, request)
	if err != nil {
		return err
	}
	svc, err := e.connectTo(ctx, e.selection(), planner)
	if err != nil {
		return err
	}
	records, err := svc.Check(ctx, p, test)
	if rules := suggest.Rules(request.Repo, records); len(rules) > 0 {
		e.Say("These rules were missing. Add those that you know to %s, and check again:", project.FileName)
		fmt.Fprint(e.Out, scaffold.Grants(rules))
	}
	return e.done(err, "The tests pass in a sandbox.")
}
