// Package echo blanks a credential's value where a reply repeats it. A blank is
// as long as what it hides, so lengths and offsets stay true.
package echo

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/url"
	"slices"
	"strings"
)

// minEncoded keeps the short encodings of a short value from matching by chance.
const minEncoded = 8

// Masker knows the forms of some values.
type Masker struct{ needles [][]byte }

// New returns a Masker for values as they are, in percent and JSON escapes, in
// hex, and in base64 at any alignment.
func New(values ...string) *Masker {
	var spellings []string
	for _, value := range values {
		quoted, _ := json.Marshal(value) // A string always encodes.
		inJSON := string(quoted[1 : len(quoted)-1])
		inHex := hex.EncodeToString([]byte(value))
		encoded := []string{inJSON, strings.ReplaceAll(inJSON, "/", `\/`), url.QueryEscape(value), url.PathEscape(value), inHex, strings.ToUpper(inHex)}
		for shift := range 3 {
			padded := append(make([]byte, shift), value...)
			for _, alphabet := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
				// Only the characters that depend on no neighbouring byte.
				text, first, end := alphabet.EncodeToString(padded), (shift*8+5)/6, len(padded)*8/6
				encoded = append(encoded, text[min(first, end):end])
			}
		}
		spellings = append(spellings, value)
		spellings = append(spellings, slices.DeleteFunc(encoded, func(s string) bool { return len(s) < minEncoded })...)
	}
	// The longest go first, so that a value inside another does not leave the rest of that one.
	slices.SortFunc(spellings, func(a, b string) int {
		if len(a) != len(b) {
			return len(b) - len(a)
		}
		return strings.Compare(a, b)
	})
	m := &Masker{}
	for _, spelling := range slices.Compact(spellings) {
		if spelling != "" {
			m.needles = append(m.needles, []byte(spelling))
		}
	}
	return m
}

// String returns s with the values blanked.
func (m *Masker) String(s string) string {
	data := []byte(s)
	m.blank(data)
	return string(data)
}

func (m *Masker) blank(data []byte) {
	for _, needle := range m.needles {
		for rest := data; ; {
			at := bytes.Index(rest, needle)
			if at < 0 {
				break
			}
			for i := range needle {
				rest[at+i] = '*'
			}
			rest = rest[at+len(needle):]
		}
	}
}

// undecided returns the length of the longest end of data that could begin a value.
func (m *Masker) undecided(data []byte) int {
	longest := 0
	for _, needle := range m.needles {
		for n := min(len(needle)-1, len(data)); n > longest; n-- {
			if tail := data[len(data)-n:]; tail[0] == needle[0] && bytes.HasPrefix(needle, tail) {
				longest = n
			}
		}
	}
	return longest
}

// Reader returns r with the values blanked. It holds back only bytes that could
// begin a value, so each event of a stream arrives when it is sent.
func (m *Masker) Reader(r io.Reader) io.Reader {
	return &reader{masker: m, source: r}
}

type reader struct {
	masker *Masker
	source io.Reader
	// pending has been read from source; its first ready bytes can go out.
	pending []byte
	ready   int
	err     error
}

func (r *reader) Read(p []byte) (int, error) {
	for r.ready == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.source.Read(p)
		r.pending = append(r.pending, p[:n]...)
		r.masker.blank(r.pending)
		r.ready = len(r.pending)
		if r.err != io.EOF { //nolint:errorlint // Only the bare EOF is a clean end.
			r.ready -= r.masker.undecided(r.pending)
		}
	}
	n := copy(p, r.pending[:r.ready])
	r.pending, r.ready = r.pending[:copy(r.pending, r.pending[n:])], r.ready-n
	if r.ready > 0 {
		return n, nil
	}
	return n, r.err
}
