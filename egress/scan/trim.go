package scan

import (
	"bytes"
	"strings"
)

// A JSON document is one long line, and a single "%20" in it would have all of it
// decoded and searched again. But no built-in rule, magic or encoding has a barrier
// in it, so what lies between two barriers can be searched by itself, and needs
// no decoding unless it holds an escape. That leaves what can reach across a barrier:
//
//   - A user's pattern, or an exact value with a barrier in it: the scanner never trims.
//   - A compressed stream, or a private key with its comments: the escapes are undone again, untrimmed, to look for those alone.
const barriers = "{}[];)"

// trimGap is the length of text without an escape that is worth leaving out.
const trimGap = 256

// scope is what a view is searched for.
type scope byte

const (
	// whole is everything.
	whole scope = iota
	// between is what cannot cross a barrier, in a view that may have been cut at one.
	between
	// across is the rest.
	across
)

// trim returns the first part of data[from:] that has an escape, from barrier to barrier, or an empty one.
func (e *escaping) trim(data []byte, from int) (start, end int) {
	at := e.first(data, from)
	if at < 0 {
		return 0, 0
	}
	start, end = from+bytes.LastIndexAny(data[from:at], barriers)+1, at+trimGap
	for end+trimGap < len(data) && e.index(data[end:end+trimGap]) >= 0 {
		end += trimGap
	}
	return start, barrierFrom(data, end)
}

// barrierFrom returns the offset of the first barrier at or after data[from], or the end.
func barrierFrom(data []byte, from int) int {
	if from < len(data) {
		if gap := bytes.IndexAny(data[from:], barriers); gap >= 0 {
			return from + gap
		}
	}
	return len(data)
}

func hasBarrier(text string) bool { return strings.ContainsAny(text, barriers) }
