package push

import (
	"bytes"
	"regexp"
	"slices"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gate"
)

const (
	// markerRule names a marker among the findings.
	markerRule = "mask-marker"
	// longestMarker is more than marker matches.
	longestMarker = 256
	// maxMarkers bounds those noted in one object. It is more than can be allowed.
	maxMarkers = 1024
)

// marker is what the egress shows a model in place of a secret.
var marker = regexp.MustCompile(`\[cage masked [!-\\^-~]{1,200} [0-9a-f]{16}\]`)

// markerFinder notes each distinct marker in what is written to it. In a
// file, one nearly always stands where the agent has overwritten the real value.
type markerFinder struct {
	found []gate.Finding
	// tail may hold the start of a marker, and comes after so many lines.
	tail  []byte
	lines int
}

func (m *markerFinder) Write(p []byte) (int, error) {
	text := append(m.tail, p...)
	for _, at := range marker.FindAllIndex(text, -1) {
		fingerprint := policy.Fingerprint(markerRule, text[at[0]:at[1]])
		if len(m.found) < maxMarkers && !slices.ContainsFunc(m.found, func(f gate.Finding) bool { return f.Fingerprint == fingerprint }) {
			line := 1 + m.lines + bytes.Count(text[:at[0]], []byte("\n"))
			m.found = append(m.found, gate.Finding{Rule: markerRule, Fingerprint: fingerprint, Line: line})
		}
	}
	done := max(len(text)-longestMarker, 0)
	m.lines += bytes.Count(text[:done], []byte("\n"))
	m.tail = append(text[:0], text[done:]...)
	return len(p), nil
}
