package protected

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// glob is a pattern and some text that all its matches hold. Looking for that
// text first spares nearly every path of a large push nearly every match.
type glob struct{ pattern, literal string }

type globs []glob

func (g *globs) add(patterns ...string) {
	for _, pattern := range patterns {
		end := strings.IndexAny(pattern+`\`, `\[{`)
		literal := ""
		for part := range strings.FieldsFuncSeq(pattern[:end], func(r rune) bool { return strings.ContainsRune("*?/", r) }) {
			if len(part) > len(literal) {
				literal = part
			}
		}
		*g = append(*g, glob{pattern, literal})
	}
}

func (g globs) match(name string) bool {
	return slices.ContainsFunc(g, func(g glob) bool {
		return strings.Contains(name, g.literal) && doublestar.MatchUnvalidated(g.pattern, name)
	})
}

// leads reports whether a glob's parts match the first names of a path. Matched whole, [!a] would take a slash too.
func leads(parts, names []string) bool {
	// reached[i] says that the parts so far can match names[:i].
	reached := make([]bool, len(names)+1)
	reached[0] = true
	for _, part := range parts {
		next := make([]bool, len(reached))
		for i := range next {
			if part == "**" {
				next[i] = reached[i] || i > 0 && next[i-1]
			} else {
				next[i] = i > 0 && reached[i-1] && doublestar.MatchUnvalidated(part, names[i-1])
			}
		}
		reached = next
	}
	return slices.Contains(reached, true)
}
