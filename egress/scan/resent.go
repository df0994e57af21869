package scan

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"io"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// sectionSize is the least that is remembered as one.
	sectionSize = 8 << 10
	// maxSections covers 64 MiB of text with 1 MiB of memory.
	maxSections = 8192
)

// digest is GMAC under a key that never leaves the process. Nobody who lacks the key can
// make two texts with one digest, and it is several times as fast as SHA-256.
type digest [16]byte

// cleanTexts holds the digests of texts in which a Scanner found nothing, allowed or not.
type cleanTexts struct {
	mu     sync.Mutex
	hashes map[digest]bool
}

var gmac = sync.OnceValue(func() cipher.AEAD {
	block, _ := aes.NewCipher([]byte(rand.Text()[:24])) // Neither fails for a key of this size.
	mac, _ := cipher.NewGCM(block)
	return mac
})

// digestOf covers all that a search of v depends on, unless v goes on past its data.
func digestOf(v view) (sum digest) {
	nonce := [12]byte{byte(v.layers), byte(v.nesting), byte(v.scope)}
	gmac().Seal(sum[:0], nonce[:], nil, v.data)
	return sum
}

func (c *cleanTexts) has(hash digest) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hashes[hash]
}

func (c *cleanTexts) add(hash digest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hashes == nil || len(c.hashes) == maxSections {
		c.hashes = map[digest]bool{}
	}
	c.hashes[hash] = true
}

// section is a part of the input that ends at a barrier. One that was clean before is clean wherever it stands.
type section struct {
	start, end int
	hash       digest
	clean      bool
}

// fewSections take less time to search than a second core takes to wake.
const fewSections = 4

// StillClean reports whether a JSON document is sure to hold no secret, given that document[:known] is the start of one that was.
// If not, only Stream can tell.
func (s *Scanner) StillClean(ctx context.Context, document []byte, known int, b Body) bool {
	declared, err := parseEnvelope(b.ContentEncoding, b.ContentType)
	bare := err == nil && len(declared.codings) == 0 && declared.boundary == ""
	return bare && s.trims && len(s.doubtful(ctx, document[max(bytes.LastIndexAny(document[:known], barriers), 0):])) == 0
}

// doubtful returns the sections of some JSON that are not clean. Two cores look at those that are new.
func (s *Scanner) doubtful(ctx context.Context, data []byte) []section {
	var sections []section
	for start, end := 0, 0; end < len(data); start = end {
		end = barrierFrom(data, start+sectionSize)
		if hash := digestOf(view{data: data[start:end]}); !s.clean.has(hash) {
			sections = append(sections, section{start: start, end: end, hash: hash})
		}
	}
	var taken atomic.Int64
	sift := func() {
		// A compressed stream counts against the whole scan's limits, so this search may open none.
		probe := s.newSearch(ctx, Body{MaxExpanded: openCost - 1})
		defer probe.close()
		for i := taken.Add(1); i <= int64(len(sections)); i = taken.Add(1) {
			part := &sections[i-1]
			if part.clean = probe.isClean(data[part.start:part.end]); part.clean {
				s.clean.add(part.hash)
			}
		}
	}
	var other sync.WaitGroup
	if len(sections) > fewSections {
		other.Go(sift)
	}
	sift()
	other.Wait()
	return slices.DeleteFunc(sections, func(part section) bool { return part.clean })
}

// findNew is find for the input itself, and searches only its doubtful sections.
func (s *search) findNew(v view, from, to int) (found []match, opened int) {
	s.crossed = false
	for _, part := range s.doubtful(s.ctx, v.data) {
		if s.err != nil {
			break
		}
		inner := view{data: v.data[part.start:part.end], scope: between}
		if v.rest != nil && part.end > len(v.data)-cutUnit {
			inner.rest = func(at int) io.Reader { return v.from(part.start + at) }
		}
		matches, _ := s.find(inner, 0, len(inner.data))
		for _, m := range matches {
			m.Finding = m.moved(part.start)
			found = append(found, m)
		}
	}
	if !s.crossed {
		return found, 0
	}
	more, opened := s.find(v.within(across), from, to)
	return append(found, more...), opened
}

// isClean searches some JSON as its reader will see it, and as MaskJSON does: with its escapes undone.
func (s *search) isClean(data []byte) bool {
	s.err, s.crossed, s.expanded, s.credit = nil, false, 0, maxWork*len(data)
	s.buffers.window, _ = backslashCodec().decode(s.buffers.window[:0], data, len(data), true)
	found, _ := s.find(view{data: s.buffers.window, scope: between}, 0, len(s.buffers.window))
	return len(found) == 0 && s.err == nil && !s.crossed
}
