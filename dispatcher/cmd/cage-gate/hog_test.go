// SPDX-License-Identifier: AGPL-3.0-only

package main

import (
	"bytes"
	crand "crypto/rand"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/trufflesecurity/trufflehog/v3/pkg/decoders"
	"github.com/trufflesecurity/trufflehog/v3/pkg/engine/ahocorasick"
	"github.com/trufflesecurity/trufflehog/v3/pkg/sources"
)

func TestNoDecoderIsSkippedWhereItHasWork(t *testing.T) {
	for decoder, pieces := range map[decoders.Decoder][]string{
		new(decoders.EscapedUnicode): {`\`, "u", "U", "x", "X", "+", "%", "&#", "{", "}", ";", " ", "0", "41", "0041", "004a"},
		new(decoders.Base64):         {"YWJj", "YWJjZGVmZ2hp", "Pz8/fn5+Pz8_fn5-", "YQ", "=", "-", "z", " ", ".", "@", "é"},
	} {
		random, decoded, skipped := rand.New(rand.NewPCG(1, 2)), 0, 0
		for range 100_000 {
			var text []byte
			for range 5 {
				text = append(text, pieces[random.IntN(len(pieces))]...)
			}
			switch decodes := decoder.FromChunk(&sources.Chunk{Data: bytes.Clone(text)}) != nil; {
			case decodes && !mayDecode(decoder, text):
				t.Fatalf("%s: %q is skipped", decoder.Type(), text)
			case decodes:
				decoded++
			case !mayDecode(decoder, text):
				skipped++
			}
		}
		if decoded == 0 || skipped == 0 {
			t.Errorf("%s: %d texts were decoded and %d skipped", decoder.Type(), decoded, skipped)
		}
	}
}

func TestDetectorsAreShownWhatTheEngineWouldShowThem(t *testing.T) {
	all, random := allDetectors(), rand.New(rand.NewPCG(1, 2))
	engine, spans := ahocorasick.NewAhoCorasickCore(all), spanFinder(all)
	for _, d := range all {
		var text []byte
		for _, keyword := range slices.Concat(d.Keywords(), []string{strings.ToUpper(d.Keywords()[0]), all[random.IntN(len(all))].Keywords()[0]}) {
			text = fmt.Appendf(text, "%s%s", strings.Repeat("é ", random.IntN(1+random.IntN(2000))), keyword)
		}
		shown := map[ahocorasick.DetectorKey][][]byte{}
		for _, s := range spans(text) {
			key := ahocorasick.CreateDetectorKey(all[s.detector])
			shown[key] = append(shown[key], text[s.start:s.end])
		}
		for _, match := range engine.FindDetectorMatches(text) {
			for _, want := range match.Matches() {
				if !slices.ContainsFunc(shown[match.Key], func(got []byte) bool { return bytes.Contains(got, want) }) {
					t.Fatalf("with the keywords of %s, %s is not shown all of %d bytes", d.Type(), match.Type(), len(want))
				}
			}
		}
	}
}

func TestASecretIsFoundAgainAfterTheSameTextWithoutIt(t *testing.T) {
	h := newHog()
	clean, secret := "DATABASE=postgres://db.example.com:5432/app\n", "DATABASE=postgres://app:"+crand.Text()+"@db.example.com:5432/app\n"
	for i, text := range []string{clean, secret, clean, secret} {
		if hits := h.detect([]byte(text)); (len(hits) > 0) != (text == secret) {
			t.Errorf("text %d has %d hits", i, len(hits))
		}
	}
}
