package transfer

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// isDotGit reports whether some file system takes a name for ".git". They ignore letter case, invisible
// characters, final dots and spaces, and what follows a colon; and Windows gives it a short name too.
func isDotGit(name string) bool {
	name = strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFKC.String(name))
	name, _, _ = strings.Cut(name, ":")
	name = strings.TrimRight(name, ". ")
	return name == ".git" || name == "git~1"
}

// NamesGit reports whether a path, by its text, is a .git or leads through one.
func NamesGit(path string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' }), isDotGit)
}

// isGitDir reports whether git would take the folders, merged, for a .git of another name, and obey its hooks and settings.
func isGitDir(dirs ...string) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool {
			_, err := os.Lstat(filepath.Join(dir, name))
			return err == nil
		})
	}
	return has("HEAD") && (has("commondir") || (has("objects") && has("refs")))
}

// OutsideGit returns an error if a path, which need not exist, is one of git's folders or lies in one.
func OutsideGit(path string) error {
	inside := NamesGit(path)
	for dir := resolve(path); !inside && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		inside = isDotGit(filepath.Base(dir)) || isGitDir(dir)
	}
	if inside {
		return ErrGit(path)
	}
	return nil
}

// ErrGit is the refusal of a path into a .git.
func ErrGit(path string) error {
	return fmt.Errorf("%q is git's own, and is never copied from or to: its hooks and settings run programs, and can hold tokens", path)
}

// resolve makes a path absolute, and follows the links in as much of it as exists.
func resolve(path string) string {
	if !filepath.IsAbs(path) {
		here, _ := os.Getwd()    // If the folder has gone, so has all that is in it.
		path = here + "/" + path // Join would drop the link in "link/..".
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	dir, name := filepath.Split(strings.TrimRight(path, "/"))
	return filepath.Join(resolve(dir), name)
}
