package scan

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"
)

const (
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits = "0123456789"

	hexDigits = digits + "abcdefABCDEF"
)

// foreign marks a byte that is not a digit of a radix.
const foreign = 0xff

// maxIndent is the deepest indentation of a wrapped line.
const maxIndent = 40

// The ways in which a byte can follow another in a run of digits.
const (
	afterDigit = 1 << iota
	afterReturn
	inIndent
)

// asciiSet is a set as vector instructions look it up: for the lower half of a byte, a bit for each upper half. It holds that twice.
type asciiSet [32]byte

func setOf(members string) (set asciiSet) {
	for _, b := range members {
		set[b%16] |= 1 << (b / 16)
	}
	copy(set[16:], set[:16])
	return set
}

// radix reads base64 or hex, which may be wrapped into indented lines.
type radix struct {
	values [256]byte
	// Each digit holds bits bits, and unit digits make a whole number of bytes.
	bits, unit int
	digits     asciiSet
	// apart is 1 for two bytes that cannot stand side by side in a run of digits.
	apart [1 << 16]byte
	// order says where each decoded byte lies, once every four digits are one little-endian number.
	order [stride]byte
}

func newRadix(bits, unit int, alphabets ...string) *radix {
	r := &radix{bits: bits, unit: unit, digits: setOf(strings.Join(alphabets, ""))}
	for i := range r.values {
		r.values[i] = foreign
	}
	for _, alphabet := range alphabets {
		for i := range len(alphabet) {
			r.values[alphabet[i]] = byte(i)
		}
	}
	// Two bytes can stand side by side if these have a bit in common for them.
	first := [256]byte{'\r': afterReturn, '\n': inIndent, ' ': inIndent, '\t': inIndent}
	second := [256]byte{'\r': afterDigit, '\n': afterDigit | afterReturn, ' ': inIndent, '\t': inIndent}
	for b, value := range r.values {
		if value != foreign {
			first[b], second[b] = afterDigit, afterDigit|inIndent
		}
	}
	for i, size := 0, bits/2; i < stride/4*size; i++ {
		r.order[i] = byte(i/size*4 + size - 1 - i%size)
	}
	for pair := range r.apart {
		if first[byte(pair)]&second[pair>>8] == 0 {
			r.apart[pair] = 1
		}
	}
	return r
}

func isBlank(b byte) bool { return b == ' ' || b == '\t' }

func (r *radix) codec() codec { return codec{next: r.next, decode: r.decode, alignments: r.unit} }

var (
	base64Codec = sync.OnceValue(func() codec {
		r := newRadix(6, 4, upper+lower+digits+"+/", upper+lower+digits+"-_")
		c := r.codec()
		c.barren = newSkimmer(r).barren
		return c
	})
	hexCodec = sync.OnceValue(func() codec { return newRadix(4, 2, digits+"abcdef", digits+"ABCDEF").codec() })
)

// wrap returns the length of the line break and indentation at the start of src.
func wrap(src []byte) int {
	n := 0
	if n < len(src) && src[n] == '\r' {
		n++
	}
	if n == len(src) || src[n] != '\n' {
		return 0
	}
	for n++; n < len(src) && n < maxIndent && isBlank(src[n]); {
		n++
	}
	return n
}

func (r *radix) next(data []byte, from, shortest int) (start, end int) {
	need := shortest * 8 / r.bits
	for {
		start, found := r.skipShort(data, from, need)
		if !found {
			start = r.probe(data, start, need)
		}
		for start < len(data) && r.values[data[start]] == foreign {
			start++
		}
		if start == len(data) {
			return 0, 0
		}
		var count int
		if from, count = r.run(data, start); count >= need {
			return start, from
		}
	}
}

// probe passes over the part of data[from:] in which no run of need digits can start. It
// looks only at the last eight bytes of each stretch of that length, and so leaves most of ordinary text unread.
func (r *radix) probe(data []byte, from, need int) (start int) {
	start = r.skip(data, from+need-probed, need-probed+1)
	if start+probed > len(data) {
		return len(data)
	}
	for from = start - (need - probed); start > from && r.cut(data[start-1:]) == 0; {
		start--
	}
	return start
}

