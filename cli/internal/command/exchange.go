package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/transfer"
)

func newPull(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "pull BRANCH",
		Short: "Fetch what a sandbox has pushed into this checkout",
		Long: `Fetch what a sandbox has pushed into this checkout, without touching the working
tree. The local branch moves only forwards, and only if it is not checked out.`,
		Example: "  cage pull experiment && git log main..experiment",
		RunE: e.onSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
			fetched, err := s.Pull(ctx)
			if fetched.Held != nil {
				defer e.Say("Your branch %s has not moved: %v.", s.Branch(), fetched.Held)
			}
			return e.done(err, "%s is at %.12s.", fetched.Ref, fetched.Commit)
		}),
	}
}

func newPush(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "push BRANCH [OTHER-BRANCH...]",
		Short: "Send this checkout's newer commits to a sandbox with no git host",
		Long: `Send a sandbox that was made with --repo and a folder this checkout's version of the
default branch, of the sandbox's own branch, and of any others that you name. They arrive
as origin/NAME, and the workspace's files stay as they are. The sandbox's own branch
moves only forwards.`,
		Example: "  cage push experiment && cage exec experiment -- git rebase origin/main",
		Args:    func(cmd *cobra.Command, args []string) error { return needs("BRANCH")(cmd, args[:min(len(args), 1)]) },
		RunE: func(cmd *cobra.Command, args []string) error {
			return e.onOwnSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
				sent, err := s.Push(ctx, args[1:])
				return e.done(err, "Sandbox %q has fetched your %s.", s.Branch(), strings.Join(sent, " and "))
			})(cmd, args[:1])
		},
	}
}

func newCp(e *env) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "cp SOURCE DESTINATION",
		Short: "Copy a file or a folder into or out of a sandbox",
		Long: `Copy a file or a folder into or out of a sandbox. One side is BRANCH:PATH, where PATH
is relative to /workspace and may start with ~/. If a file that is there differs, it
copies nothing without --force. It never copies a secret in, a .git, or a link that could
lead out of the target. It names the files that come out which a push could not have changed.`,
		Example:    "  cage cp notes.md fix-login:\n  cage cp fix-login:coverage ./reports",
		SuggestFor: []string{"copy"},
		RunE: func(cmd *cobra.Command, args []string) error {
			fromBranch, from := splitPlace(args[0])
			toBranch, to := splitPlace(args[1])
			if (fromBranch == "") == (toBranch == "") {
				return hint.Usage(errors.New("exactly one side must be BRANCH:PATH; start a path of your own that has a colon with ./"))
			}
			if _, err := os.Stat(from); fromBranch == "" && err != nil {
				return err
			}
			for _, path := range []string{from, to} {
				if transfer.NamesGit(path) {
					return hint.With(transfer.ErrGit(path), "bring commits out with: %s", e.cage("pull", fromBranch+toBranch))
				}
			}
			way, move := "out of", sandbox.Sandbox.CopyOut
			if toBranch != "" {
				way, move = "into", sandbox.Sandbox.CopyIn
			}
			return e.onOwnSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
				what := fmt.Sprintf("%s %s sandbox %q of %s", cmp.Or(from, "."), way, s.Branch(), s.Repo)
				if err := move(s, ctx, from, to, force); err != nil {
					return fmt.Errorf("copy %s: %w", what, err)
				}
				e.Say("Copied %s.", what)
				return nil
			})(cmd, []string{fromBranch + toBranch})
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
