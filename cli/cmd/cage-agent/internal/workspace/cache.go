package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"cage.dev/cage/cli/internal/gitrun"
)

// cached, in .git, holds the commit at which a cache was filled. A copy of the cache has it until it is on its own branch.
const cached = "cage-cached"

// FromCache reports whether dir is a cache, or a copy of one that Adopt has yet to finish.
func FromCache(dir string) bool { return exists(dir, ".git/"+cached) }

// MarkCached is the last step in filling a cache.
func MarkCached(ctx context.Context, dir string) error {
	commit, err := gitrun.Tree(dir).Run(ctx, "rev-parse", "HEAD")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ".git", cached), []byte(commit), 0o644)
}

// Adopt makes a copy of a cache what Clone would have made. Ignored files, such as node_modules, stay if keep says so
// and the files named by inputs are as they were. It reports whether the default branch has changed those since.
func Adopt(ctx context.Context, dir string, src Source, inputs []string, keep func() bool) (outdated bool, err error) {
	tree, marker := gitrun.Tree(dir), filepath.Join(dir, ".git", cached)
	if _, err := tree.Run(ctx, "fetch", "--quiet", "--tags", "--force", "--prune", "--prune-tags", "--no-recurse-submodules", "origin"); err != nil {
		return false, fmt.Errorf("%w: %w", ErrFetch, err)
	}
	branches, err := tree.Lines(ctx, "for-each-ref", "--format=%(refname)", "refs/heads")
	if err != nil {
		return false, err
	}
	commands := [][]string{{"symbolic-ref", "HEAD", "refs/heads/" + src.Branch}}
	for _, branch := range branches {
		commands = append(commands, []string{"update-ref", "-d", branch})
	}
	for _, args := range commands {
		if _, err := tree.Run(ctx, args...); err != nil {
			return false, err
		}
	}
	if err := checkOut(ctx, tree, src, false); err != nil {
		return false, err
	}
	differs := func(commit string) bool {
		args := []string{"diff", "--quiet", contentOf(marker), commit, "--"}
		for _, name := range inputs {
			args = append(args, ":(glob)**/"+name)
		}
		_, err := tree.Run(ctx, args...)
		return err != nil
	}
	clean := "-ffd"
	if differs("HEAD") || !keep() {
		clean += "x"
	}
	if _, err := tree.Run(ctx, "clean", "--quiet", clean); err != nil {
		return false, err
	}
	return differs("refs/remotes/origin/HEAD"), os.Remove(marker)
}
