package modelapi

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"strings"
)

// maxText is more than any key or type that matters takes, with every letter escaped.
const maxText = 512

// tokens reads JSON in constant memory. A model call is nearly all long strings, and every call is read,
// so it skips from quote to quote and leaves what is between for the provider to check. Package json's
// Decoder takes ten times as long. Any error is ErrNotJSON to the caller.
type tokens struct {
	r *bufio.Reader
	// text is the start of the latest string, as it was written and with its quotes, or the latest literal.
	text []byte
	// words has the first names that were seen, since a call repeats a few.
	words map[string]word
}

// word is a name, and that as fold gives it.
type word struct{ spelled, key string }

// next takes the first byte that is not white space.
func (t *tokens) next() (byte, error) {
	for {
		if c, err := t.r.ReadByte(); err != nil || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c, err
		}
	}
}

// str reads into text a string whose first quote has been taken.
func (t *tokens) str() error {
	t.text = append(t.text[:0], '"')
	for escaped := false; ; {
		piece, err := t.r.ReadSlice('"')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		t.text = append(t.text, piece[:min(len(piece), maxText-len(t.text))]...)
		if err == nil {
			piece = piece[:len(piece)-1]
		}
		backslashes := 0
		for backslashes < len(piece) && piece[len(piece)-1-backslashes] == '\\' {
			backslashes++
		}
		escaped = (escaped && backslashes == len(piece)) != (backslashes%2 == 1)
		if err == nil && !escaped {
			return nil
		}
		escaped = escaped && err != nil
	}
}

// decoded returns the latest string. A long one is cut short, and keeps its escapes.
func (t *tokens) decoded() (text string, err error) {
	switch {
	case len(t.text) == maxText:
		return string(t.text[1:]), nil
	case bytes.IndexByte(t.text, '\\') < 0:
		return string(t.text[1 : len(t.text)-1]), nil
	default:
		err = json.Unmarshal(t.text, &text)
		return text, err
	}
}

// literal reads a number, true, false or null that starts with first.
func (t *tokens) literal(first byte) (string, error) {
	for t.text = append(t.text[:0], first); len(t.text) < maxText; {
		ahead, err := t.r.Peek(1)
		if err != nil || strings.IndexByte(",]} \n\t\r", ahead[0]) >= 0 {
			break
		}
		t.text = append(t.text, ahead[0])
		_, _ = t.r.Discard(1) // It has been peeked.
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
