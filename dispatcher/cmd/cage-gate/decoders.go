// SPDX-License-Identifier: AGPL-3.0-only

package main

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/trufflesecurity/trufflehog/v3/pkg/decoders"
	"github.com/trufflesecurity/trufflehog/v3/pkg/sources"
)

// mayDecode spares most text the two decoders that would take longer than all the detectors to find nothing.
func mayDecode(d decoders.Decoder, text []byte) bool {
	switch d.(type) {
	case *decoders.EscapedUnicode:
		return hasEscapes(text)
	case *decoders.Base64:
		return d.FromChunk(&sources.Chunk{Data: longWords(text)}) != nil
	default:
		return true
	}
}

var afterBackslash = regexp.MustCompile(`^([uU]|x\{|[[:xdigit:]]{1,6}(\s|$))`)

func hasEscapes(text []byte) bool {
	escapes := func(rest []byte) bool { return afterBackslash.Match(rest[:min(len(rest), 8)]) }
	return slices.ContainsFunc(bytes.Split(text, []byte(`\`))[1:], escapes) ||
		slices.ContainsFunc([]string{"&#x", "%u", "U+"}, func(start string) bool { return bytes.Contains(text, []byte(start)) })
}

// longWords returns, one a line, the runs of base64's characters that are long enough for its decoder. It reads little of the rest.
func longWords(text []byte) (words []byte) {
	const shortest = 20
	inWord := func(b byte) bool {
		return b|0x20-'a' < 26 || b-'0' < 10 || b == '+' || b == '/' || b == '-' || b == '_' || b == '='
	}
	for start := 0; start+shortest <= len(text); {
		end := start + shortest
		for end > start && inWord(text[end-1]) {
			end--
		}
		if end == start {
			for end += shortest; end < len(text) && inWord(text[end]); {
				end++
			}
			words = append(append(words, text[start:end]...), '\n')
		}
		start = end
	}
	return words
}
