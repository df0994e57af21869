package command

import (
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
	"cage.dev/cage/cli/internal/transfer"
)

func (a *app) newCp() *cobra.Command {
	return &cobra.Command{
		Use:   "cp SOURCE DESTINATION",
		Short: "Copy a file or a folder into or out of a sandbox",
		Long: `Copy a file or a folder into or out of a sandbox. One side is BRANCH:PATH, where PATH
is relative to /workspace and may start with ~/. What comes out cannot write outside
its target, and links that could lead out of it are left out.`,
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
			ctx := cmd.Context()
			c, s, err := a.find(ctx, fromBranch+toBranch)
			if err != nil {
				return err
			}
			return a.awake(ctx, c, s, func() error {
				if toBranch != "" {
					return a.copyIn(ctx, c, s, from, to)
				}
				return a.copyOut(ctx, c, s, from, to)
			})
		},
	}
}

// splitPlace relies on a branch's name never holding a colon, or starting with a dot or a slash.
func splitPlace(place string) (branch, path string) {
	if branch, path, ok := strings.Cut(place, ":"); ok && branch != "" && !strings.ContainsAny(branch[:1], "./") {
		return branch, path
	}
	return "", place
}

func (a *app) copyIn(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, from, to string) error {
	stream, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := transfer.Pack(writer, from)
		writer.Close()
		packed <- err
	}()
	skipped := &plain.Writer{Out: a.Err, Style: func(name string) string { return "cage: warning: left out the link " + name }}
	err := c.Call(ctx, s, layout.AgentContainer, stream, skipped, "cp", "in", to, from)
	stream.Close()
	if cause := <-packed; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}

func (a *app) copyOut(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, from, to string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, writer := io.Pipe()
	defer stream.Close()
	go func() { writer.CloseWithError(c.Call(ctx, s, layout.AgentContainer, nil, writer, "cp", "out", from)) }()
	err := transfer.Unpack(stream, transfer.Target(from, to), func(name string) { a.say("cage: warning: left out the link %s", name) })
	if err != nil {
		return fmt.Errorf("copy %s out of sandbox %q: %w", from, s.Branch(), err)
	}
	return nil
}
