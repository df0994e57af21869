package modelapi

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"strings"
)

// maxText is more than any key or type that matters takes, with every letter escaped.
const maxText = 512

// tokens reads JSON in constant memory. A model call is nearly all long strings, and every call is read,
// so it skips from quote to quote and leaves what is between for the provider to check. Package json's
// Decoder takes ten times as long. Any error is ErrNotJSON to the caller.
type tokens struct {
	r *bufio.Reader
	// ahead is what is left of r's buffer or, without r, of the document.
	ahead []byte
	// text is the start of the latest string, as it was written and with its quotes, or the latest literal.
	text []byte
	// words has the first names that were seen, since a call repeats a few.
	words map[string]word
}

// word is a name, and that as fold gives it.
type word struct{ spelled, key string }

// fill leaves something ahead, unless it fails.
func (t *tokens) fill() error {
	if len(t.ahead) > 0 {
		return nil
	} else if t.r == nil {
		return io.EOF
	}
	_, _ = t.r.Discard(t.r.Buffered()) // They are there.
	_, err := t.r.Peek(1)
	t.ahead, _ = t.r.Peek(t.r.Buffered())
	return err
}

// next takes the first byte that is not white space.
func (t *tokens) next() (byte, error) {
	for {
		for i, c := range t.ahead {
			if c != ' ' && c != '\n' && c != '\t' && c != '\r' {
				t.ahead = t.ahead[i+1:]
				return c, nil
			}
		}
		t.ahead = nil
		if err := t.fill(); err != nil {
			return 0, err
		}
	}
}

// str reads into text a string whose first quote has been taken.
func (t *tokens) str() error {
	t.text = append(t.text[:0], '"')
	for from := 0; ; {
		if err := t.fill(); err != nil {
			return err
		}
		end, closed := endOfString(t.ahead, from)
		from, end = end-len(t.ahead), min(end, len(t.ahead))
		t.text, t.ahead = append(t.text, t.ahead[:min(end, maxText-len(t.text))]...), t.ahead[end:]
		if closed {
			return nil
		}
	}
}

// endOfString returns the offset after the first quote in data[from:] that is not escaped. Without one, it
// returns the end of data, or one more if the next byte is escaped.
func endOfString(data []byte, from int) (end int, closed bool) {
	for end = from; ; end++ {
		gap := bytes.IndexByte(data[end:], '"')
		if end += gap; gap < 0 {
			end = len(data)
		}
		first := end
		for first > from && data[first-1] == '\\' {
			first--
		}
		if escaped := (end - first) % 2; gap < 0 {
			return end + escaped, false
		} else if escaped == 0 {
			return end + 1, true
		}
	}
}

// decoded returns the latest string. A long one is cut short, and keeps its escapes.
func (t *tokens) decoded() (string, error) {
	switch {
	case len(t.text) == maxText:
		return string(t.text[1:]), nil
	case bytes.IndexByte(t.text, '\\') < 0:
		return string(t.text[1 : len(t.text)-1]), nil
	default:
		var unescaped string // It goes to the heap.
		err := json.Unmarshal(t.text, &unescaped)
		return unescaped, err
	}
}

// literal reads a number, true, false or null that starts with first.
func (t *tokens) literal(first byte) (string, error) {
	for t.text = append(t.text[:0], first); len(t.text) < maxText; {
		if t.fill() != nil || strings.IndexByte(",]} \n\t\r", t.ahead[0]) >= 0 {
			break
		}
		t.text, t.ahead = append(t.text, t.ahead[0]), t.ahead[1:]
	}
	if !json.Valid(t.text) {
		return "", ErrNotJSON
	}
	return string(t.text), nil
}

// element returns the first byte of the next element or member, or 0 after the byte that ends them. count is how many have been read.
func (t *tokens) element(end byte, count int) (byte, error) {
	c, err := t.next()
	if err != nil || c == end {
		return 0, err
	}
	if count > 0 {
		if c != ',' {
			return 0, ErrNotJSON
		}
		c, err = t.next()
	}
	if c == 0 {
		return 0, ErrNotJSON
	}
	return c, err
}

// name reads a member's name, which starts with first, and returns it with the first byte of its value.
func (t *tokens) name(first byte) (word, byte, error) {
	const maxWords = 256
	if first != '"' || t.str() != nil {
		return word{}, 0, ErrNotJSON
	}
	name, known := t.words[string(t.text)]
	if !known {
		spelled, err := t.decoded()
		if err != nil {
			return word{}, 0, err
		}
		if name = (word{spelled, fold(spelled)}); len(t.words) < maxWords {
			t.words[string(t.text)] = name
		}
	}
	if c, err := t.next(); err != nil || c != ':' {
		return word{}, 0, ErrNotJSON
	}
	first, err := t.next()
	return name, first, err
}