const probed = 8

// skip returns the first offset, in steps from at, whose bytes could all be in a
// run. A run that is long enough also holds the bytes half a step before or after.
func (r *radix) skip(data []byte, at, step int) int {
	half := (step - 1) / 2
	for ; at+probed <= len(data); at += step {
		if r.joined(data, at) && (r.joined(data, at-half) || at+half+probed <= len(data) && r.joined(data, at+half)) {
			break
		}
	}
	return at
}

func (r *radix) joined(data []byte, at int) bool {
	p := (*[probed]byte)(data[at : at+probed])
	return r.cut(p[0:])|r.cut(p[1:])|r.cut(p[2:])|r.cut(p[3:])|r.cut(p[4:])|r.cut(p[5:])|r.cut(p[6:]) == 0
}

func (r *radix) cut(pair []byte) byte { return r.apart[binary.LittleEndian.Uint16(pair)] }

// inWrap reports whether data[at] may belong to a line break and its indentation.
func inWrap(data []byte, at int) bool {
	for first := max(at-maxIndent, 0); at > first && isBlank(data[at]); {
		at--
	}
	return data[at] == '\n' || data[at] == '\r'
}

// run returns the end of the digits that start at data[at], and their number.
func (r *radix) run(data []byte, at int) (end, count int) {
	for {
		end = r.skipDigits(data, at)
		for end < len(data) && r.values[data[end]] != foreign {
			end++
		}
		count += end - at
		if at = end + wrap(data[end:]); at == len(data) || r.values[data[at]] == foreign {
			return end, count
		}
	}
}

// decodeMost decodes eight digits at a time, for as long as there are that many in a row and out has room.
func (r *radix) decodeMost(out, src []byte) (written, used int) {
	const step = 8
	for written, used = r.decodeLong(out, src); used+step <= len(src) && written+step <= len(out); written, used = written+r.bits, used+step {
		d, v := (*[step]byte)(src[used:used+step]), &r.values
		a, b, c, e := uint64(v[d[0]]), uint64(v[d[1]]), uint64(v[d[2]]), uint64(v[d[3]])
		f, g, h, i := uint64(v[d[4]]), uint64(v[d[5]]), uint64(v[d[6]]), uint64(v[d[7]])
		if a|b|c|e|f|g|h|i == foreign {
			break
		}
		if r.bits == 6 {
			binary.BigEndian.PutUint64(out[written:written+step], a<<58|b<<52|c<<46|e<<40|f<<34|g<<28|h<<22|i<<16)
		} else {
			binary.BigEndian.PutUint64(out[written:written+step], a<<60|b<<56|c<<52|e<<48|f<<44|g<<40|h<<36|i<<32)
		}
	}
	return written, used
}

func (r *radix) decode(dst, src []byte, limit int, final bool) ([]byte, int) {
	room := len(dst) + max(min(len(src), limit-len(dst)), 0)
	dst = slices.Grow(dst, room-len(dst))
	used := 0
	for {
		written, read := r.decodeMost(dst[len(dst):room], src[used:])
		dst, used = dst[:len(dst)+written], used+read
		var value, count, end int
		for at := used; count < r.unit; at, count = at+1, count+1 {
			if at == len(src) || r.values[src[at]] == foreign {
				if at += wrap(src[at:]); at == len(src) || r.values[src[at]] == foreign {
					break
				}
			}
			value, end = value<<r.bits|int(r.values[src[at]]), at+1
		}
		size := count * r.bits / 8
		if size == 0 || len(dst)+size > limit || count < r.unit && !final {
			return dst, used
		}
		for i := 1; i <= size; i++ {
			dst = append(dst, byte(value>>(count*r.bits-8*i)))
		}
		used = end
	}
}
