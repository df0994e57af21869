package scan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"
	"unicode/utf8"
)

// longestEscape is a surrogate pair in JSON.
const longestEscape = len(`\ud83d\ude00`)

// escaping is an encoding in which most bytes stand for themselves.
type escaping struct {
	// marks are the bytes that start an escape.
	marks string
	// stop is a byte that the encoding always escapes, so it ends a stretch.
	stop byte
	// read decodes the escape at the mark that starts src into out[:n]. It takes nothing if there is none.
	read func(src []byte) (out [utf8.UTFMax]byte, n, used int)
	// short holds what the first mark and one more byte stand for, or 0.
	short [256]byte
}

func (e *escaping) codec() codec {
	return codec{next: e.next, decode: e.decode, alignments: 1, trim: e.trim}
}

var backslashCodec = sync.OnceValue(func() codec { return newEscaping(`\`, '\n', readBackslash).codec() })

func percentCodec() codec { return newEscaping("%", '\n', readPercent).codec() }
func formCodec() codec    { return newEscaping("%+", ' ', readForm).codec() }

func newEscaping(marks string, stop byte, read func([]byte) ([utf8.UTFMax]byte, int, int)) *escaping {
	e := &escaping{marks: marks, stop: stop, read: read}
	for b := range e.short {
		if out, _, used := read([]byte{marks[0], byte(b)}); used == 2 {
			e.short[b] = out[0]
		}
	}
	return e
}

func (e *escaping) index(data []byte) int {
	if len(e.marks) == 1 {
		return bytes.IndexByte(data, e.marks[0])
	}
	return bytes.IndexAny(data, e.marks)
}

// first returns the offset of the first escape at or after data[from], or -1.
func (e *escaping) first(data []byte, from int) int {
	for at := from; ; at++ {
		gap := e.index(data[at:])
		if gap < 0 {
			return -1
		}
		at += gap
		if _, _, used := e.read(data[at:]); used > 0 {
			return at
		}
	}
}

func (e *escaping) next(data []byte, from, _ int) (start, end int) {
	at := e.first(data, from)
	if at < 0 {
		return 0, 0
	}
	start, end = from, len(data)
	if bytes.IndexByte(data[from:at], e.stop) >= 0 { // It is much faster than LastIndexByte, and a line can be long.
		start += bytes.LastIndexByte(data[from:at], e.stop) + 1
	}
	if gap := bytes.IndexByte(data[at:], e.stop); gap >= 0 {
		end = at + gap
	}
	return start, end
}

// stride is how many bytes decodeMost looks at in one go.
const stride = 64

// decodeMost decodes src into out, which is no shorter. It leaves the end of src, where an escape may be cut off.
// It copies more than it needs to, since a choice of how much would cost more than the bytes.
func (e *escaping) decodeMost(out, src []byte) (written, at int) {
	for {
		more, used := e.decodeShort(out[written:], src[at:])
		if written, at = written+more, at+used; at+2*stride+longestEscape > len(src) {
			return written, at
		}
		base, marks := at, uint64(0)
		for i := range len(e.marks) {
			marks |= placesOf(e.marks[i], (*[stride]byte)(src[base:]))
		}
		for ; marks != 0; marks &= marks - 1 {
			mark := base + bits.TrailingZeros64(marks)
			if mark < at {
				continue
			}
			copyStride(out[written:], src[at:])
			written, at = written+mark-at, mark
			if short := e.short[src[at+1]]; short != 0 && src[at] == e.marks[0] {
				out[written] = short
				written, at = written+1, at+2
				continue
			}
			decoded, n, used := e.read(src[at:])
			if used == 0 {
				decoded[0], n, used = src[at], 1, 1
			}
			*(*[utf8.UTFMax]byte)(out[written:]) = decoded
			written, at = written+n, at+used
		}
		copyStride(out[written:], src[at:])
		rest := max(base+stride-at, 0)
		written, at = written+rest, at+rest
	}
}

func copyStride(to, from []byte) {
	t, f := (*[stride]byte)(to), (*[stride]byte)(from)
	*(*[16]byte)(t[0:]) = [16]byte(f[0:])
	*(*[16]byte)(t[16:]) = [16]byte(f[16:])
	*(*[16]byte)(t[32:]) = [16]byte(f[32:])
	*(*[16]byte)(t[48:]) = [16]byte(f[48:])
}

// placesByWords has a bit for each b in data.
func placesByWords(b byte, data *[stride]byte) (places uint64) {
	const ones, low, gather = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f, 0x0002040810204081
	for at := 0; at < stride; at += 8 {
		x := binary.LittleEndian.Uint64(data[at:]) ^ ones*uint64(b)
		places = places>>8 | ^(x&low+low|x|low)*gather&(0xff<<56)
	}
	return places
}

func (e *escaping) decode(dst, src []byte, limit int, final bool) ([]byte, int) {
	room := max(min(len(src), limit-len(dst)), 0)
	dst = slices.Grow(dst, room)
	written, at := e.decodeMost(dst[len(dst):len(dst)+room], src[:room])
	dst = dst[:len(dst)+written]
	for at < len(src) && len(dst) < limit {
		literal := src[at:min(len(src), at+limit-len(dst))]
		if n := e.index(literal); n != 0 {
			if n > 0 {
				literal = literal[:n]
			}
			dst, at = append(dst, literal...), at+len(literal)
			continue
		}
		if !final && len(src)-at < longestEscape {
			break
		}
		out, n, used := e.read(src[at:])
		if used == 0 {
			out[0], n, used = src[at], 1, 1
		}
		if len(dst)+n > limit {
			break
		}
		dst, at = append(dst, out[:n]...), at+used
	}
	return dst, at
}

// readHex reads the hex digits in src[from:to].
func readHex(src []byte, from, to int) (value rune, ok bool) {
	if len(src) < to {
		return 0, false
	}
	for _, b := range src[from:to] {
		switch {
		case b >= '0' && b <= '9':
			value = value<<4 | rune(b-'0')
		case b|0x20 >= 'a' && b|0x20 <= 'f':
			value = value<<4 | rune(b|0x20-'a'+10)
		default:
			return 0, false
		}
	}
	return value, true
}

// readBackslash reads JSON's escapes, and the \xNN of most programming languages.
func readBackslash(src []byte) (out [utf8.UTFMax]byte, n, used int) {
	if len(src) < 2 {
		return out, 0, 0
	}
	switch src[1] {
	case 'x':
		if b, ok := readHex(src, 2, 4); ok {
			return [utf8.UTFMax]byte{byte(b)}, 1, 4
		}
	case 'u':
		r, ok := readHex(src, 2, 6)
		if !ok {
			break
		}
		if used = 6; utf16.IsSurrogate(r) && bytes.HasPrefix(src[used:], []byte(`\u`)) {
			if low, ok := readHex(src, 8, longestEscape); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
				r, used = utf16.DecodeRune(r, low), longestEscape
			}
		}
		n = utf8.EncodeRune(out[:], r)
	default:
		if i := strings.IndexByte(`"\/bfnrt`, src[1]); i >= 0 {
			return [utf8.UTFMax]byte{"\"\\/\b\f\n\r\t"[i]}, 1, 2
		}
	}
	return out, n, used
}

func readPercent(src []byte) (out [utf8.UTFMax]byte, n, used int) {
	b, ok := readHex(src, 1, 3)
	if !ok {
		return out, 0, 0
	}
	out[0] = byte(b)
	return out, 1, 3
}

func readForm(src []byte) (out [utf8.UTFMax]byte, n, used int) {
	if src[0] != '+' {
		return readPercent(src)
	}
	out[0] = ' '
	return out, 1, 1
}
