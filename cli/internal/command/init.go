package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/cli/internal/scaffold"
	"cage.dev/cage/cli/internal/spec"
)

type initFlags struct {
	agent         string
	force, dryRun bool
}

func newInit(e *env) *cobra.Command {
	var f initFlags
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a locked-down .cage.yaml for this repository",
		Long: `Write a .cage.yaml that allows only the package registries that this repository needs,
as your own tools are set up to reach them. It imports domains from .claude/settings.json
and services from a compose file, and lists what it left out. It runs
nothing from the repository, and uses no network.`,
		Example: "  cage init\n  cage init --agent codex --dry-run",
		RunE:    func(cmd *cobra.Command, _ []string) error { return initProject(cmd.Context(), e, f) },
	}
	cmd.Flags().StringVar(&f.agent, "agent", "", "claude, codex, gemini or none (default: the one whose files the repository has, else claude)")
	cmd.Flags().BoolVar(&f.force, "force", false, "replace an existing file")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "print the file, and write nothing")
	return cmd
}

func initProject(ctx context.Context, e *env, f initFlags) error {
	agent, known := spec.BuiltInAgent(f.agent)
	if !known {
		return hint.Usage(fmt.Errorf("unknown agent %q: choose claude, codex, gemini or none", f.agent))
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
	if _, err := os.Lstat(path); err == nil && !f.force && !f.dryRun {
		return hint.With(fmt.Errorf("%s exists already", path), "see a new draft with --dry-run, or replace the file with --force")
	}
	draft, err := scaffold.Draft(ctx, scaffold.Options{Dir: here.Dir(), Environ: os.Environ(), Agent: agent})
	if err != nil {
		return err
	}
	if f.dryRun {
		_, err := e.Out.Write(draft.Document)
		return err
	}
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
	e.Say("Read it, then run: cage config accept")
	return nil
}
