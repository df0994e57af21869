// Package checkout reads the git checkout that the person stands in, and brings branches home to it.
package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/gitrun"
)

// ErrNoOrigin means that a checkout has no forge that cage can use.
var ErrNoOrigin = errors.New("this checkout has no origin on a forge")

// Checkout is a working tree.
type Checkout struct {
	// Repo is its origin, and zero if it has none on a forge.
	Repo repo.Repo
	// Local is the checkout itself, as the repository of a sandbox with no forge.
	Local repo.Repo
	// Branch is empty when HEAD is detached.
	Branch string

	tree gitrun.Tree
}

// Find returns the checkout that holds dir. With ErrNoOrigin, the rest of it is still set.
func Find(ctx context.Context, dir string) (Checkout, error) {
	top, err := gitrun.Tree(dir).Run(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return Checkout{}, errors.New("this folder is not in a git checkout")
	}
	c := Checkout{Local: repo.Local(top), tree: gitrun.Tree(top)}
	c.Branch, _ = c.tree.Run(ctx, "branch", "--show-current")
	origin, err := c.tree.Run(ctx, "remote", "get-url", "origin")
	if err != nil {
		return c, ErrNoOrigin
	}
	if u, err := url.Parse(origin); err == nil && u.Scheme == "https" {
		u.User = nil // People keep tokens there.
		origin = u.String()
	}
	if c.Repo, err = repo.Parse(origin); err != nil {
		return c, fmt.Errorf("%w: %w", ErrNoOrigin, err)
	}
	return c, nil
}

// Dir is the top folder, or "" for no checkout.
func (c Checkout) Dir() string { return string(c.tree) }

// Is reports whether r is this checkout, or its origin.
func (c Checkout) Is(r repo.Repo) bool { return r != repo.Repo{} && (r == c.Repo || r == c.Local) }

// Has reports whether the checkout has a commit.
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

// Email is the address under which the user commits in dir, or "".
func Email(ctx context.Context, dir string) string {
	email, _ := gitrun.Tree(dir).Run(ctx, "config", "--get", "user.email") // It fails where there is none.
	return email
}
