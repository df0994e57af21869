//go:build goexperiment.simd && amd64 && !go1.27

package scan

import (
	"cmp"
	"math"
	"math/bits"
	"simd/archsimd"
	"slices"
)

// These functions do the bulk of three loops, 64 bytes at a time, on a processor with AVX-512. Each says how far it has come,
// and the portable loop goes on from there. Package archsimd may change with any release of Go, so this file is for one.

var hasAVX512 = archsimd.X86.AVX512VBMI() && archsimd.X86.AVX512VBMI2()

type vector = archsimd.Uint8x64

func load(data []byte) vector { return archsimd.LoadUint8x64Slice(data) }

// lookUp reads a table that has only ASCII. Other bytes give 0.
func lookUp(table *[256]byte, v vector) vector {
	return load(table[:]).ConcatPermute(load(table[stride:]), v).Masked(v.AsInt8x64().GreaterEqual(archsimd.Int8x64{}))
}

func notZero(v vector) uint64 { return v.NotEqual(vector{}).ToBits() }

// decodeShort decodes src into out, up to the first stride with a mark that starts no short escape.
func (e *escaping) decodeShort(out, src []byte) (written, at int) {
	if !hasAVX512 || len(e.marks) > 1 {
		return 0, 0
	}
	defer archsimd.ClearAVXUpperBits()
	const odd = 0xaaaaaaaaaaaaaaaa
	mark := archsimd.BroadcastUint8x64(e.marks[0])
	for at+stride < len(src) {
		v, short := load(src[at:]), lookUp(&e.short, load(src[at+1:]))
		marks := v.Equal(mark).ToBits()
		starts := ((marks<<1 | odd) - marks ^ odd) & marks // In a row of marks, every second one is escaped.
		if starts&^notZero(short) != 0 {
			break
		}
		short.Merge(v, archsimd.Mask8x64FromBits(starts)).Compress(archsimd.Mask8x64FromBits(^(starts << 1))).StoreSlice(out[written:])
		written, at = written+stride-bits.OnesCount64(starts<<1), at+stride+int(starts>>63)
	}
	return written, at
}

// decodeLong decodes a stride of digits at a time, for as long as there are that many in a row and out has room.
func (r *radix) decodeLong(out, src []byte) (written, used int) {
	if !hasAVX512 || len(src) < stride {
		return 0, 0
	}
	defer archsimd.ClearAVXUpperBits()
	two, four := archsimd.BroadcastInt16x32(1<<8|1<<r.bits).AsInt8x64(), archsimd.BroadcastInt32x16(1<<16|1<<(2*r.bits)).AsInt16x32()
	for ; used+stride <= len(src) && written+stride <= len(out); written, used = written+stride*r.bits/8, used+stride {
		text := load(src[used:])
		values := load(r.values[:]).ConcatPermute(load(r.values[stride:]), text)
		if values.Or(text).AsInt8x64().Less(archsimd.Int8x64{}).ToBits() != 0 {
			break
		}
		values.DotProductPairsSaturated(two).DotProductPairs(four).AsUint8x64().Permute(load(r.order[:])).StoreSlice(out[written:])
	}
	return written, used
}

// sieve deals the anchors into 64 buckets, eight to a table. For each of an anchor's first
// bytes, a table has the buckets in which that byte, folded to six bits, can stand there.
type sieve struct {
	folds  [256]byte
	tables [8][places][stride]byte
}

const places = 5

// bucket has, for each place, a bit for each folded byte that can stand there.
type bucket [places]uint64

func (b bucket) with(other bucket) bucket {
	for place := range b {
		b[place] |= other[place]
	}
	return b
}

// chance is a measure of how often it fits ordinary text, which is mostly letters.
func (b bucket) chance() int {
	const letters = (1<<26 - 1) << 33
	chance := 1
	for _, set := range b {
		chance *= bits.OnesCount64(set) + 7*bits.OnesCount64(set&letters)
	}
	return chance
}

func newSieve(anchors []anchor) *sieve {
	if !hasAVX512 {
		return nil
	}
	s := new(sieve)
	for b := range s.folds {
		s.folds[b] = byte(b&0x1f | b&0x40>>1)
	}
	var buckets [8 * len(s.tables)]bucket
	// Each anchor joins the bucket that it widens least. That works best in a shuffled order.
	shuffled := func(a, b anchor) int {
		return cmp.Compare(headOf(wordAt([]byte(a.text))), headOf(wordAt([]byte(b.text))))
	}
	for _, a := range slices.SortedFunc(slices.Values(anchors), shuffled) {
		var own bucket
		for place := range own {
			if own[place] = ^uint64(0); place < len(a.text) {
				own[place] = 1 << s.folds[a.text[place]]
			}
		}
		best, least := 0, math.MaxInt
		for i, b := range buckets {
			if more := b.with(own).chance() - b.chance(); more < least {
				best, least = i, more
			}
		}
		buckets[best] = buckets[best].with(own)
	}
	for i, b := range buckets {
		for place, set := range b {
			for folded := range stride {
				s.tables[i/8][place][folded] |= byte(set>>folded&1) << (i % 8)
			}
		}
	}
	return s
}

// sift fills fits with the offsets from data[at] on at which an anchor may start.
func (s *sieve) sift(data []byte, at int, fits *[batch]int) (end, count int) {
	if !hasAVX512 {
		return at, 0
	}
	defer archsimd.ClearAVXUpperBits()
	low, high := load(s.folds[:]), load(s.folds[stride:])
	for ; at+stride+8 <= len(data) && count+stride <= batch; at += stride {
		text := (*[stride + 8]byte)(data[at:])
		a, b, c := low.ConcatPermute(high, load(text[0:])), low.ConcatPermute(high, load(text[1:])), low.ConcatPermute(high, load(text[2:]))
		d, e := low.ConcatPermute(high, load(text[3:])), low.ConcatPermute(high, load(text[4:]))
		var buckets vector
		for i := range s.tables {
			t := &s.tables[i]
			buckets = buckets.Or(load(t[0][:]).Permute(a).And(load(t[1][:]).Permute(b)).And(load(t[2][:]).Permute(c)).
				And(load(t[3][:]).Permute(d)).And(load(t[4][:]).Permute(e)))
		}
		for found := notZero(buckets); found != 0; found &= found - 1 {
			fits[count], count = at+bits.TrailingZeros64(found), count+1
		}
	}
	return at, count
}
