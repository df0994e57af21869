package scan

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"cage.dev/cage/api/policy"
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

// cutUnit is more than the longest unit of any codec. The last cutUnit bytes of
// a view that was cut off may have been decoded from half a unit.
const cutUnit = 64

// view is a stretch of the input, or of something decoded from it.
type view struct {
	data []byte
	// rest is set when the stretch goes on past data. It reads from data[at] to the true end.
	rest func(at int) io.Reader
	// layers and nesting count the text encodings and the compressions removed so far.
	layers, nesting int
	scope           scope
}

// from reads from data[at] to the true end of the stretch.
func (v view) from(at int) io.Reader {
	if v.rest == nil {
		return bytes.NewReader(v.data[at:])
	}
	sure, rest := max(at, len(v.data)-cutUnit), v.rest
	return io.MultiReader(bytes.NewReader(v.data[at:sure]), &lazyReader{open: func() io.Reader { return rest(sure) }})
}

type lazyReader struct {
	open func() io.Reader
	r    io.Reader
}

func (l *lazyReader) Read(p []byte) (int, error) {
	if l.r == nil {
		l.r = l.open()
	}
	return l.r.Read(p)
}

// origin says what gave a match. Of several matches of one value, the lowest is reported.
type origin int

const (
	fromExact origin = iota
	fromRule
	fromPattern
	// Many rules of these two kinds can find one value, so theirs have a fingerprint of the value alone.
	fromPrefix
	fromLabel
	// fromStream marks a match in a compressed stream, whose span is not its own.
	fromStream
)

type match struct {
	Finding
	origin origin
	value  string
	// damaged says that its compressed stream did not end well.
	damaged bool
	// layers counts the encodings that were undone to see it.
	layers int
}

func newMatch(rule string, o origin, value []byte, start, end int) match {
	kind := rule
	if o >= fromPrefix {
		kind = AnyRule
	}
	return match{Finding{rule, policy.Fingerprint(kind, value), start, end}, o, string(value), false, 0}
}

// repeats reports whether m is mostly the secret of a surer rule, or of a longer match, once more.
func (m match) repeats(other match) bool {
	surer := other.origin < m.origin || other.origin == m.origin && other.End-other.Start > m.End-m.Start
	return surer && (m.origin == fromPrefix || m.origin == fromLabel) && 2*(min(m.End, other.End)-max(m.Start, other.Start)) > m.End-m.Start
}

func (m match) moved(by int) Finding {
	return Finding{m.Rule, m.Fingerprint, m.Start + by, m.End + by}
}

// shadows reports whether m is the secret of inner once more, seen in a block
// that the stream left uncompressed, and so cut short or run into the block's end.
func (m match) shadows(inner match) bool {
	return m.Rule == inner.Rule && m.origin != fromStream && m.Start < inner.End && m.Start > inner.Start &&
		(strings.HasPrefix(m.value, inner.value) || strings.HasPrefix(inner.value, m.value))
}

// garbles reports whether m comes from a wrong reading of the stream that holds right.
// Compressed bytes can look like escapes, so one stream may be opened both with and without them undone.
// This is a strict order, so one match always stays.
func (m match) garbles(right match) bool {
	return m.origin == fromStream && right.origin == fromStream && m.Start == right.Start && m.Rule == right.Rule && m.value != right.value &&
		(m.damaged && !right.damaged || m.damaged == right.damaged && strings.HasPrefix(right.value, m.value))
}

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

// settle sorts matches and keeps one for each occurrence. A key can be seen
// both before and after decoding, whole or cut short at an escape, and by
// several rules. Waivers apply last, so that one exception is enough.
func (s *search) settle(found []match, from, to int) []match {
	slices.SortFunc(found, func(a, b match) int {
		return cmp.Or(a.Start-b.Start, b.End-a.End, int(a.origin-b.origin), b.layers-a.layers, cmp.Compare(a.Fingerprint, b.Fingerprint), cmp.Compare(a.Rule, b.Rule))
	})
	if len(found) == 0 {
		return nil
	}
	var kept []match
	ruleEnd, valueEnd := map[string]int{}, map[string]int{}
	var unpacked []match // The latest matches from compressed streams.
	const enough = 16
	for i, m := range found {
		if near := found[max(i-enough, 0):min(i+enough, len(found))]; slices.ContainsFunc(near, m.garbles) || slices.ContainsFunc(near, m.repeats) {
			continue
		}
		if m.End <= valueEnd[m.value] || m.origin != fromStream && m.End <= ruleEnd[m.Rule] || slices.ContainsFunc(unpacked, m.shadows) {
			continue
		}
		valueEnd[m.value] = m.End
		if m.origin == fromStream {
			unpacked = append(unpacked[max(len(unpacked)-enough, 0):], m)
		} else {
			ruleEnd[m.Rule] = m.End
		}
		if m.Start >= from && m.Start < to && !s.waived[m.Fingerprint] {
			kept = append(kept, m)
		}
	}
	return kept
}
