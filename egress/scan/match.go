package scan

import (
	"cmp"
	"slices"
	"strings"

	"cage.dev/cage/api/policy"
)

// origin says what gave a match. Of several matches of one value, the lowest is reported.
type origin int

const (
	fromExact origin = iota
	fromRule
	fromPattern
	// Many rules of these two kinds can find one value, so theirs have a fingerprint of the value alone.
	fromPrefix
	fromLabel
	// fromStream marks a match in a compressed stream, whose span is not its own.
	fromStream
)

type match struct {
	Finding
	origin origin
	value  string
	// damaged says that its compressed stream did not end well.
	damaged bool
	// layers counts the encodings that were undone to see it.
	layers int
}

func newMatch(rule string, o origin, value []byte, start, end int) match {
	kind := rule
	if o >= fromPrefix {
		kind = AnyRule
	}
	return match{Finding{rule, policy.Fingerprint(kind, value), start, end}, o, string(value), false, 0}
}

// repeats reports whether m is mostly the secret of a surer rule, or of a longer match, once more.
func (m match) repeats(other match) bool {
	surer := other.origin < m.origin || other.origin == m.origin && other.End-other.Start > m.End-m.Start
	return surer && (m.origin == fromPrefix || m.origin == fromLabel) && 2*(min(m.End, other.End)-max(m.Start, other.Start)) > m.End-m.Start
}

func (m match) moved(by int) Finding {
	return Finding{m.Rule, m.Fingerprint, m.Start + by, m.End + by}
}

// shadows reports whether m is the secret of inner once more, seen in a block
// that the stream left uncompressed, and so cut short or run into the block's end.
func (m match) shadows(inner match) bool {
	return m.Rule == inner.Rule && m.origin != fromStream && m.Start < inner.End && m.Start > inner.Start &&
		(strings.HasPrefix(m.value, inner.value) || strings.HasPrefix(inner.value, m.value))
}

// garbles reports whether m comes from a wrong reading of the stream that holds right.
// Compressed bytes can look like escapes, so one stream may be opened both with and without them undone.
// This is a strict order, so one match always stays.
func (m match) garbles(right match) bool {
	return m.origin == fromStream && right.origin == fromStream && m.Start == right.Start && m.Rule == right.Rule && m.value != right.value &&
		(m.damaged && !right.damaged || m.damaged == right.damaged && strings.HasPrefix(right.value, m.value))
}

// settle sorts matches and keeps one for each occurrence. A key can be seen
// both before and after decoding, whole or cut short at an escape, and by
// several rules. Waivers apply last, so that one exception is enough.
func (s *search) settle(found []match, from, to int) []match {
	slices.SortFunc(found, func(a, b match) int {
		return cmp.Or(a.Start-b.Start, b.End-a.End, int(a.origin-b.origin), b.layers-a.layers, cmp.Compare(a.Fingerprint, b.Fingerprint), cmp.Compare(a.Rule, b.Rule))
	})
	if len(found) == 0 {
		return nil
	}
	var kept []match
	ruleEnd, valueEnd := map[string]int{}, map[string]int{}
	var unpacked []match // The latest matches from compressed streams.
	const enough = 16
	for i, m := range found {
		if near := found[max(i-enough, 0):min(i+enough, len(found))]; slices.ContainsFunc(near, m.garbles) || slices.ContainsFunc(near, m.repeats) {
			continue
		}
		if m.End <= valueEnd[m.value] || m.origin != fromStream && m.End <= ruleEnd[m.Rule] || slices.ContainsFunc(unpacked, m.shadows) {
			continue
		}
		valueEnd[m.value] = m.End
		if m.origin == fromStream {
			unpacked = append(unpacked[max(len(unpacked)-enough, 0):], m)
		} else {
			ruleEnd[m.Rule] = m.End
		}
		if m.Start >= from && m.Start < to && !s.waived[m.Fingerprint] {
			kept = append(kept, m)
		}
	}
	return kept
}
