package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/transfer"
)

func (a *app) newCp() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "cp SOURCE DESTINATION",
		Short: "Copy a file or a folder into or out of a sandbox",
		Long: `Copy a file or a folder into or out of a sandbox. One side is BRANCH:PATH, where PATH
is relative to /workspace and may start with ~/. If a file that is there differs, it
copies nothing without --force. It never copies a .git, or a link that could lead out
of the target. It names the files that come out which a push could not have changed.`,
		Example: "  cage cp notes.md fix-login:\n  cage cp fix-login:coverage ./reports",
		Args:    needs("SOURCE", "DESTINATION"),
		RunE: func(cmd *cobra.Command, args []string) error {
			fromBranch, from := splitPlace(args[0])
			toBranch, to := splitPlace(args[1])
			if (fromBranch == "") == (toBranch == "") {
				return usageError{errors.New("exactly one side must be BRANCH:PATH; start a path of your own that has a colon with ./")}
			}
			if _, err := os.Stat(from); fromBranch == "" && err != nil {
				return err
			}
			for _, path := range []string{from, to} {
				if transfer.NamesGit(path) {
					return hint.With(transfer.ErrGit(path), "bring commits out with: %s", a.line("pull", fromBranch+toBranch))
				}
			}
			ctx := cmd.Context()
			c, s, err := a.findOwn(ctx, fromBranch+toBranch)
			if err != nil {
				return err
			}
			way, move := "out of", a.copyOut
			if toBranch != "" {
				way, move = "into", a.copyIn
			}
			what := fmt.Sprintf("%s %s sandbox %q of %s", cmp.Or(from, "."), way, s.Branch(), s.Repo)
			if err := a.awake(ctx, c, s, func() error { return move(ctx, c, s, from, to, force) }); err != nil {
				return fmt.Errorf("copy %s: %w", what, err)
			}
			a.say("Copied %s.", what)
			return nil
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace files that differ")
	return cmd
}

// splitPlace relies on a branch's name never holding a colon, or starting with a dot or a slash.
func splitPlace(place string) (branch, path string) {
	if branch, path, ok := strings.Cut(place, ":"); ok && branch != "" && !strings.ContainsAny(branch[:1], "./") {
		return branch, path
	}
	return "", place
}

// leftOut tells of a line that says what a copy has left out.
func leftOut(what string) string { return "cage: warning: left out " + what }

func (a *app) copyIn(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, from, to string, force bool) error {
	stream, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := transfer.Pack(writer, from)
		writer.Close()
		packed <- err
	}()
	verb := "add"
	if force {
		verb = "in"
	}
	err := c.Call(ctx, s, layout.AgentContainer, stream, &plain.Writer{Out: a.Err, Style: leftOut}, "cp", verb, to, from)
	stream.Close()
	if cause := <-packed; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	if err != nil && strings.HasPrefix(err.Error(), "usage: cage-agent") {
		return hint.With(errors.New("it has run since before an upgrade, and would replace files that differ"),
			"add --force, or restart it: %s && %s", a.line("stop", s.Branch()), a.line("start", s.Branch()))
	}
	return err
}

func (a *app) copyOut(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, from, to string, force bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, writer := io.Pipe()
	defer stream.Close()
	go func() { writer.CloseWithError(c.Call(ctx, s, layout.AgentContainer, nil, writer, "cp", "out", from)) }()
	target := transfer.Target(from, to)
	result, err := transfer.Unpack(stream, target, force)
	for _, name := range result.LeftOut {
		a.say("%s", leftOut(name))
	}
	for _, name := range transfer.Protected(from, target, result.Written) {
		a.say("cage: warning: %s is a protected path: CI, an agent, your editor or git may act on it, so read it first", name)
	}
	return err
}
