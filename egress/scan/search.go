package scan

import (
	"context"
	"fmt"
	"io"
)

// maxLayers is how many text encodings may lie on top of each other: three, and
// the JSON or URL that carries them.
const maxLayers = 4

// Work is counted in bytes that are searched, or that a rule reads in vain.
const (
	// maxWork is what each byte of input, or of a decompressed stream, pays for.
	maxWork  = 192
	freeWork = 1 << 20
	// attemptCost is the work of trying a rule at an anchor.
	attemptCost = 32
	// judgingRate is the work of judging each byte of a value.
	judgingRate = 2
)

// shortestRepeat is the length below which a view is searched sooner than it is looked up.
const shortestRepeat = 64

type search struct {
	*Scanner
	ctx    context.Context
	limits Body
	// expanded counts the bytes that decompression has given.
	expanded int64
	// credit is the work that the input so far still pays for.
	credit int
	// err is the first reason why the input cannot be vouched for.
	err error
	// crossed says that the start of something that can cross a barrier has been seen.
	crossed bool
	// repeats are the clean results of two decodings or more, since most orders of them give the same.
	repeats cleanTexts
	trial   trial
	windows windows
	buffers *buffers
}

// buffers are the memory of one scan, and then of another.
type buffers struct {
	window  []byte
	decoded [maxLayers][]byte
}

func (s *Scanner) newSearch(ctx context.Context, b Body) *search {
	b = b.withDefaults()
	return &search{Scanner: s, ctx: ctx, limits: b, windows: windows{max: b.MaxWindow}, credit: freeWork, buffers: s.spare.Get().(*buffers)}
}

func (s *search) close() { s.spare.Put(s.buffers) }

func (s *search) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *search) spend(work int) {
	if s.credit -= work; s.credit < 0 && s.err == nil {
		s.err = fmt.Errorf("%w: searching it takes over %d times the work of plain text", ErrExpansion, maxWork)
	}
}

// window returns the matches of v that start in [from, to) and are not allowed.
func (s *search) window(v view, from, to int) []match {
	found, _ := s.findPaid(v, from, to)
	return s.settle(found, from, to)
}

// findPaid is find for new input, which pays for more work.
func (s *search) findPaid(v view, from, to int) (found []match, opened int) {
	if s.credit += maxWork * len(v.data); s.limits.Resent && s.trims && v.nesting == 0 {
		return s.findNew(v, from, to)
	}
	return s.find(v, from, to)
}

// find returns all matches in v and in what it encodes. It opens only the
// compressed streams that start in [from, to), and says where the last one ended.
func (s *search) find(v view, from, to int) (found []match, opened int) {
	if v.scope != whole || !s.trims {
		found, opened = s.anchored(v, from, to)
		return s.encoded(found, v), opened
	}
	outer := s.crossed
	s.crossed = false
	found, opened = s.anchored(v, from, to)
	if found = s.encoded(found, v.within(between)); s.crossed {
		found = s.encoded(found, v.within(across))
	}
	s.crossed = outer
	return found, opened
}

// anchored is the part of find that decodes no text.
func (s *search) anchored(v view, from, to int) (found []match, opened int) {
	var last *compiledRule
	var lastEnd int
	s.spend(len(v.data))
	s.anchors().each(v.data, func(at int, a *anchor) {
		crosses := a.format != nil || a.rule != nil && a.rule.name == privateKeyRule
		switch {
		case s.credit < 0, v.scope == across && !crosses:
		case a.rule != nil && (a.rule != last || at >= lastEnd):
			s.trial.steps = attemptCost
			value, start, end := a.rule.match(&s.trial, v.data, at, len(a.text))
			s.crossed = s.crossed || crosses && end > at
			if last, lastEnd = a.rule, end; value == nil {
				s.spend(s.trial.steps)
			} else if !crosses || v.scope != between {
				found = append(found, newMatch(a.rule.name, a.rule.origin, value, start, end))
			}
		case a.exact != nil:
			found = append(found, newMatch(ExactPrefix+a.exact.Name, fromExact, v.data[at:at+len(a.text)], at, at+len(a.text)))
		case a.format != nil:
			// The rest of a header may be trimmed off or escaped. Only zlib is known by what stands before it.
			starts := a.format.starts(v.data, at)
			s.crossed = s.crossed || starts || len(a.text) > zlibMagic
			if starts && v.scope != between && at >= max(from, opened) && at < to {
				var inner []match
				inner, opened = s.embedded(v, at, a.format)
				found = append(found, inner...)
			}
		}
	})
	for _, p := range s.patterns {
		for _, at := range p.expr.FindAllIndex(v.data, -1) {
			if at[0] < at[1] {
				found = append(found, newMatch(p.name, fromPattern, v.data[at[0]:at[1]], at[0], at[1]))
			}
		}
	}
	return found, opened
}

