package patch

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Pathspec picks files as git's does, from the repository's root. The zero Pathspec picks all.
type Pathspec struct{ include, exclude []string }

// ParsePathspec reads files, folders and patterns, in which * also matches a slash. One that starts with :! leaves files out.
func ParsePathspec(args []string) (p Pathspec, err error) {
	for _, arg := range args {
		list, pattern := &p.include, arg
		for _, mark := range []string{":!", ":^", ":(exclude)"} {
			if rest, found := strings.CutPrefix(arg, mark); found {
				list, pattern = &p.exclude, rest
			}
		}
		pattern = path.Clean(strings.TrimPrefix(strings.TrimPrefix(pattern, ":/"), "/workspace/"))
		if !filepath.IsLocal(pattern) || strings.HasPrefix(pattern, ":") {
			return p, fmt.Errorf("%q is not a path or a pattern from the repository's root", arg)
		}
		*list = append(*list, pattern)
	}
	return p, nil
}

// Matches reports whether p picks a file.
func (p Pathspec) Matches(name string) bool {
	return (len(p.include) == 0 || matchesAny(p.include, name)) && !matchesAny(p.exclude, name)
}

func matchesAny(patterns []string, name string) bool {
	flat := strings.NewReplacer("/", "\x00", "{", `\{`, "}", `\}`) // No name holds a NUL.
	for _, pattern := range patterns {
		matched, _ := doublestar.Match(flat.Replace(pattern), strings.ReplaceAll(name, "/", "\x00")) // A malformed one can still be a name.
		if matched || pattern == "." || strings.HasPrefix(name+"/", pattern+"/") {
			return true
		}
	}
	return false
}
