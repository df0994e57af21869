package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/plain"
)

// Bounds on a report: the items of one kind, all of them, and the bytes of each.
const (
	maxListed = 20
	maxItems  = 300
	maxItem   = 400
)

// Unsaved lists the work in every repository below dir, which is the workspace, and below
// the other folders. What it cannot look into is an item too. It may ask the repositories' remotes.
func Unsaved(ctx context.Context, dir string, others ...string) (agentcmd.Work, error) {
	s := newSurvey(dir, others, true)
	cloned, err := Cloned(dir)
	if err != nil {
		return agentcmd.Work{}, err
	}
	if cloned {
		s.workspace(ctx)
		s.search(ctx, s.roots[0])
	}
	for _, root := range s.roots[1:] {
		s.search(ctx, root)
	}
	return s.Work, ctx.Err()
}

// Glance is the quick part of Unsaved, for the counts that "cage list" shows: the changes,
// stashes and branches of the workspace, its worktrees and its submodules.
func Glance(ctx context.Context, dir string) agentcmd.Work {
	s := newSurvey(dir, nil, false)
	if cloned, _ := Cloned(dir); cloned {
		s.workspace(ctx)
	}
	return s.Work
}

// survey gathers Work. It looks at each working tree and each repository once, however it comes to them.
type survey struct {
	agentcmd.Work
	// roots are the folders that go with the sandbox. The first is the workspace.
	roots    []string
	thorough bool
	seen     map[string]bool
}

func newSurvey(dir string, others []string, thorough bool) *survey {
	s := &survey{roots: []string{resolved(dir)}, thorough: thorough, seen: map[string]bool{}}
	for _, root := range others {
		s.roots = append(s.roots, resolved(root))
	}
	return s
}

func (s *survey) workspace(ctx context.Context) {
	if gitDir, ok := gitDirOf(s.roots[0]); ok {
		s.checkout(ctx, s.roots[0], gitDir)
		return
	}
	entries, err := os.ReadDir(s.roots[0])
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	s.add(&s.Uncommitted, "in no repository", s.roots[0], names, err)
}

// first reports whether this is the first look at a path.
func (s *survey) first(path string) bool {
	seen := s.seen[path]
	s.seen[path] = true
	return !seen
}

// add counts and lists what has been found of one kind, in a folder.
func (s *survey) add(count *int32, kind, dir string, found []string, err error) {
	where := ""
	if dir != s.roots[0] {
		where = " in " + strings.TrimPrefix(dir, s.roots[0]+"/")
	}
	*count += int32(len(found))
	for _, line := range found[:min(len(found), maxListed)] {
		s.list("%s%s: %s", kind, where, strings.TrimSpace(line))
	}
	if more := len(found) - maxListed; more > 0 {
		s.list("%s%s: and %d more", kind, where, more)
	}
	if err != nil {
		s.list("cannot look%s: %v", where, err)
	}
}

func (s *survey) list(format string, args ...any) {
	if len(s.Items) < maxItems {
		s.Items = append(s.Items, plain.Clip(fmt.Sprintf(format, args...), maxItem))
	} else if len(s.Items) == maxItems {
		s.Items = append(s.Items, "and more")
	}
}

// resolved gives a path the one form by which it is known to have been seen.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return filepath.Clean(path)
}
