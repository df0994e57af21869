package inspect

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"cage.dev/cage/dispatcher/internal/gate/wire"
	"cage.dev/cage/egress/scan"
)

// The detector reads pieces of pieceStep bytes, with pieceMargin more on each
// side, so that one piece holds all parts of a credential.
const (
	pieceStep   = 128 << 10
	pieceMargin = 6 << 10
)

// search runs both kinds of rule over content as it stands.
func (w *walk) search(path string, c content) error {
	found, err := w.scanner.Stream(context.Background(), progressReader{c.reader(), w}, scan.Body{
		MaxBytes: c.size + 1, MaxExpanded: w.limits.Expanded, MaxNesting: w.limits.Depth,
		MaxWindow: maxWindow, MaxFindings: w.limits.Findings + 1,
	})
	if errors.Is(err, scan.ErrExpansion) {
		w.note(path, err.Error())
	} else if err != nil {
		return err
	}
	line := 1 // Of the byte at offset.
	for offset := int64(0); offset < c.size; offset += pieceStep {
		lead := min(offset, pieceMargin)
		data, err := c.slice(offset-lead, lead+pieceStep+pieceMargin)
		if err != nil {
			return err
		}
		p := piece{data, path, int(lead), int(min(lead+pieceStep, int64(len(data)))), line - countLines(data[:lead])}
		for ; len(found) > 0 && int64(found[0].Start) < offset+pieceStep; found = found[1:] {
			start, end := found[0].Start-int(offset-lead), found[0].End-int(offset-lead)
			f := p.finding(found[0].Rule, found[0].Fingerprint, start)
			if end-start < pieceMargin {
				f.Text = wire.Unprintable(data[start:end])
			}
			if err := w.report(f); err != nil {
				return err
			}
		}
		if err := w.detectIn(p); err != nil {
			return err
		}
		line += countLines(data[p.from:p.to])
		w.worked(len(data))
	}
	return nil
}

type progressReader struct {
	r    io.Reader
	walk *walk
}

func (p progressReader) Read(data []byte) (int, error) {
	n, err := p.r.Read(data)
	p.walk.worked(n)
	return n, err
}

// piece answers for data[from:to]; the rest of data is margin.
type piece struct {
	data      []byte
	path      string
	from, to  int
	firstLine int
}

// finding places a secret at data[at], or nowhere if at is negative.
func (p piece) finding(rule, fingerprint string, at int) wire.Finding {
	f := wire.Finding{Rule: rule, Fingerprint: fingerprint, Path: p.path}
	if at >= 0 {
		f.Line = p.firstLine + countLines(p.data[:at])
	}
	return f
}

func (w *walk) detectIn(p piece) error {
	hits := w.detect(readable(p.data))
	// Where detectors agree on a value, the same one must win every time.
	slices.SortFunc(hits, func(a, b Hit) int { return cmp.Or(cmp.Compare(a.Rule, b.Rule), bytes.Compare(a.Value, b.Value)) })
	for _, hit := range hits {
		at := bytes.Index(p.data[p.from:], hit.Text)
		if at >= 0 {
			at += p.from
		} else {
			at = bytes.Index(p.data, hit.Text)
		}
		if at >= 0 && at < p.from-pieceMargin/2 || at >= p.to+pieceMargin/2 {
			continue // This piece may have cut it short, and its neighbour sees it whole.
		}
		for _, f := range w.findings(p, hit, at) {
			if err := w.report(f); err != nil {
				return err
			}
		}
	}
	return nil
}

// readable returns text as it is, and of binary data its strings, in ASCII or
// UTF-16, one a line. Detectors are slow, and expect text.
func readable(data []byte) []byte {
	if bytes.IndexByte(data, 0) < 0 && utf8.Valid(data) {
		return data
	}
	const shortest = 4
	printable := func(b byte) bool { return b >= ' ' && b <= '~' || b == '\n' || b == '\r' || b == '\t' }
	var text []byte
	for at := 0; at < len(data); {
		start, step := len(text), 1
		if at+3 < len(data) && data[at+1] == 0 && data[at+3] == 0 {
			step = 2
		}
		for at < len(data) && printable(data[at]) {
			text = append(text, data[at])
			if at++; step == 2 {
				if at == len(data) || data[at] != 0 {
					break
				}
				at++
			}
		}
		switch length := len(text) - start; {
		case length == 0:
			at++
		case length < shortest:
			text = text[:start]
		default:
			text = append(text, '\n')
		}
	}
	return text
}
