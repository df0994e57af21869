// SPDX-License-Identifier: AGPL-3.0-only

package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/trufflesecurity/trufflehog/v3/pkg/detectors"

	"cage.dev/cage/egress/scan"
)

// span is a part of a text that one detector must read.
type span struct {
	detector   int
	start, end int
}

// spanFinder returns a function that picks the spans that TruffleHog's engine would: those around each detector's keywords.
// The engine's own search takes several times as long, and loses its place after a letter such as İ, whose lower case is longer.
func spanFinder(all []detectors.Detector) func(text []byte) []span {
	wanted := map[string][]span{} // These are relative to the keyword.
	for i, d := range all {
		before, after := reach(d)
		for _, keyword := range d.Keywords() {
			keyword = strings.ToLower(keyword)
			wanted[keyword] = append(wanted[keyword], span{i, -int(before), int(after)})
		}
	}
	each := scan.Keywords(slices.Collect(maps.Keys(wanted)))
	return func(text []byte) (spans []span) {
		latest := map[int]int{}
		each(text, func(at int, keyword string) {
			for _, s := range wanted[keyword] {
				s.start, s.end = max(at+s.start, 0), min(at+s.end, len(text))
				if i, ok := latest[s.detector]; ok && s.start <= spans[i].end {
					spans[i].end = s.end
				} else {
					latest[s.detector], spans = len(spans), append(spans, s)
				}
			}
		})
		return spans
	}
}

// reach is how much a detector asks to see on each side of a keyword's start.
func reach(d detectors.Detector) (before, after int64) {
	before, after = 512, 512
	if asks, ok := d.(detectors.MultiPartCredentialProvider); ok {
		before, after = asks.MaxCredentialSpan(), asks.MaxCredentialSpan()
	}
	if asks, ok := d.(detectors.StartOffsetProvider); ok {
		before = asks.StartOffset()
	}
	if asks, ok := d.(detectors.MaxSecretSizeProvider); ok {
		after = asks.MaxSecretSize()
	}
	return before, after
}
