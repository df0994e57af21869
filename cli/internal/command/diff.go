package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/util/exec"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/patch"
	"cage.dev/cage/cli/internal/sandbox"
)

type diffFlags struct {
	sandbox.DiffOptions
	stat, exitCode, quiet bool
	listing               patch.Listing
}

func newDiff(e *env) *cobra.Command {
	var f diffFlags
	listings := map[patch.Listing]string{
		patch.NameOnly: "print only the changed files' names", patch.NameStatus: "print each name after A, M, D or T",
		patch.NumStat: "print each name after its added and deleted lines", patch.ShortStat: "print only the totals",
	}
	cmd := &cobra.Command{
		Use:   "diff BRANCH [PATH...]",
		Short: "Show all that a sandbox has changed since its base",
		Long: `Show all that a sandbox has changed since its base. Pushed work comes first, from the
dispatcher, where the agent cannot hide it. The rest (other commits, uncommitted changes
and new files) is the agent's own account, and has passed no check.

Into a file or a pipe it writes one exact patch, for "git apply". The pushed version of a
file that has changed again is there as a comment. A PATH is from the repository's root,
and may be a pattern; one that starts with :! is left out.`,
		Example: "  cage diff fix-login --stat\n  cage diff fix-login -w -- src ':!*.lock'\n  cage diff fix-login > fix.patch",
		Args: func(cmd *cobra.Command, args []string) (err error) {
			if err := needs("BRANCH")(cmd, args[:min(len(args), 1)]); err != nil {
				return err
			}
			for listing := range listings {
				if set, _ := cmd.Flags().GetBool(string(listing)); set && (f.listing != "" || f.stat) {
					return errors.New("choose one of --stat, --name-only, --name-status, --numstat and --shortstat")
				} else if set {
					f.listing = listing
				}
			}
			if lines, _ := cmd.Flags().GetUint16("unified"); cmd.Flags().Changed("unified") {
				f.Context = &lines
			}
			f.Paths, err = patch.ParsePathspec(args[1:])
			return err
		},
		RunE: e.onSandbox(func(ctx context.Context, s sandbox.Sandbox) error { return diff(ctx, e, s, f) }),
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.stat, "stat", false, "show only how much each file has changed")
	for listing, usage := range listings {
		flags.Bool(string(listing), false, usage)
	}
	flags.Uint16P("unified", "U", 3, "show this many `lines` around each change")
	flags.BoolVarP(&f.IgnoreSpace, "ignore-all-space", "w", false, "leave out changes of white space")
	flags.BoolVar(&f.exitCode, "exit-code", false, "exit with 1 if anything has changed")
	flags.BoolVar(&f.quiet, "quiet", false, "print nothing; implies --exit-code")
	return cmd
}

func diff(ctx context.Context, e *env, s sandbox.Sandbox, f diffFlags) error {
	out := &plain.Writer{Out: e.Out, Style: e.Out.PaintDiff}
	inParts := !f.quiet && f.listing == "" && (f.stat || e.Out.IsTerminal())
	d, err := s.Diff(ctx, f.DiffOptions, func(pushed []patch.File) error {
		if !inParts {
			return nil
		}
		return patch.Show(out, patch.PushedHeading, pushed, f.stat)
	})
	switch {
	case err != nil:
		return err
	case inParts:
		err = patch.Show(out, patch.RestHeading, d.Rest, f.stat)
	case f.quiet:
	case f.listing != "":
		err = d.List(e.Out, f.listing)
	default:
		err = d.WritePatch(e.Out)
	}
	for _, name := range d.Protected {
		e.Say("It changes the protected path %q: read that before you apply it or check it out.", name)
	}
	if d.Incomplete == nil && len(d.Missing) > 0 {
		e.Say("The agent says that the workspace lacks the pushed changes to %s.", somePaths(d.Missing))
	}
	if err = cmp.Or(err, d.Incomplete); err == nil && (f.exitCode || f.quiet) && len(d.Files()) > 0 {
		return exec.CodeExitError{Err: errors.New("there are changes"), Code: exitFailure}
	}
	return err
}

func somePaths(paths []string) string {
	const most = 5
	text := fmt.Sprintf("%q", paths[:min(len(paths), most)])
	if len(paths) > most {
		text += fmt.Sprintf(" and %d more", len(paths)-most)
	}
	return text
}
