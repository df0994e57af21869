package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/protected"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/patch"
	"cage.dev/cage/cli/internal/workspace"
)

// Bounds on an answer that the agent controls.
const (
	accountPatience = 2 * time.Minute
	maxPatch        = 512 << 20
)

func (a *app) newDiff() *cobra.Command {
	var stat bool
	cmd := a.onSandbox(&cobra.Command{
		Use:   "diff BRANCH",
		Short: "Show all that a sandbox has changed since its base",
		Long: `Show all that a sandbox has changed since its base. Pushed work comes first, from the
dispatcher, where the agent cannot hide it. The rest (other commits, uncommitted changes
and new files) is the agent's own account, and has passed no check.

Into a file or a pipe it writes one exact patch, for "git apply". The pushed version of a
file that has changed again is there as a comment.`,
		Example: "  cage diff fix-login --stat\n  cage diff fix-login > fix.patch",
	}, func(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
		return a.awake(ctx, c, s, func() error { return a.diff(ctx, c, s, stat) })
	})
	cmd.Flags().BoolVar(&stat, "stat", false, "show only how much each file has changed")
	return cmd
}

func (a *app) diff(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, stat bool) error {
	out := &plain.Writer{Out: a.Out, Style: func(line string) string {
		if i := strings.IndexByte("+-@", (line + " ")[0]); i >= 0 {
			return a.paint(a.Out, []colour{green, red, cyan}[i], line)
		}
		return line
	}}
	exact := !stat && !isTerminal(a.Out)
	pushed, pushedErr := readPatch(ctx, c, s, layout.DispatcherContainer)
	if !exact { // Before the agent is asked, which may take its time.
		if err := patch.Show(out, patch.PushedHeading, pushed, stat); err != nil {
			return err
		}
	}
	asking, cancel := context.WithTimeout(ctx, accountPatience)
	defer cancel()
	account, accountErr := readPatch(asking, c, s, layout.AgentContainer, workspace.PatchOptions()...)
	work := patch.Join(pushed, account)
	var err error
	if exact {
		err = work.WritePatch(a.Out)
	} else {
		err = patch.Show(out, patch.RestHeading, work.Rest, stat)
	}
	if err := errors.Join(err, a.nameProtected(s, slices.Concat(work.Pushed, work.Rest))); err != nil {
		return err
	}
	switch {
	case pushedErr != nil:
		return hint.With(fmt.Errorf("pushed work may be missing, since the dispatcher did not give it: %w", pushedErr),
			"a sandbox that has run since before an upgrade needs a restart: %s, then %s", a.line("stop", s.Branch()), a.line("start", s.Branch()))
	case accountErr != nil:
		return fmt.Errorf("only pushed work is shown, since the workspace gave no account of the rest: %w", accountErr)
	case len(work.Missing) > 0:
		a.say("The agent says that the workspace lacks the pushed changes to %s.", somePaths(work.Missing))
	}
	return nil
}

// readPatch asks a container for its patch.
func readPatch(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, container string, options ...string) ([]patch.File, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	text := &patchBuffer{full: cancel}
	if err := c.Call(ctx, s, container, nil, text, append([]string{"diff"}, options...)...); err != nil || ctx.Err() != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return patch.Parse(text.held.String())
}

// patchBuffer holds up to maxPatch bytes, and calls full when more come.
type patchBuffer struct {
	held strings.Builder
	full func(error)
}

func (b *patchBuffer) Write(p []byte) (int, error) {
	if b.held.Len()+len(p) > maxPatch {
		b.full(fmt.Errorf("the patch is larger than %d MiB", maxPatch>>20))
		return len(p), nil
	}
	return b.held.Write(p)
}

// nameProtected says which of files a push could not have changed.
func (a *app) nameProtected(s cluster.Sandbox, files []patch.File) error {
	paths, err := protected.Of(s.Spec.Git.ProtectedPaths, s.Spec.Git.UnprotectedPaths)
	if err != nil {
		return err
	}
	var names []string
	for _, f := range files {
		if paths.Covers(f.Path, f.IsLink) {
			names = append(names, f.Path)
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		a.say("It changes the protected path %q: read that before you apply it or check it out.", name)
	}
	return nil
}

func somePaths(paths []string) string {
	const most = 5
	text := fmt.Sprintf("%q", paths[:min(len(paths), most)])
	if len(paths) > most {
		text += fmt.Sprintf(" and %d more", len(paths)-most)
	}
	return text
}
