package workspace

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// remoteTimeout bounds a question to a remote. Without its answer, more counts as unpushed.
const remoteTimeout = 10 * time.Second

func (s *survey) isWorkspace(g git) bool { return g.gitDir == filepath.Join(s.roots[0], ".git") }

// remotes names those that make a commit safe. One that lies in the sandbox goes with it,
// so it counts only for a clone of it, whose commits are judged where they came from.
func (s *survey) remotes(ctx context.Context, g git) (names []string, err error) {
	settings, err := g.run(ctx, "config", "--null", "--list")
	for setting := range strings.SplitSeq(settings, "\x00") {
		key, url, _ := strings.Cut(setting, "\n")
		name, isRemote := strings.CutPrefix(key, "remote.")
		name, isURL := strings.CutSuffix(name, ".url")
		if !isRemote || !isURL {
			continue
		}
		path := strings.TrimPrefix(url, "file://")
		if isPath(url) {
			path = from(filepath.Dir(g.gitDir), path)
		}
		inside := isPath(url) && slices.ContainsFunc(s.roots, func(root string) bool { return strings.HasPrefix(path+"/", root+"/") })
		if !inside || (name == "origin" && !s.isWorkspace(g) && (isRepository(path) || exists(path, ".git"))) {
			names = append(names, name)
		}
	}
	return names, err
}

func isPath(url string) bool {
	host, _, remote := strings.Cut(url, ":")
	return !remote || host == "file" || strings.Contains(host, "/")
}

// advertised returns the objects that the remotes' refs hold now, and whether all of them answered.
func (g git) advertised(ctx context.Context, remotes []string) (tips []string, answered bool) {
	ctx, cancel := context.WithTimeout(ctx, remoteTimeout)
	defer cancel()
	answered = true
	for _, remote := range remotes {
		refs, err := g.lines(ctx, "ls-remote", "--", remote)
		for _, ref := range refs {
			tip, _, _ := strings.Cut(ref, "\t")
			tips = append(tips, tip)
		}
		answered = answered && err == nil
	}
	return tips, answered
}

// fetched returns what the last fetch brought from another machine.
func (g git) fetched() (tips []string) {
	for line := range strings.Lines(contentOf(filepath.Join(g.gitDir, "FETCH_HEAD"))) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasPrefix(fields[len(fields)-1], "https://") {
			tips = append(tips, fields[0])
		}
	}
	return tips
}
