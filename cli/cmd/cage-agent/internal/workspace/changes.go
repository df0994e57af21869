package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"cage.dev/cage/cli/internal/gitrun"
)

// git runs on one repository and one working tree, and overrides the settings that would hide work there.
type git struct{ gitDir, tree string }

func (g git) options(args []string) []string {
	return append([]string{
		"--git-dir=" + g.gitDir, "--work-tree=" + g.tree, "--no-replace-objects", "-c", "core.quotePath=false",
		"-c", "core.fsmonitor=false", "-c", "core.trustctime=true", "-c", "core.checkStat=default",
	}, args...)
}

func (g git) run(ctx context.Context, args ...string) (string, error) {
	return gitrun.Tree(g.tree).Run(ctx, g.options(args)...)
}

func (g git) lines(ctx context.Context, args ...string) ([]string, error) {
	return gitrun.Tree(g.tree).Lines(ctx, g.options(args)...)
}

// unopened is all that git says of a folder that is not ignored and that it cannot read, such as one of a container's user.
var unopened = regexp.MustCompile(`could not open directory .*`)

// status leaves out a submodule's own changes, which are found in the submodule.
func (g git) status(ctx context.Context) ([]string, error) {
	var out strings.Builder
	warnings, err := gitrun.Tree(g.tree).Warnings(ctx, nil, &out, g.options([]string{"status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"})...)
	if folder := unopened.FindString(warnings); folder != "" {
		err = errors.New(folder)
	}
	return slices.Collect(strings.Lines(out.String())), err
}

// checkout looks at a working tree, and at its repository.
func (s *survey) checkout(ctx context.Context, tree, gitDir string) {
	if !s.first(tree) {
		return
	}
	g := git{gitDir, tree}
	changes, err := g.status(ctx)
	if s.add(&s.Uncommitted, "uncommitted", tree, changes, err); err == nil && s.thorough {
		hidden, err := g.hiddenChanges(ctx)
		s.add(&s.Uncommitted, "hidden from git status", tree, hidden, err)
	}
	if common := contentOf(filepath.Join(gitDir, "commondir")); common != "" {
		gitDir = from(gitDir, common)
	}
	if isRepository(gitDir) {
		s.repository(ctx, gitDir, tree)
	}
}

// hiddenChanges lists the edits to files marked skip-worktree or assume-unchanged,
// and the folders of submodules that hold files and no checkout.
func (g git) hiddenChanges(ctx context.Context) (changed []string, err error) {
	index, err := g.run(ctx, "ls-files", "-z", "-v", "--stage")
	var files, blobs []string
	for entry := range strings.SplitSeq(index, "\x00") {
		about, name, ok := strings.Cut(entry, "\t")
		fields := strings.Fields(about) // A tag, the mode, the object and the stage.
		if !ok || (fields[1] != "160000" && fields[0] != "S" && !unicode.IsLower(rune(about[0]))) {
			continue
		}
		path := filepath.Join(g.tree, name)
		switch info, absent := os.Lstat(path); {
		case absent != nil: // As in a sparse checkout.
		case info.IsDir():
			if entries, _ := os.ReadDir(path); len(entries) > 0 && !exists(path, ".git") {
				changed = append(changed, name+"/")
			}
		case info.Mode().IsRegular():
			files, blobs = append(files, name), append(blobs, fields[2])
		default:
			link, _ := os.Readlink(path)
			if was, _ := g.run(ctx, "cat-file", "blob", fields[2]); was != link {
				changed = append(changed, name)
			}
		}
	}
	const perCommand = 200
	for names := range slices.Chunk(files, perCommand) {
		hashes, hashErr := g.lines(ctx, append([]string{"hash-object", "--"}, names...)...)
		for i, hash := range hashes {
			if hash != blobs[i] {
				changed = append(changed, names[i])
			}
		}
		blobs, err = blobs[len(names):], errors.Join(err, hashErr)
	}
	return changed, err
}
