package scan

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
)

// allEscapes makes its line differ under each of the 31 orders of undoing escapes.
const allEscapes = ` %25252541\\\\\\\\x41 `

func TestDenseDataIsWithinTheLimitOfWork(t *testing.T) {
	s, r := newScanner(t, Options{}), seeded(40)
	s.trims = false // As under a user's pattern.
	random, text := noise(r, 32<<10), sourceText()[:64<<10]
	for name, data := range map[string][]byte{
		"source": text, "minified": bytes.Join(bytes.Fields(text), nil), "UTF-16": eachByte("%c\x00")(text),
		"an image": toBase64(random), "blank space in base64": toBase64(make([]byte, 32<<10)), "base64 twice": toBase64(toBase64(random)),
		"hex": eachByte("%02x")(random), "hex of text": eachByte("%02x")(text), "gzip in base64": toBase64(compress("gzip", text)),
	} {
		quoted := must(json.Marshal(string(data)))
		for form, body := range map[string][]byte{"alone": data, "in JSON": quoted, "gzipped": compress("gzip", quoted), "with all escapes": append(quoted, allEscapes...)} {
			run := s.newSearch(t.Context(), Body{})
			run.credit = 0 // Short input gets no allowance here.
			if _, err := run.stream(bytes.NewReader(body), view{}, envelope{}); err != nil || run.err != nil {
				t.Errorf("%s, %s: %v, %v", name, form, err, run.err)
			}
			if work := maxWork - run.credit/(len(body)+int(run.expanded)); work > maxWork*2/3 {
				t.Errorf("%s, %s: %d a byte is too near the limit", name, form, work)
			}
		}
	}
}

func TestInputThatCostsTooMuchIsRefused(t *testing.T) {
	s := newScanner(t, Options{})
	data := []byte(strings.Repeat("sk-proj-humblingwaltz", 1000) + allEscapes)
	for _, body := range []Body{{}, {Resent: true}, {Resent: true}} {
		if _, err := s.Stream(t.Context(), bytes.NewReader(data), body); !errors.Is(err, ErrExpansion) {
			t.Errorf("%+v: got %v", body, err)
		}
	}
	if got := rulesOf(s.Bytes(data)); !slices.Equal(got, []string{Unscannable}) {
		t.Errorf("got %v", got)
	}
	if found, err := s.Stream(t.Context(), bytes.NewReader(data[:len(data)-len(allEscapes)]), Body{}); len(found) > 0 || err != nil {
		t.Errorf("control: without the escapes it gave %v, %v", found, err)
	}
}

func TestHeadersOfBzip2AloneAreRefused(t *testing.T) {
	s := newScanner(t, Options{})
	if _, err := s.Stream(t.Context(), strings.NewReader(strings.Repeat("BZh91AY&SY", 100)), Body{}); !errors.Is(err, ErrExpansion) {
		t.Errorf("got %v", err)
	}
	asInTar := strings.Repeat("BZh91AY&SY"+strings.Repeat("\x00", 512), 100)
	if _, err := s.Stream(t.Context(), strings.NewReader(asInTar), Body{}); err != nil {
		t.Errorf("control: a block apart, they gave %v", err)
	}
}
