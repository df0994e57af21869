// SPDX-License-Identifier: AGPL-3.0-only

package main

import (
	"math/rand/v2"
	"testing"

	"github.com/trufflesecurity/trufflehog/v3/pkg/decoders"
	"github.com/trufflesecurity/trufflehog/v3/pkg/sources"
)

func TestNoEscapeIsSkipped(t *testing.T) {
	pieces := []string{`\`, "u", "U", "x", "X", "+", "%", "&#", "{", "}", ";", " ", "0", "41", "0041", "004a"}
	random, decoded, skipped := rand.New(rand.NewPCG(1, 2)), 0, 0
	for range 100_000 {
		var text []byte
		for range 5 {
			text = append(text, pieces[random.IntN(len(pieces))]...)
		}
		switch decodes := new(decoders.EscapedUnicode).FromChunk(&sources.Chunk{Data: text}) != nil; {
		case decodes && !hasEscapes(text):
			t.Fatalf("%q is skipped", text)
		case decodes:
			decoded++
		case !hasEscapes(text):
			skipped++
		}
	}
	if decoded == 0 || skipped == 0 {
		t.Errorf("%d texts were decoded and %d skipped", decoded, skipped)
	}
}
