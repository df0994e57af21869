// SPDX-License-Identifier: AGPL-3.0-only

package main

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	hogcontext "github.com/trufflesecurity/trufflehog/v3/pkg/context"
	"github.com/trufflesecurity/trufflehog/v3/pkg/decoders"
	"github.com/trufflesecurity/trufflehog/v3/pkg/detectors"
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
	detectors []detectors.Detector
	decoders  []decoders.Decoder
	spans     func(text []byte) []span
	// clean has the readings that gave no hit. Decoders rewrite a few places and keep the rest,
	// and so does each version of a file, so most come up more than once.
	clean map[reading]bool
}

// reading is a detector and the digest of a text.
type reading struct {
	detector int
	text     [sha256.Size]byte
}

// maxClean keeps that memory within a few MiB.
const maxClean = 50_000

func newHog() *hog {
	hogcontext.SetDefaultLogger(logr.Discard())
	all := allDetectors()
	return &hog{all, decoders.DefaultDecoders(), spanFinder(all), map[reading]bool{}}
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
	if len(h.clean) > maxClean {
		clear(h.clean)
	}
	done := map[reading]bool{}
	for _, decoder := range h.decoders {
		if !mayDecode(decoder, text) {
			continue
		}
		chunk := decoder.FromChunk(&sources.Chunk{Data: bytes.Clone(text)})
		if chunk == nil {
			continue
		}
		for _, s := range h.spans(chunk.Data) {
			data := chunk.Data[s.start:s.end]
			if key := (reading{s.detector, sha256.Sum256(data)}); !h.clean[key] && !done[key] {
				found := runDetector(h.detectors[s.detector], data)
				hits, done[key], h.clean[key] = append(hits, found...), true, len(found) == 0
			}
		}
	}
	return hits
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
