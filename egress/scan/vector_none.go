//go:build !goexperiment.simd || !amd64 || go1.27

package scan

// Without vector instructions, the portable loops do all the work.

func (*escaping) decodeShort(_, _ []byte) (written, at int) { return 0, 0 }

func (*radix) skipShort(_ []byte, at, _ int) (start int, found bool) { return at, false }

func (*radix) skipDigits(_ []byte, at int) int { return at }

func (*radix) decodeLong(_, _ []byte) (written, used int) { return 0, 0 }

func placesOf(b byte, data *[stride]byte) uint64 { return placesByWords(b, data) }

type sieve struct{}

func newSieve([]anchor) *sieve { return nil }

func (*sieve) sift(_ []byte, at int, _ *[batch]int) (end, count int) { return at, 0 }
