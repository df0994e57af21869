// Package plain makes untrusted text safe to show on a terminal or in a status.
package plain

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"al.essio.dev/pkg/shellescape"
)

// Line returns s with every control character, invisible format character and
// invalid byte written as an escape, so that it stays one inert line.
func Line(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// Clip is Line, cut to at most limit bytes and marked with "..." when cut.
func Clip(s string, limit int) string {
	const mark = "..."
	s = Line(s[:min(len(s), limit+utf8.UTFMax)])
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:max(limit-len(mark), 0)], "") + mark
}

// Command formats words as a command line that a shell reads back as those words.
func Command(words ...string) string { return shellescape.QuoteCommand(words) }
