package rules

import (
	"encoding/hex"
	"slices"
	"strings"
)

// Origins disagree on what a path means: some decode %2F or decode twice, take
// a backslash for a slash, drop ";parameters", or ignore case. The egress
// forwards a path as it was sent, so an allow must hold under the strictest
// reading and a deny under the loosest.

// maxDecodings is how many layers of escapes an origin is thought to undo.
const maxDecodings = 4

// Under reports whether every origin would find path at or below prefix.
func Under(path, prefix string) bool {
	want := strictSegments(prefix)
	if len(want) == 0 || !hasPrefix(strictSegments(path), want) {
		return len(want) == 0
	}
	_, climbs := looseSegments(path)
	return !climbs
}

// MayBeUnder reports whether some origin could find path at or below prefix.
func MayBeUnder(path, prefix string) bool {
	want, _ := looseSegments(prefix)
	if len(want) == 0 {
		return true
	}
	got, climbs := looseSegments(path)
	return climbs || hasPrefix(got, want) || hasPrefix(strictSegments(path), strictSegments(prefix))
}

func hasPrefix(segments, prefix []string) bool {
	return len(segments) >= len(prefix) && slices.Equal(segments[:len(prefix)], prefix)
}

func strictSegments(path string) []string {
	var segments []string
	for segment := range strings.SplitSeq(path, "/") {
		if segment = unescape(segment); segment != "" && segment != "." {
			segments = append(segments, segment)
		}
	}
	return segments
}

// looseSegments also reports whether the path could climb out of a folder.
func looseSegments(path string) (segments []string, climbs bool) {
	for range maxDecodings {
		path = unescape(path)
	}
	climbs = unescape(path) != path
	for segment := range strings.FieldsFuncSeq(strings.ToLower(path), func(r rune) bool { return r == '/' || r == '\\' }) {
		if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
			segment = segment[:end]
		}
		switch segment = strings.TrimSpace(segment); segment {
		case "", ".":
		case "..":
			climbs = true
		default:
			segments = append(segments, segment)
		}
	}
	return segments, climbs
}

// unescape undoes one layer of percent escapes and, unlike net/url, leaves malformed ones as they are.
func unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		if s[i] == '%' && i+2 < len(s) {
			if decoded, err := hex.AppendDecode(out, []byte(s[i+1:i+3])); err == nil {
				out, i = decoded, i+2
				continue
			}
		}
		out = append(out, s[i])
	}
	return string(out)
}
