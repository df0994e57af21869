package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
)

// The default limits.
const (
	DefaultMaxBytes    = 256 << 20
	DefaultMaxExpanded = 1 << 30
	DefaultMaxNesting  = 4
	DefaultMaxWindow   = 16 << 20
	DefaultMaxFindings = 100
)

// Input is searched in windows. Each reports the secrets that start in its
// windowStep bytes, and sees enough on both sides to read them whole.
const (
	windowLead    = 4 << 10
	windowStep    = 512 << 10
	windowOverlap = 64 << 10
)

// The reasons why a body cannot be scanned. Their texts never quote the input.
var (
	ErrUnknownEncoding = errors.New("its encoding is not one that can be scanned")
	ErrMalformed       = errors.New("it is not valid in its stated encoding")
	ErrTooLarge        = errors.New("it is too large to scan")
	ErrExpansion       = errors.New("it expands too far to scan")
)

// Body describes a stream. A zero limit means the default.
type Body struct {
	// ContentEncoding holds the values of all such headers, joined by commas.
	ContentEncoding string
	ContentType     string
	// Resent says that the stream is known to be JSON, and is likely to have much of earlier ones in it, as the calls of a
	// conversation do. The scanner then remembers which parts were clean, and takes a backslash for the escape that it is.
	Resent bool
	// MaxBytes limits the stream as it is sent.
	MaxBytes int64
	// MaxExpanded limits the sum of all that is decompressed from it.
	MaxExpanded int64
	// MaxNesting limits compressed streams within each other.
	MaxNesting int
	// MaxWindow limits the memory that one zstd or xz stream may ask for.
	MaxWindow uint32
	// MaxFindings ends the scan early.
	MaxFindings int
}

func (b Body) withDefaults() Body {
	b.MaxBytes = cmp.Or(b.MaxBytes, DefaultMaxBytes)
	b.MaxExpanded = cmp.Or(b.MaxExpanded, DefaultMaxExpanded)
	b.MaxNesting = cmp.Or(b.MaxNesting, DefaultMaxNesting)
	b.MaxWindow = cmp.Or(b.MaxWindow, DefaultMaxWindow)
	b.MaxFindings = cmp.Or(b.MaxFindings, DefaultMaxFindings)
	return b
}

// Stream returns the first occurrence of each secret in r. The stream is clean,
// and has been read to its end, only if there is neither a finding nor an error.
// An error is r's own, ctx's, a failure of the temporary folder, or wraps one
// of this package's. Memory use does not grow with the stream.
func (s *Scanner) Stream(ctx context.Context, r io.Reader, b Body) ([]Finding, error) {
	declared, err := parseEnvelope(b.ContentEncoding, b.ContentType)
	if err != nil {
		return nil, err
	}
	run := s.newSearch(ctx, b)
	defer run.close()
	var size int64
	matches, err := run.stream(meter{r, func(n int) error {
		if size += int64(n); size > run.limits.MaxBytes {
			return fmt.Errorf("%w: the limit is %s", ErrTooLarge, mebibytes(run.limits.MaxBytes))
		}
		return nil
	}}, view{}, declared)
	var found []Finding
	for _, m := range matches {
		found = append(found, m.Finding)
	}
	if err != nil {
		return found, err
	}
	return found, run.err
}

func mebibytes(n int64) string {
	if n%(1<<20) != 0 {
		return fmt.Sprintf("%d bytes", n)
	}
	return fmt.Sprintf("%d MiB", n>>20)
}

// meter lets count end a stream.
type meter struct {
	r     io.Reader
	count func(n int) error
}

func (m meter) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	if over := m.count(n); over != nil {
		return n, over
	}
	return n, err
}

// stream searches r, at the depth of outer, window by window. It returns r's
// error, having searched all that came before it; other failures go to s.err.
func (s *search) stream(r io.Reader, outer view, declared envelope) ([]match, error) {
	src := &source{r: r, fail: s.fail}
	defer src.close()
	var found []match
	buffer := s.buffers.window[:0]
	s.buffers.window = nil // A stream within this one needs its own.
	defer func() { s.buffers.window = buffer }()
	seen := map[string]bool{}
	base, from, opened := 0, 0, 0
	for s.err == nil {
		var err error
		buffer, err = fill(buffer, src, from+windowStep+windowOverlap)
		v, to := view{data: buffer, layers: outer.layers, nesting: outer.nesting}, len(buffer)
		if err == nil {
			v.rest, to = src.after(buffer), from+windowStep
		}
		var matches []match
		if base == 0 && len(declared.codings) > 0 && len(buffer) > 0 {
			matches, opened = s.declared(v, declared)
		} else if len(declared.codings) == 0 && declared.boundary != "" {
			matches = s.parts(v, from, to, declared.boundary)
		}
		more, end := s.findPaid(v, max(from, opened-base), to)
		opened = max(opened, base+end)
		for _, m := range s.settle(append(matches, more...), from, to) {
			if !seen[m.Fingerprint] {
				seen[m.Fingerprint], m.Finding = true, m.moved(base)
				if found = append(found, m); len(found) == s.limits.MaxFindings {
					return found, nil
				}
			}
		}
		if err == io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
			break
		} else if err != nil {
			return found, err
		}
		s.fail(s.ctx.Err())
		base, from = base+to-windowLead, windowLead
		buffer = buffer[:copy(buffer, buffer[to-windowLead:])]
	}
	return found, nil
}

// fill reads until buffer has size bytes. It grows the buffer as data arrives, since most streams are short.
func fill(buffer []byte, r io.Reader, size int) ([]byte, error) {
	for len(buffer) < size {
		if len(buffer) == cap(buffer) {
			buffer = append(make([]byte, 0, min(max(4*len(buffer), 2<<10), size+windowLead)), buffer...)
		}
		n, err := r.Read(buffer[len(buffer):min(cap(buffer), size)])
		if buffer = buffer[:len(buffer)+n]; err != nil {
			return buffer, err
		}
	}
	return buffer, nil
}
