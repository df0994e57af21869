package scan

import "math/bits"

// Most stretches of base64 are long names. Their four decodings are noise, and would take a third of a scan's time. Noise can hold
// a secret only in a run of ASCII, which no further decoding lengthens, or behind a magic, which may be escaped.

// shortestRun is the least ASCII that a built-in rule matches.
const shortestRun = 12

// skimmer reads the four decodings of base64 at once. Between them, they have a byte at every second bit.
type skimmer struct {
	values *[256]byte
	// ascii has a lane for each decoding, which is 0 if a digit holds the first bit of one of its bytes, and that is set.
	ascii [256]uint32
	// leads has a bit for any three digits that may start a magic, or an escape that could spell a part of one.
	leads [1 << 18 / 8]byte
}

func newSkimmer(base64 *radix) *skimmer {
	k := &skimmer{values: &base64.values}
	for b, digit := range base64.values {
		k.ascii[b] = ^((uint32(digit>>5&1)<<16 | uint32(digit>>3&1)<<8 | uint32(digit>>1&1)) * 0xff)
	}
	pairs := []string{`\x`, `\u`}
	for _, digit := range hexDigits {
		pairs = append(pairs, "%"+string(digit))
	}
	for _, f := range formats() {
		pairs = append(pairs, f.magic)
	}
	for _, pair := range pairs {
		for around := range 1 << 4 { // A pair starts at the first, the third or the fifth bit.
			two := int(pair[0])<<8 | int(pair[1])
			for _, three := range []int{two<<2 | around&3, around&3<<16 | two, around<<14 | two>>2} {
				k.leads[three/8] |= 1 << (three % 8)
			}
		}
	}
	return k
}

// barren reports whether no decoding of a stretch has such a run or such a start.
func (k *skimmer) barren(stretch []byte) bool {
	const lanes = 0x01010101
	var three, runs uint32
	for _, b := range stretch {
		if digit := k.values[b]; digit != foreign {
			three, runs = (three<<6|uint32(digit))%(1<<18), (bits.RotateLeft32(runs, -8)+lanes>>8)&k.ascii[b]
			if k.leads[three/8]&(1<<(three%8)) != 0 || (runs+(0x80-shortestRun)*lanes)&(0x80*lanes) != 0 {
				return false
			}
		}
	}
	return true
}
