package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cage.dev/cage/cli/internal/gitrun"
)

// repository looks at the stashes and commits in gitDir, and at all its worktrees and submodules. It goes by the name of place.
func (s *survey) repository(ctx context.Context, gitDir, place string) {
	if !s.first(gitDir) {
		return
	}
	// Each worktree has a folder here, with its own HEAD, paused commands and submodules.
	folders := []string{gitDir}
	worktrees, _ := os.ReadDir(filepath.Join(gitDir, "worktrees")) // Most have none.
	for _, worktree := range worktrees {
		folders = append(folders, filepath.Join(gitDir, "worktrees", worktree.Name()))
	}

	g := git{gitDir, gitDir} // Its working tree may have gone.
	stashes, err := g.lines(ctx, "stash", "list", "--no-show-signature", "--format=%gd: %gs")
	for _, folder := range folders {
		for _, name := range []string{"rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"} {
			if commit := contentOf(filepath.Join(folder, name)); commit != "" {
				stashes = append(stashes, commit[:min(len(commit), 12)]+", set aside by a paused rebase or merge")
			}
		}
	}
	s.add(&s.Uncommitted, "stash", place, stashes, err)
	commits, err := s.unpushed(ctx, g, folders, len(stashes) > 0)
	s.add(&s.Unpushed, "unpushed", place, commits, err)

	for _, folder := range folders {
		if dotGit := contentOf(filepath.Join(folder, "gitdir")); dotGit != "" {
			s.checkoutIfThere(ctx, filepath.Dir(from(folder, dotGit)))
		}
		s.submodules(ctx, filepath.Join(folder, "modules"))
	}
}

func (s *survey) checkoutIfThere(ctx context.Context, tree string) {
	if gitDir, ok := gitDirOf(tree); ok {
		s.checkout(ctx, tree, gitDir)
	}
}

// submodules goes by their repositories, which stay when they are removed or no longer checked out.
func (s *survey) submodules(ctx context.Context, modules string) {
	_ = filepath.WalkDir(modules, func(path string, entry fs.DirEntry, err error) error { // Most have none.
		if err != nil || !entry.IsDir() || !isRepository(path) {
			return err
		}
		if tree, err := (git{path, path}).run(ctx, "config", "--get", "core.worktree"); err == nil {
			s.checkoutIfThere(ctx, from(path, tree))
		}
		s.repository(ctx, path, path)
		return fs.SkipDir
	})
}

// unpushed lists the commits that a ref or a HEAD holds, and no remote does.
func (s *survey) unpushed(ctx context.Context, g git, folders []string, stashesListed bool) ([]string, error) {
	log := []string{"log", "--no-show-signature", "--source", "--format=%h (%S) %s", "--ignore-missing", "--stdin"}
	if stashesListed {
		log = append(log, "--exclude=refs/stash")
	}
	if !s.thorough { // Only a remote can tell which of the other refs were fetched.
		log = append(log, "--exclude=refs/[^h]*")
	}
	log = append(log, "--exclude=refs/remotes/*", "--exclude=refs/prefetch/*", "--all")
	for _, folder := range folders[1:] {
		log = append(log, refsOf(filepath.Join(folder, "refs"))...)
	}
	remotes, err := s.remotes(ctx, g)
	log = append(log, "--not")
	for _, remote := range remotes {
		log = append(log, "--remotes="+remote)
	}
	notOn := func(tips []string) ([]string, error) {
		var input strings.Builder
		for _, tip := range tips {
			input.WriteString("^" + tip + "\n")
		}
		out, err := gitrun.Tree(g.tree).Feed(ctx, strings.NewReader(input.String()), g.options(append(log, "--"))...)
		return slices.Collect(strings.Lines(out)), err
	}
	commits, logErr := notOn(nil)
	if err = errors.Join(err, logErr); err != nil || !s.thorough {
		return commits, err
	}

	// Tags, pull requests and commits fetched by their ID leave no trace of where they came from.
	var tags []string
	if s.isWorkspace(g) {
		refs, _ := g.lines(ctx, "for-each-ref", "--format=%(objecttype) %(objectname) %(refname)", "refs/tags")
		tags = slices.DeleteFunc(refs, func(ref string) bool { return strings.HasPrefix(ref, "commit ") })
	}
	if len(commits)+len(tags) == 0 {
		return nil, nil
	}
	tips, answered := g.advertised(ctx, remotes)
	commits, err = notOn(append(tips, g.fetched()...))
	for _, tag := range tags {
		if fields := strings.Fields(tag); answered && !slices.Contains(tips, fields[1]) {
			commits = append(commits, "the tag "+strings.TrimPrefix(fields[2], "refs/tags/"))
		}
	}
	return commits, err
}

// refsOf returns the commits of the refs that are one worktree's own, which git shows only in that worktree.
func refsOf(dir string) (commits []string) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error { // Most have none.
		if commit := contentOf(path); commit != "" && strings.Trim(commit, "0123456789abcdef") == "" {
			commits = append(commits, commit)
		}
		return err
	})
	return commits
}
