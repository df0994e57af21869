// SPDX-License-Identifier: AGPL-3.0-only

package main

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-logr/logr"
	hogcontext "github.com/trufflesecurity/trufflehog/v3/pkg/context"
	"github.com/trufflesecurity/trufflehog/v3/pkg/decoders"
	"github.com/trufflesecurity/trufflehog/v3/pkg/detectors"
	"github.com/trufflesecurity/trufflehog/v3/pkg/engine/ahocorasick"
	"github.com/trufflesecurity/trufflehog/v3/pkg/engine/defaults"
	"github.com/trufflesecurity/trufflehog/v3/pkg/pb/detector_typepb"
	"github.com/trufflesecurity/trufflehog/v3/pkg/sources"

	"cage.dev/cage/dispatcher/internal/gate/inspect"
)

// rulePrefix and a detector's name in lower case make its rule.
const rulePrefix = "trufflehog."

// hog runs TruffleHog's detectors without its engine, which is where ignore
// comments, online verification and lenient archive handling live.
type hog struct {
	core     *ahocorasick.Core
	decoders []decoders.Decoder
}

func newHog() *hog {
	hogcontext.SetDefaultLogger(logr.Discard())
	return &hog{ahocorasick.NewAhoCorasickCore(allDetectors()), decoders.DefaultDecoders()}
}

// allDetectors leaves out only the one for private keys, which spends a minute
// guessing the passphrase of an encrypted key. The rule private-key finds those keys.
func allDetectors() []detectors.Detector {
	enableFeatures()
	return slices.DeleteFunc(defaults.DefaultDetectors(), func(d detectors.Detector) bool {
		return d.Type() == detector_typepb.DetectorType_PrivateKey
	})
}

// detect is an inspect.Detector.
func (h *hog) detect(text []byte) []inspect.Hit {
	var hits []inspect.Hit
	// Decoders rewrite a few places and keep the rest, so most spans come up more than once.
	type span struct {
		detector ahocorasick.DetectorKey
		text     string
	}
	done := map[span]bool{}
	for _, decoder := range h.decoders {
		if _, slow := decoder.(*decoders.EscapedUnicode); slow && !hasEscapes(text) {
			continue
		}
		chunk := decoder.FromChunk(&sources.Chunk{Data: bytes.Clone(text)})
		if chunk == nil {
			continue
		}
		for _, match := range h.core.FindDetectorMatches(keepOffsets(chunk.Data)) {
			for _, data := range match.Matches() {
				if key := (span{match.Key, string(data)}); !done[key] {
					done[key] = true
					hits = append(hits, runDetector(match.Detector, data)...)
				}
			}
		}
	}
	return hits
}

var backslashEscape = regexp.MustCompile(`\\[uUx[:xdigit:]]`)

// hasEscapes spares most text a decoder that would take as long as all the detectors to find nothing.
func hasEscapes(text []byte) bool {
	return backslashEscape.Match(text) || slices.ContainsFunc([]string{"&#x", "%u", "U+"}, func(start string) bool { return bytes.Contains(text, []byte(start)) })
}

// keepOffsets replaces the few letters, such as Turkish İ, whose lower case has
// another length. Keywords are located in a lower-case copy of the text, and
// after such letters the detectors would be shown the wrong place.
func keepOffsets(text []byte) []byte {
	if !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf }) {
		return text
	}
	return bytes.Map(func(r rune) rune {
		if utf8.RuneLen(unicode.ToLower(r)) != utf8.RuneLen(r) {
			return '?'
		}
		return r
	}, text)
}

// runDetector reports data itself if the detector fails on it. That refuses the
// push, as an error would, but the user can allow it.
func runDetector(d detectors.Detector, data []byte) (hits []inspect.Hit) {
	rule, failed := rulePrefix+strings.ToLower(d.Type().String()), true
	defer func() {
		if recover() != nil || failed {
			hits = append(hits, inspect.Hit{Rule: rule, Value: data, Text: data})
		}
	}()
	const verify = false
	results, err := d.FromData(hogcontext.Background(), verify, data)
	for _, r := range results {
		secrets := secretsOf(d.Type(), r, data)
		if len(secrets) == 0 {
			continue
		}
		hit := inspect.Hit{Rule: rule, Value: r.RawV2, Text: r.Raw, Secrets: secrets}
		if len(hit.Value) == 0 || d.Type() == detector_typepb.DetectorType_URI { // There RawV2 only adds the path.
			hit.Value = r.Raw
		}
		for _, secret := range secrets { // A new secret must not inherit the exception of an old one with the same ID.
			if !bytes.Contains(hit.Value, []byte(secret)) {
				hit.Value = slices.Concat(hit.Value, []byte{0}, []byte(secret))
			}
		}
		if len(hit.Text) == 0 || !bytes.Contains(data, hit.Text) {
			hit.Text = []byte(secrets[0])
		}
		hits = append(hits, hit)
	}
	failed = err != nil
	return hits
}
