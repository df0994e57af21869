package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"cage.dev/cage/cli/internal/gitrun"
)

// Diff writes all that the workspace has changed since it left its base: commits,
// uncommitted changes and new files. It leaves the agent's index alone.
func Diff(ctx context.Context, dir, base string, options []string, w io.Writer) error {
	tree := gitrun.Tree(dir)
	from, err := tree.Run(ctx, "hash-object", "-t", "tree", os.DevNull) // With no common history, everything is new.
	start, found := baseBranch(ctx, tree, base)
	if !found {
		start, found = tree.Commit(ctx, base)
	}
	if common, err := tree.Run(ctx, "merge-base", "HEAD", start); found && err == nil {
		from = common
	}
	scratch, scratchErr := os.MkdirTemp("", "cage-diff")
	if err := errors.Join(err, scratchErr); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	index := filepath.Join(scratch, "index")
	content, err := os.ReadFile(filepath.Join(dir, ".git", "index"))
	if err == nil {
		err = os.WriteFile(index, content, 0o600)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	diff := append([]string{"-c", "core.quotePath=true", "diff", "--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/"}, options...)
	for _, args := range [][]string{{"add", "--intent-to-add", "--ignore-removal", "."}, append(diff, from, "--")} {
		git := exec.CommandContext(ctx, "git", args...)
		git.Dir, git.Env, git.Stdout, git.Stderr = dir, append(os.Environ(), "GIT_INDEX_FILE="+index), w, os.Stderr
		if err := git.Run(); err != nil {
			return err
		}
	}
	return nil
}
