package scan

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
)

// codec is a way of writing bytes as text.
type codec struct {
	// next returns the first stretch at or after data[from] that may encode at
	// least shortest bytes, or an empty one.
	next func(data []byte, from, shortest int) (start, end int)
	// decode appends whole units of src to dst for as long as dst stays within
	// limit, and says how much of src they took. It stops at a byte that is
	// foreign to the codec and, unless src is final, before a unit that may be cut off.
	decode func(dst, src []byte, limit int, final bool) (out []byte, used int)
	// alignments is the number of offsets at which a unit may start in a stretch.
	alignments int
	// trim, if set, returns the first part of the stretch data[from:] that is worth decoding.
	trim func(data []byte, from int) (start, end int)
	// barren, if set, reports whether a stretch is sure to encode no secret that is ASCII.
	barren func(stretch []byte) bool
	// narrower, if set, is a codec whose stretches all lie within this one's.
	narrower *codec
}

// isRadix holds for base64 and hex. They have no barriers, so their stretches are always whole, and so is all that they encode.
func (c *codec) isRadix() bool { return c.alignments > 1 }

// codecs returns all codecs. Reading "+" as a space matters only when spaces can be part of a secret.
func codecs(spaces bool) []codec {
	base64 := base64Codec()
	base64.narrower = new(hexCodec())
	all := []codec{backslashCodec(), percentCodec(), base64, {next: nextUTF16, decode: decodeUTF16, alignments: 1}}
	if spaces {
		all = append(all, formCodec())
	}
	return all
}

// locate turns the spans of found, which are in src as decoded, into the
// smallest spans of whole units in src itself. It reads src once.
func (c *codec) locate(src []byte, found []match) {
	if len(found) == 0 {
		return
	}
	type edge struct {
		offset *int
		isEnd  bool
	}
	edges := make([]edge, 0, 2*len(found))
	for i := range found {
		edges = append(edges, edge{&found[i].Start, false}, edge{&found[i].End, true})
	}
	slices.SortFunc(edges, func(a, b edge) int { return *a.offset - *b.offset })
	var out []byte
	var read, written int
	for _, e := range edges {
		var used int
		out, used = c.decode(out[:0], src[read:], *e.offset-written, true)
		read, written = read+used, written+len(out)
		inUnit := *e.offset > written
		*e.offset = read
		for size := 1; e.isEnd && inUnit && *e.offset == read && size <= 4; size++ {
			out, used = c.decode(out[:0], src[read:], size, true)
			*e.offset += used
		}
	}
}

// reader decodes r as a stream, without the first skip bytes of the result.
func (c *codec) reader(r io.Reader, skip int) io.Reader {
	return &codecReader{codec: c, src: bufio.NewReaderSize(r, 32<<10), skip: skip}
}

type codecReader struct {
	codec       *codec
	src         *bufio.Reader
	skip        int
	buffer, out []byte
}

func (r *codecReader) Read(p []byte) (int, error) {
	for len(r.out) == 0 {
		src, err := r.src.Peek(r.src.Size())
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		var used int
		r.buffer, used = r.codec.decode(r.buffer[:0], src, len(src), err != nil)
		if used == 0 { // Nothing is cut off here: the stretch ends within src.
			r.buffer, used = r.codec.decode(r.buffer[:0], src, len(src), true)
		}
		if used == 0 {
			return 0, io.EOF
		}
		_, _ = r.src.Discard(used) // These bytes are buffered.
		skipped := min(r.skip, len(r.buffer))
		r.out, r.skip = r.buffer[skipped:], r.skip-skipped
	}
	n := copy(p, r.out)
	r.out = r.out[n:]
	return n, nil
}

func isText(b byte) bool { return b >= ' ' && b <= '~' || b == '\n' || b == '\r' || b == '\t' }

// nextUTF16 finds ASCII characters with a zero between each two, which is UTF-16 in either byte order.
func nextUTF16(data []byte, from, shortest int) (start, end int) {
	for at := from + 1; at < len(data); at++ {
		if data[at] != 0 {
			gap := bytes.IndexByte(data[at:], 0)
			if gap < 0 {
				break
			}
			at += gap
		}
		start = at - 1
		for end = start; end+1 < len(data) && data[end+1] == 0 && isText(data[end]); {
			end += 2
		}
		if (end-start)/2+1 >= shortest {
			return start, min(end+1, len(data))
		}
		at = max(at, end)
	}
	return 0, 0
}

func decodeUTF16(dst, src []byte, limit int, final bool) ([]byte, int) {
	at := 0
	for at < len(src) && len(dst) < limit && isText(src[at]) && (final || at+1 < len(src)) {
		dst = append(dst, src[at])
		if at++; at == len(src) || src[at] != 0 {
			break
		}
		at++
	}
	return dst, at
}
