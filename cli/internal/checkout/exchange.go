package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

// StandInDefault picks the branch that stands for the default one in a sandbox on
// branch with no git host. Its errors say why the checkout cannot seed such a sandbox.
func (c Checkout) StandInDefault(ctx context.Context, branch, base string) (string, error) {
	if shallow, _ := c.tree.Run(ctx, "rev-parse", "--is-shallow-repository"); shallow == "true" {
		return "", errors.New("this checkout is shallow, and a sandbox with no git host needs its whole history")
	}
	for _, name := range []string{base, c.Branch, "main", "master"} {
		if name != "" && name != branch && c.Has(ctx, "refs/heads/"+name) {
			return name, nil
		}
	}
	return "", fmt.Errorf("this checkout has no commit on a branch other than %q to start from", branch)
}

// Bundle writes to a file the base and the branch, and no other history. head, from StandInDefault,
// is at the base too, which may be a tag or a commit.
func (c Checkout) Bundle(ctx context.Context, path, head, branch, base string) error {
	start, ok := c.tree.Commit(ctx, "refs/heads/"+head)
	if base != "" && base != head {
		start, ok = c.tree.Commit(ctx, base)
	}
	if !ok {
		return fmt.Errorf("the base %q is no branch, tag or commit of this checkout", cmp.Or(base, head))
	}
	// A bundle holds only refs that exist, and the user's must not move.
	dir, err := os.MkdirTemp("", "cage-seed")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if _, err := c.tree.Run(ctx, "clone", "--quiet", "--bare", "--shared", "--template=", "--", ".", dir); err != nil {
		return err
	}
	refs := []string{"refs/heads/" + head}
	for _, ref := range []string{"refs/heads/" + branch, "refs/tags/" + base} {
		if c.Has(ctx, ref) {
			refs = append(refs, ref)
		}
	}
	commands := [][]string{{"update-ref", refs[0], start}}
	if base != head && !c.Has(ctx, "refs/tags/"+base) && !strings.HasPrefix(start, base) { // Such as origin/main.
		refs, commands = append(refs, "refs/tags/"+base), append(commands, []string{"update-ref", "refs/tags/" + base, start})
	}
	for _, args := range append(commands, append([]string{"bundle", "create", "--quiet", path}, refs...)) {
		if _, err := c.tree.Run(ctx, append([]string{"--git-dir=" + dir}, args...)...); err != nil {
			return err
		}
	}
	return nil
}

// Fetched says where Fetch put a branch.
type Fetched struct {
	Commit string
	// Ref is the local branch or, if that could not move, the remote-tracking one.
	Ref string
	// Held says why the local branch could not move.
	Held error
}

// Fetch brings branch from source, a remote or a bundle, to REMOTE/BRANCH. It then moves
// the local branch there, unless that would lose a commit or change a working tree.
func (c Checkout) Fetch(ctx context.Context, source, remote, branch string) (Fetched, error) {
	head, tracking := "refs/heads/"+branch, "refs/remotes/"+remote+"/"+branch
	fetch := []string{"fetch", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"}
	if _, err := c.tree.Run(ctx, append(fetch, source, "+"+head+":"+tracking)...); err != nil {
		return Fetched{}, err
	}
	f := Fetched{Ref: branch}
	f.Commit, _ = c.tree.Commit(ctx, tracking)
	if own, _ := c.tree.Commit(ctx, head); own == f.Commit {
		return f, nil
	}
	if _, err := c.tree.Run(ctx, append(fetch, ".", tracking+":"+head)...); err != nil {
		f.Ref, f.Held = strings.TrimPrefix(tracking, "refs/remotes/"), errors.New("it is checked out, or has commits of its own")
	}
	return f, nil
}
