// Package checkout reads the git checkout that the user stands in, and brings branches home to it.
package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/gitrun"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/spec"
)

// ErrNoOrigin means that a checkout has no git host that cage can use.
var ErrNoOrigin = errors.New("this checkout has no origin on a git host")

type Checkout struct {
	// Repo is its origin, and zero if it has none on a git host.
	Repo repo.Repo
	// Local is the checkout itself, as the repository of a sandbox with no git host. A linked worktree counts as its main one.
	Local repo.Repo
	// Branch is empty when HEAD is detached.
	Branch string

	tree gitrun.Tree
	// worktrees are all of this repository's, each as a sandbox may have stored it.
	worktrees []repo.Repo
}

// Find returns the checkout that holds dir. With ErrNoOrigin, the rest of it is still set.
func Find(ctx context.Context, dir string) (Checkout, error) {
	top, err := gitrun.Tree(dir).Run(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return Checkout{}, errors.New("this folder is not in a git checkout")
	}
	c := Checkout{Local: repo.Local(top), tree: gitrun.Tree(top)}
	list, _ := c.tree.Lines(ctx, "worktree", "list", "--porcelain")
	for _, line := range list {
		if dir, ok := strings.CutPrefix(line, "worktree "); ok {
			c.worktrees = append(c.worktrees, repo.Local(dir))
		}
	}
	if slices.Contains(c.worktrees, c.Local) { // Not in a submodule, where git names its own folder.
		c.Local = c.worktrees[0]
	}
	c.Branch, _ = c.tree.Run(ctx, "branch", "--show-current")
	c.Repo, err = c.remote(ctx, "origin")
	return c, err
}

// Dir is the top folder, or "" for no checkout.
func (c Checkout) Dir() string { return string(c.tree) }

// Is reports whether r is this checkout, or its origin.
func (c Checkout) Is(r repo.Repo) bool {
	return r != repo.Repo{} && (r == c.Repo || r == c.Local || slices.Contains(c.worktrees, r))
}

func (c Checkout) Has(ctx context.Context, commit string) bool {
	_, ok := c.tree.Commit(ctx, commit)
	return ok
}

// Holds reports whether a ref of the checkout keeps a commit from being pruned.
func (c Checkout) Holds(ctx context.Context, commit string) bool {
	refs, err := c.tree.Run(ctx, "for-each-ref", "--count=1", "--contains", commit)
	return err == nil && refs != ""
}

// Unpushed counts the commits of a ref that origin lacks. A ref that does not exist has none.
func (c Checkout) Unpushed(ctx context.Context, ref string) (int, error) {
	count, err := c.tree.Run(ctx, "rev-list", "--count", "--ignore-missing", ref, "--not", "--remotes=origin", "--")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(cmp.Or(count, "0"))
}

// Uncommitted counts the files that differ from HEAD, or that git does not know.
func (c Checkout) Uncommitted(ctx context.Context) int {
	files, _ := c.tree.Lines(ctx, "status", "--porcelain") // It is only told.
	return len(files)
}

// Ignored lists the files that git ignores, among those that the patterns name. An agent cannot have committed one of them.
func (c Checkout) Ignored(ctx context.Context, patterns []string) ([]string, error) {
	args := []string{"ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"}
	for _, pattern := range patterns {
		args = append(args, ":(glob)"+pattern)
	}
	files, err := c.tree.Run(ctx, args...)
	return strings.FieldsFunc(files, func(r rune) bool { return r == 0 }), err
}

// Place is what decides which repository a command means: --repo, and the checkout that the user is in.
type Place struct {
	// Checkout is the one that --repo names, or else the one around the user. It is zero if there is none.
	Checkout
	// Named is --repo, or zero.
	Named repo.Repo
	// Fault says why Checkout is zero, or has no origin.
	Fault error

	workDir string
}

// Locate reads --repo, which may be empty, for a user in dir.
func Locate(ctx context.Context, dir, flag string) (p Place, err error) {
	folder := strings.HasPrefix(flag, ".") || filepath.IsAbs(flag)
	if p.workDir = dir; folder {
		dir = flag
	}
	p.Checkout, p.Fault = Find(ctx, dir)
	switch {
	case folder && p.Dir() == "":
		return p, hint.Usage(fmt.Errorf("--repo %s: %w", flag, p.Fault))
	case folder:
		p.Named = p.Local
	case flag != "" && isCheckout(filepath.Join(dir, flag)):
		return p, hint.Usage(hint.With(fmt.Errorf("--repo %s could be that folder or a repository on a git host", flag), "write ./%s, or the whole URL", flag))
	case flag != "":
		p.Named, err = spec.Repo(unalias(ctx, flag))
	}
	return p, hint.Usage(hint.With(err, "write it as OWNER/NAME, https://HOST/OWNER/NAME or git@HOST:OWNER/NAME.git"))
}

func isCheckout(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, ".git"))
	return err == nil
}

// Repository is the one that --repo names, or else the checkout's origin.
func (p Place) Repository() (repo.Repo, error) {
	switch {
	case p.Named != repo.Repo{} || p.Fault == nil:
		return p.Any(), nil
	case errors.Is(p.Fault, ErrNoOrigin):
		return repo.Repo{}, hint.Usage(hint.With(p.Fault, "name the repository with --repo URL, or use this folder alone with --repo ."))
	}
	return repo.Repo{}, hint.Usage(hint.With(p.Fault, "name the repository with --repo URL"))
}

// Any is Repository for a command that also works in a checkout with no origin, and outside any.
func (p Place) Any() repo.Repo { return cmp.Or(p.Named, p.Repo, p.Local) }

// Excludes reports whether --repo names another repository than r.
func (p Place) Excludes(r repo.Repo) bool {
	return p.Named != repo.Repo{} && p.Named != r && (p.Named != p.Local || !slices.Contains(p.worktrees, r))
}

// Foreign reports whether the user is in a checkout of another repository than r, and has named none.
func (p Place) Foreign(r repo.Repo) bool { return p.Named == repo.Repo{} && p.Dir() != "" && !p.Is(r) }

// Identity is the name and address under which the user commits here. Either may be empty.
func (p Place) Identity(ctx context.Context) (name, email string) {
	tree := gitrun.Tree(cmp.Or(p.Dir(), p.workDir))
	name, _ = tree.Run(ctx, "config", "--get", "user.name") // It fails where there is none.
	email, _ = tree.Run(ctx, "config", "--get", "user.email")
	return name, email
}
