//go:build goexperiment.simd && amd64 && !go1.27

package scan

import (
	"math/bits"
	"simd/archsimd"
)

// These functions are as those of vector_avx512.go, but need only AVX2, which nearly every x86 processor has.

var hasAVX2 = archsimd.X86.AVX2()

type half = archsimd.Uint8x32

var (
	lineBreaks, blanks = setOf("\r\n"), setOf(" \t")
	// highBits gives the upper half of a byte its bit in an asciiSet.
	highBits = asciiSet{1, 2, 4, 8, 16, 32, 64, 128, 16: 1, 2, 4, 8, 16, 32, 64, 128}
)

func (s *asciiSet) load() half { return archsimd.LoadUint8x32((*[32]byte)(s)) }

// highOf looks up the upper half of each byte. ShiftAllRight would bring in an instruction of SSE, which stalls the processor here.
func highOf(v, table, mask half, four archsimd.Uint32x8) half {
	return table.PermuteOrZeroGrouped(v.AsUint32x8().ShiftRight(four).AsUint8x32().And(mask).AsInt8x32())
}

// among has a bit for each byte of v that is in set.
func among(set, v, high half) uint64 {
	return uint64(^set.PermuteOrZeroGrouped(v.AsInt8x32()).And(high).Equal(half{}).ToBits())
}

// skipShort passes over the part of data[at:] in which no run of need digits can start, and reports whether one may start there.
func (r *radix) skipShort(data []byte, at, need int) (start int, found bool) {
	const sure = 24 // So many pairs in a row are joined in any such run.
	if !hasAVX2 || need <= sure {
		return at, false
	}
	defer archsimd.ClearAVXUpperBits()
	table, mask, four := highBits.load(), archsimd.BroadcastUint8x32(0x0f), archsimd.BroadcastUint32x8(4)
	digitSet, breakSet, blankSet := r.digits.load(), lineBreaks.load(), blanks.load()
	for ; at+stride <= len(data); at += stride - sure {
		text := (*[stride]byte)(data[at:])
		a, b := archsimd.LoadUint8x32Slice(text[:]), archsimd.LoadUint8x32Slice(text[stride/2:])
		highA, highB := highOf(a, table, mask, four), highOf(b, table, mask, four)
		digit, blank := among(digitSet, a, highA)|among(digitSet, b, highB)<<32, among(blankSet, a, highA)|among(blankSet, b, highB)<<32
		inRun := digit | blank | among(breakSet, a, highA) | among(breakSet, b, highB)<<32
		joined := inRun & (inRun >> 1) &^ (digit & (blank >> 1))
		joined &= joined >> 1
		joined &= joined >> 2
		joined &= joined >> 4
		if joined &= joined >> 8 & (joined >> 16); joined != 0 {
			return at + bits.TrailingZeros64(joined), true
		}
	}
	return at, false
}

// skipDigits passes over those at data[at].
func (r *radix) skipDigits(data []byte, at int) int {
	if !hasAVX2 {
		return at
	}
	defer archsimd.ClearAVXUpperBits()
	table, mask, four, set := highBits.load(), archsimd.BroadcastUint8x32(0x0f), archsimd.BroadcastUint32x8(4), r.digits.load()
	for count := stride / 2; count == stride/2 && at+stride/2 <= len(data); at += count {
		v := archsimd.LoadUint8x32Slice(data[at:])
		count = bits.TrailingZeros64(^among(set, v, highOf(v, table, mask, four)))
	}
	return at
}

// placesOf has a bit for each b in data.
func placesOf(b byte, data *[stride]byte) uint64 {
	if !hasAVX2 {
		return placesByWords(b, data)
	}
	want := archsimd.BroadcastUint8x32(b)
	low, high := archsimd.LoadUint8x32Slice(data[:]).Equal(want).ToBits(), archsimd.LoadUint8x32Slice(data[stride/2:]).Equal(want).ToBits()
	archsimd.ClearAVXUpperBits()
	return uint64(low) | uint64(high)<<32
}
