// Package workspace prepares and inspects the clone, from inside the agent's container.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"cage.dev/cage/cli/internal/gitrun"
)

// unfinished, in .git, is there from before the clone's first byte until after
// its last. It marks what is not done, so no file that an agent removes can make
// cage clone over its work.
const unfinished = "cage-unfinished"

// ErrFetch marks a failure to reach the repository, which may pass.
var ErrFetch = errors.New("cannot fetch the repository")

type Source struct {
	URL, Branch string
	// Upstream, if set, is the URL of the repository that this is a fork of. A new branch starts from there.
	Upstream string
	// Base is where Branch starts if the repository lacks it; empty means the default branch.
	Base string
	// DefaultOnly starts from the default branch, whatever the repository has under the name Branch.
	DefaultOnly bool
	// Transport, if set, reaches a dispatcher that may have the repository already.
	Transport http.RoundTripper
}

// Cloned reports whether dir holds anything but an unfinished clone.
func Cloned(dir string) (bool, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return false, fmt.Errorf("read the workspace: %w", err)
	}
	inGit, _ := os.ReadDir(filepath.Join(dir, ".git"))
	onlyEmptyGit := len(entries) == 1 && entries[0].Name() == ".git" && entries[0].IsDir() && len(inGit) == 0
	return len(entries) > 0 && !onlyEmptyGit && !exists(dir, ".git/"+unfinished) && !FromCache(dir), nil
}

// Clone puts the repository in dir, on its branch, unless dir is cloned already.
// After an interruption at any point, it starts again.
func Clone(ctx context.Context, dir string, src Source) error {
	if done, err := Cloned(dir); done || err != nil {
		return err
	}
	gitDir := filepath.Join(dir, ".git")
	if err := restart(gitDir); err != nil {
		return fmt.Errorf("prepare the workspace: %w", err)
	}
	tree := gitrun.Tree(dir)
	for _, args := range [][]string{
		{"init", "--quiet"},
		{"symbolic-ref", "HEAD", "refs/heads/" + src.Branch},
		{"remote", "add", "origin", src.URL},
	} {
		if _, err := tree.Run(ctx, args...); err != nil {
			return err
		}
	}
	var stored errgroup.Group
	if err := takePacks(ctx, gitDir, src, &stored); err != nil {
		return fmt.Errorf("%w: %w", ErrFetch, err)
	}
	current := exists(gitDir, "refs/remotes/origin/HEAD") // The dispatcher sends it last, and has only just asked the git host.
	if !current {
		if _, err := tree.Run(ctx, "fetch", "--quiet", "--tags", "--force", "--update-shallow", "origin"); err != nil {
			return fmt.Errorf("%w: %w", ErrFetch, err)
		}
	}
	if err := errors.Join(checkOut(ctx, tree, src, current), stored.Wait()); err != nil {
		return err
	}
	return os.Remove(filepath.Join(gitDir, unfinished))
}

// restart leaves gitDir with the marker and nothing else, such as a stale lock.
func restart(gitDir string) error {
	if err := os.MkdirAll(gitDir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(gitDir, unfinished), nil, 0o644); err != nil {
		return err
	}
	entries, err := os.ReadDir(gitDir)
	for _, entry := range entries {
		if entry.Name() != unfinished {
			err = errors.Join(err, os.RemoveAll(filepath.Join(gitDir, entry.Name())))
		}
	}
	return err
}

func checkOut(ctx context.Context, tree gitrun.Tree, src Source, knowsHead bool) error {
	const remote = "refs/remotes/origin/"
	branches, err := tree.Lines(ctx, "for-each-ref", "--count=1", remote)
	if err != nil {
		return err
	}
	if len(branches) == 0 && src.Base == "" {
		return nil // An empty repository: the branch is born with its first commit.
	}
	var headErr error
	if !knowsHead {
		_, headErr = tree.Run(ctx, "remote", "set-head", "origin", "--auto")
	}

	if err := addUpstream(ctx, tree, src.Upstream); err != nil {
		return err
	}
	var config [][2]string
	start, exists := tree.Commit(ctx, remote+src.Branch)
	base, isBranch := baseBranch(ctx, tree, src.Base)
	if exists && !src.DefaultOnly {
		config = [][2]string{{"remote", "origin"}, {"merge", "refs/heads/" + src.Branch}}
	} else if start = base; !isBranch {
		if src.Base == "" {
			return fmt.Errorf("find the default branch: %w", headErr)
		}
		if start, exists = tree.Commit(ctx, src.Base); !exists { // A tag or a commit.
			return fmt.Errorf("the base %q is no branch, tag or commit of the repository", src.Base)
		}
	}
	if isBranch && src.Base != "" {
		config = append(config, [2]string{"gh-merge-base", src.Base}) // Where "gh pr create" aims.
	}
	if err := reset(ctx, tree, start); err != nil {
		return err
	}
	for _, setting := range config {
		if _, err := tree.Run(ctx, "config", "branch."+src.Branch+"."+setting[0], setting[1]); err != nil {
			return err
		}
	}
	return nil
}
