package scan

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// anchor is a literal of at least two bytes, and one thing that it may be the start of.
type anchor struct {
	text string
	// anyCase lets whatever folds to its first eight bytes pass for it.
	anyCase bool
	// One of these is set.
	rule   *compiledRule
	exact  *Exact
	format *format
	// word holds its first eight bytes, folded, and mask says which of those it has.
	word, mask uint64
}

// folded keeps of each byte the bits that a small letter shares with its capital.
const folded = 0x5f5f5f5f5f5f5f5f

// index finds all anchors in one pass.
//
// It reads two bytes at a time, so the start of an anchor shows in four pairs, in one
// of two ways. The anchors are dealt into eight buckets for each way, and they are
// compared only where four pairs in a row fit one bucket.
type index struct {
	// pairs has 16 bits for each of the four places: the buckets in which that pair cannot stand there.
	pairs [folded&0xffff + 1]uint64
	// These go by a hash of an anchor's first three bytes. tails has the bits of the next four, and few places that fit a bucket pass it too.
	tails [1 << 14]uint64
	lists [1 << 12][]*anchor
	sieve *sieve
}

func headOf(word uint64) uint32 { return uint32(word) << 8 * 0x9e3779b1 >> 18 }

// tailOf has 16 bits for each of the fourth to the seventh byte.
func tailOf(word uint64) uint64 {
	return 1<<(word>>24&15) | 1<<16<<(word>>32&15) | 1<<32<<(word>>40&15) | 1<<48<<(word>>48&15)
}

// wordAt reads eight bytes, or as many as there are, and folds them.
func wordAt(data []byte) uint64 {
	var padded [8]byte
	copy(padded[:], data)
	return binary.LittleEndian.Uint64(padded[:]) & folded
}

func newIndex(anchors []anchor) *index {
	x := &index{sieve: newSieve(anchors)}
	// These hold the bits that a pair gets by its first byte alone, by its second alone, and whatever it is.
	var first, second [256]uint64
	var always uint64
	for _, a := range anchors {
		a.word, a.mask = wordAt([]byte(a.text)), 1<<(8*min(len(a.text), 8))-1
		// What follows a short anchor may be anything.
		for third := range uint64(1 + 255*max(3-len(a.text), 0)) {
			head := headOf(a.word | third<<16&folded&^a.mask)
			x.tails[head] |= tailOf(a.word) | ^uint64(0)<<(16*max(len(a.text)-3, 0))
			if list := &x.lists[head/4]; !slices.Contains(*list, &a) {
				*list = append(*list, &a)
			}
		}
		// A short anchor fits many pairs, so it shares its bucket only with its like.
		bucket := len(a.text) - 2
		if len(a.text) > 6 {
			bucket = 5 + int(a.word&0x1f)*3/32
		}
		for odd := range 2 {
			word, mask := a.word<<(8*odd), a.mask<<(8*odd)
			for place := 0; place < 64; place += 16 {
				switch pair, bit := uint16(word>>place), uint64(1)<<(place+8*odd+bucket); uint16(mask >> place) {
				case 0xffff:
					x.pairs[pair] |= bit
				case 0x00ff:
					first[pair] |= bit
				case 0xff00:
					second[pair>>8] |= bit
				default:
					always |= bit
				}
			}
		}
	}
	for pair, fits := range x.pairs {
		x.pairs[pair] = ^(fits | first[pair&0xff] | second[pair>>8] | always)
	}
	return x
}

// behind is how far the first of four pairs lies before the last.
const behind = 6

// block is eight offsets, from behind before text[at]. Each has a byte of fits, which is 0 unless an anchor may start there.
type block struct {
	at   int
	fits uint64
}

// batch is how many offsets the sieve gives at most in one go.
const batch = 128

// each calls visit for every occurrence of an anchor, in the order of their starts.
func (x *index) each(data []byte, visit func(at int, a *anchor)) {
	var fits [batch]int
	for at := 0; ; {
		end, count := x.sieve.sift(data, at, &fits)
		if end == at {
			x.eachFrom(data, at, visit)
			return
		}
		for _, start := range fits[:count] {
			if word := binary.LittleEndian.Uint64(data[start:]) & folded; x.mayStart(word) {
				x.compare(data, start, word, visit)
			}
		}
		at = end
	}
}

func (x *index) eachFrom(data []byte, base int, visit func(at int, a *anchor)) {
	var padded [48]byte
	var blocks [16]block
	text, at, state := data[base:], 0, ^uint64(0)
	for last := false; ; last = true {
		for count := 0; at+16 <= len(text); {
			at, state, count = x.sift(text[:len(text)-8], at, state, &blocks)
			for _, b := range blocks[:count] {
				for b.fits != 0 {
					offset := bits.TrailingZeros64(b.fits) / 8
					b.fits &^= 0xff << (8 * offset)
					start := b.at - behind + offset
					if word := binary.LittleEndian.Uint64(text[start:]) & folded; x.mayStart(word) {
						x.compare(data, base+start, word, visit)
					}
				}
			}
		}
		if last {
			return
		}
		// The end is read from a copy, since a start shows only some bytes later.
		done := max(at-8, 0)
		text, base, at = padded[:copy(padded[:], text[done:])+behind+15], base+done, at-done
	}
}

func (x *index) mayStart(word uint64) bool { return tailOf(word)&^x.tails[headOf(word)] == 0 }

// sift fills blocks with those of text[at:] that have a fit. A third do, so it takes no branch on that.
func (x *index) sift(text []byte, at int, state uint64, blocks *[16]block) (end int, after uint64, count int) {
	const top, pair = 0xffff << 48, folded & 0xffff
	for ; at+8 <= len(text) && uint(count) < uint(len(blocks)); at += 8 {
		word := binary.LittleEndian.Uint64(text[at : at+8])
		a := state<<16 | x.pairs[word&pair]
		b := a<<16 | x.pairs[word>>16&pair]
		c := b<<16 | x.pairs[word>>32&pair]
		state = c<<16 | x.pairs[word>>48&pair]
		fits := ^(a>>48 | b&top>>32 | c&top>>16 | state&top)
		blocks[count] = block{at, fits}
		count += int((fits | -fits) >> 63)
	}
	return at, state, count
}

// compare visits the anchors that start at data[at], which word holds.
func (x *index) compare(data []byte, at int, word uint64, visit func(at int, a *anchor)) {
	for _, a := range x.lists[headOf(word)/4] {
		if word&a.mask == a.word {
			if end := at + len(a.text); end <= len(data) && (a.anyCase || string(data[at:end]) == a.text) {
				visit(at, a)
			}
		}
	}
}
