package workspace

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"cage.dev/cage/cli/internal/gitrun"
)

// toolsOwn matches the folders where programs keep clones that they change, or commit to, by themselves.
var toolsOwn = regexp.MustCompile(`/(node_modules|\.cache|\.npm|\.pnpm-store|\.bun|\.yarn|pkg/mod|\.cargo/(git|registry)|\.rustup|\.gradle|\.m2|` +
	`\.pub-cache|\.swiftpm|\.build/(checkouts|repositories)|\.terraform|bundler/(gems|git)|\.bundle|\.tox|site-packages|_deps|pytest-of-[^/]+|` +
	`\.claude/plugins|\.codex/(\.tmp|plugins|memories|vendor_imports)|\.gemini/(history|extensions|tmp)|\.local/share/nvim|\.vscode-server)$`)

// search looks at every repository below root.
func (s *survey) search(ctx context.Context, root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // It fails only when ctx ends.
		if err != nil || ctx.Err() != nil {
			return ctx.Err() // A folder that cannot be read counts only in a working tree, where git tells of it.
		}
		dir := filepath.Dir(path)
		switch {
		case entry.Name() == ".git":
			if gitDir, ok := gitDirOf(dir); ok {
				s.checkout(ctx, dir, gitDir)
			}
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir() && path != root && toolsOwn.MatchString(path):
			return fs.SkipDir
		case entry.Name() == "HEAD" && isRepository(dir) && !tracked(ctx, path):
			s.repository(ctx, dir, dir)
		}
		return nil
	})
}

// tracked tells a bare repository that is a fixture of a project's tests.
func tracked(ctx context.Context, head string) bool {
	_, err := gitrun.Tree(filepath.Dir(filepath.Dir(head))).Run(ctx, "--literal-pathspecs", "ls-files", "--error-unmatch", "--", head)
	return err == nil
}

// gitDirOf returns the folder that a working tree's .git is, or names. That folder may have gone.
func gitDirOf(tree string) (string, bool) {
	dotGit := filepath.Join(tree, ".git")
	if target, ok := strings.CutPrefix(contentOf(dotGit), "gitdir: "); ok {
		return from(tree, target), true
	}
	return resolved(dotGit), exists(dotGit, "HEAD") || exists(dotGit, "objects")
}

func isRepository(dir string) bool {
	return exists(dir, "HEAD") && exists(dir, "objects") && exists(dir, "refs")
}

func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

// contentOf reads one of git's small files. It is "" if there is none.
func contentOf(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	content, _ := os.ReadFile(path)
	return strings.TrimRight(string(content), "\r\n")
}

// from follows a path that a file in dir holds.
func from(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return resolved(path)
}
