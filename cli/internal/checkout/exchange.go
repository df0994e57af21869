package checkout

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"cage.dev/cage/api/agentcmd"
)

// StandInDefault picks the branch that stands for the default one in a sandbox on
// branch with no git host. Its error says why the checkout cannot seed such a sandbox.
func (c Checkout) StandInDefault(ctx context.Context, branch, base string) (string, error) {
	for _, name := range []string{base, c.Branch, "main", "master"} {
		if name != "" && name != branch && c.Has(ctx, heads+name) {
			return name, nil
		}
	}
	if c.Branch == "" && branch != "main" && c.Has(ctx, "HEAD") { // As in a clone of one tag.
		return "main", nil
	}
	return "", fmt.Errorf("this checkout has no commit on a branch other than %q to start from", branch)
}

const heads, tags = "refs/heads/", "refs/tags/"

// Seed names the base and the branch, and no other history. The default branch is at the base too, which may be a tag or a commit.
func (c Checkout) Seed(ctx context.Context, branch, base string) (agentcmd.History, error) {
	head, err := c.StandInDefault(ctx, branch, base)
	if err != nil {
		return agentcmd.History{}, err
	}
	history := c.Branches(ctx, head, branch)
	if history.Head = head; base == head || (base == "" && history.Refs[heads+head] != "") {
		return history, nil
	}
	start, ok := c.tree.Commit(ctx, cmp.Or(base, "HEAD"))
	if !ok {
		return history, fmt.Errorf("the base %q is no branch, tag or commit of this checkout", base)
	}
	if history.Refs[heads+head] = start; !strings.HasPrefix(start, base) { // A tag, or such as origin/main.
		tag, _ := c.tree.Run(ctx, "rev-parse", "--quiet", "--verify", tags+base)
		history.Refs[tags+base] = cmp.Or(tag, start)
	}
	return history, nil
}

// Branches names those of the branches that the checkout has.
func (c Checkout) Branches(ctx context.Context, names ...string) agentcmd.History {
	history := agentcmd.History{Refs: map[string]string{}}
	for _, name := range names {
		if commit, ok := c.tree.Commit(ctx, heads+name); ok {
			history.Refs[heads+name] = commit
		}
	}
	if path, err := c.tree.Run(ctx, "rev-parse", "--path-format=absolute", "--git-path", "shallow"); err == nil {
		shallow, _ := os.ReadFile(path) // A whole clone has none.
		history.Shallow = strings.Fields(string(shallow))
	}
	return history
}

// Known returns the commits that the checkout has in common with a sandbox's history.
func (c Checkout) Known(ctx context.Context, theirs agentcmd.History) (commits []string) {
	for _, id := range theirs.Refs {
		if commit, ok := c.tree.Commit(ctx, id); ok {
			commits = append(commits, commit)
		}
	}
	return commits
}

// Pack writes history for agentcmd.Receive, less what the commits in known reach.
func (c Checkout) Pack(ctx context.Context, w io.Writer, history agentcmd.History, known []string) error {
	revisions := slices.Concat(slices.Collect(maps.Values(history.Refs)), []string{"--not"}, known)
	if err := json.NewEncoder(w).Encode(history); err != nil {
		return err
	}
	return c.tree.Stream(ctx, strings.NewReader(strings.Join(revisions, "\n")+"\n"), w, "pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout")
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
	head, tracking := heads+branch, "refs/remotes/"+remote+"/"+branch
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
