// Package protected decides which paths a push cannot change.
package protected

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"cage.dev/cage/api/policy"
)

// Paths is a set of paths that a push cannot change.
type Paths struct {
	// folded match the paths, and parents the folders above them, after fold.
	folded, parents globs
	// spelled are those with a class, which folding can narrow, as they were written.
	spelled globs
	// lifted are split at their slashes.
	lifted [][]string
}

// New reads globs from the repository's root: those that protect, and those that
// lift the protection. One that matches a folder covers all in it.
func New(protect, lift []string) (Paths, error) {
	var p Paths
	for _, glob := range slices.Concat(protect, lift) {
		if !valid(glob) {
			return Paths{}, fmt.Errorf("protected path %q is not a valid glob", glob)
		}
	}
	for _, glob := range lift {
		p.lifted = append(p.lifted, strings.Split(clean(glob), "/"))
	}
	for _, glob := range protect {
		if strings.Contains(glob, "[") {
			p.spelled.add(clean(glob), clean(glob)+"/**")
		}
		glob = fold(clean(glob))
		p.folded.add(glob, glob+"/**")
		for i, c := range glob {
			// A link where ** stands leads to paths that ** matches anyway.
			if parent := glob[:i]; c == '/' && !strings.HasSuffix(parent, "**") {
				open := strings.Count(parent, "{") - strings.Count(parent, "}")
				p.parents.add(parent + strings.Repeat("}", max(open, 0)))
			}
		}
	}
	return p, nil
}

// Of returns the defaults with a spec's own patterns, as in .gitignore. It leaves out a pattern that is not valid.
func Of(protect, lift []string) (Paths, error) {
	var lifted []string
	for _, pattern := range lift {
		if policy.CheckPathPattern(pattern) == nil {
			lifted = append(lifted, policy.PathGlob(pattern))
		}
	}
	globs := policy.ProtectedGlobs(slices.Concat(policy.DefaultProtectedPaths(), protect)...)
	return New(slices.DeleteFunc(globs, func(glob string) bool { return !valid(glob) }), lifted)
}

func clean(glob string) string { return strings.Trim(strings.TrimPrefix(glob, "./"), "/") }

func valid(glob string) bool {
	return clean(glob) != "" && doublestar.ValidatePattern(clean(glob)) && doublestar.ValidatePattern(fold(clean(glob)))
}

func (p Paths) Empty() bool { return len(p.folded) == 0 }

// Covers reports whether changing path changes a protected path in a checkout on
// any system. A symbolic link or submodule (isLink) also decides all below it.
// Only a path that is lifted as it is written, and as Windows reads it, is let through.
func (p Paths) Covers(path string, isLink bool) bool {
	matches := func(name string) bool { return p.folded.match(name) || isLink && p.parents.match(name) }
	folded := fold(path)
	other := onWindows(folded)
	covered := matches(folded) || other != folded && matches(other) || p.spelled.match(path)
	return covered && (!p.lifts(path) || !p.lifts(onWindows(path)))
}

func (p Paths) lifts(path string) bool {
	names := strings.Split(path, "/")
	return slices.ContainsFunc(p.lifted, func(glob []string) bool { return leads(glob, names) })
}

// fold drops the differences that macOS ignores in a name: letter case,
// Unicode composition and invisible characters.
func fold(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		return strings.ToLower(name)
	}
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, norm.NFD.String(cases.Fold().String(name)))
}

// onWindows is the file that Windows opens for path: a backslash separates
// folders, a colon starts a stream's name, and final dots and spaces are dropped.
func onWindows(path string) string {
	parts := strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' })
	for i, part := range parts {
		part, _, _ = strings.Cut(part, ":")
		parts[i] = strings.TrimRight(part, ". ")
	}
	return strings.Join(parts, "/")
}