// encoded searches all that v encodes, and adds to found.
func (s *search) encoded(found []match, v view) []match {
	for i := range s.codecs {
		if c := &s.codecs[i]; v.layers < maxLayers && (v.scope != across || !c.isRadix()) {
			found = s.decoded(found, v, c, 0, len(v.data))
		}
	}
	return found
}

// decoded searches every stretch of v.data[from:to] that c can read, and adds to found.
func (s *search) decoded(found []match, v view, c *codec, from, to int) []match {
	for from < to && s.err == nil {
		start, end := c.next(v.data[:to], from, s.shortest)
		if start == end {
			break
		}
		if v.scope == between && c.trim != nil && end-start > 2*trimGap {
			for first, last := c.trim(v.data[:end], start); first < last; first, last = c.trim(v.data[:end], last) {
				found = append(found, s.piece(v, c, first, last)...)
			}
		} else if !s.skims || c.barren == nil || !c.barren(v.data[start:end]) {
			for skipped, at := 0, start; skipped < c.alignments && at < end; skipped++ {
				found = append(found, s.piece(v, c, at, end)...)
				at += 1 + wrap(v.data[at+1:end]) // An alignment counts digits, and no line break.
			}
		}
		if c.narrower != nil {
			found = s.decoded(found, v, c.narrower, start, end)
		}
		from = end
	}
	return found
}

// piece decodes v.data[start:end] and searches the result.
func (s *search) piece(v view, c *codec, start, end int) []match {
	src := v.data[start:end]
	// The buffer is taken, since a stream within the piece may need one for the same layer.
	buffer := s.buffers.decoded[v.layers]
	s.buffers.decoded[v.layers] = nil
	data, _ := c.decode(buffer[:0], src, len(src), true)
	if len(data) < s.shortest {
		s.buffers.decoded[v.layers] = data
		return nil
	}
	inner := view{data: data, layers: v.layers + 1, nesting: v.nesting, scope: v.scope}
	if c.isRadix() {
		inner.scope = whole
	}
	if v.rest != nil && end > len(v.data)-cutUnit {
		outer := v // Only this copy goes to the heap.
		inner.rest = func(at int) io.Reader { return c.reader(outer.from(start), at) }
	}
	found := s.findOnce(inner)
	s.buffers.decoded[v.layers] = data
	c.locate(src, found)
	for i := range found {
		found[i].Finding, found[i].layers = found[i].moved(start), found[i].layers+1
	}
	return found
}

// findOnce is find for all of a decoded view, unless one just like it was clean.
func (s *search) findOnce(v view) []match {
	if !s.trims || v.layers < 2 || len(v.data) < shortestRepeat || v.rest != nil {
		found, _ := s.find(v, 0, len(v.data))
		return found
	}
	hash, outer := digestOf(v), s.crossed
	if s.repeats.has(hash) {
		return nil
	}
	s.crossed = false
	found, _ := s.find(v, 0, len(v.data))
	if len(found) == 0 && s.err == nil && !s.crossed {
		s.repeats.add(hash)
	}
	s.crossed = s.crossed || outer
	return found
}
