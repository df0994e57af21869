// Package inspect judges one object of a push. It unpacks archives within
// limits, and puts every part before the egress's rules and a Detector.
package inspect

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/metrics"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gate/wire"
	"cage.dev/cage/egress/scan"
)

type Limits struct {
	// Depth counts archives and compressions within each other; a .tar.gz is two.
	Depth int
	// Expanded is the sum of the sizes of all entries, at all depths.
	Expanded int64
	Entries  int
	Findings int
}

// DefaultLimits returns the limits that cage-gate runs with.
func DefaultLimits() Limits {
	return Limits{Depth: 8, Expanded: 2 << 30, Entries: 200_000, Findings: 10_000}
}

// Hit is a secret that a Detector found.
type Hit struct {
	Rule string
	// Value makes the fingerprint. It holds all parts of a credential that has several.
	Value []byte
	// Text is the part of Value that is most likely to stand in the input as it is.
	Text []byte
	// Secrets are the parts of Value that are no ID or address.
	Secrets []string
}

// Detector searches a piece of text, which it must not change.
type Detector func(text []byte) []Hit

// Inspector is a wire.Judge.
type Inspector struct {
	detect  Detector
	limits  Limits
	scanner *scan.Scanner
}

// New returns an Inspector that judges nothing until it has rules.
func New(detect Detector, limits Limits) *Inspector {
	return &Inspector{detect: detect, limits: limits}
}

// SetRules replaces the rules. After an error there are none.
func (i *Inspector) SetRules(rules scan.Options) (err error) {
	i.scanner, err = scan.New(rules)
	return err
}

// Judge reads object to its end and reports each distinct secret once.
func (i *Inspector) Judge(name string, object io.Reader, progress func()) (wire.Verdict, error) {
	if i.scanner == nil {
		return wire.Verdict{}, errors.New("it has no rules")
	}
	whole, err := spool(object)
	if err != nil {
		return wire.Verdict{}, err
	}
	defer whole.close()
	w := &walk{Inspector: i, progress: progress, seen: map[string]bool{}}
	var over limitError
	if err := w.visit(place{name: name}, whole); errors.As(err, &over) {
		w.verdict.Unscannable = &wire.Unscannable{Cause: string(over)}
	} else if err != nil {
		return wire.Verdict{}, err
	}
	if u := w.verdict.Unscannable; u != nil {
		sum := sha256.New()
		if _, err := io.Copy(sum, whole.reader()); err != nil {
			return wire.Verdict{}, err
		}
		u.Fingerprint = policy.Fingerprint(scan.Unscannable, sum.Sum(nil))
	}
	return w.verdict, nil
}

// limitError ends the walk of an object.
type limitError string

func (e limitError) Error() string { return string(e) }

// walk is the state of one object's inspection.
type walk struct {
	*Inspector
	progress func()
	verdict  wire.Verdict
	// seen holds the fingerprints that have been reported.
	seen                 map[string]bool
	expanded, unreported int64
	entries, suspected   int
}

// place says where in the object some content is.
type place struct {
	name, path string
	depth      int
}

// visit judges content. An archive's own bytes count too, for its comments and
// whatever its index leaves out, but come last: its entries give the better places.
func (w *walk) visit(at place, c content) error {
	f, err := identify(at.name, c)
	if err != nil {
		return err
	}
	if f != nil {
		if err := w.unpack(at, c, f); err != nil {
			return err
		}
		c = c.without(f.stored)
	}
	return w.search(at.path, c)
}

// unpack visits the entries of an archive. One that cannot be read is noted,
// and the others are still searched, since the user may allow the note.
func (w *walk) unpack(at place, c content, f *format) (fatal error) {
	if at.depth == w.limits.Depth {
		w.note(at.path, fmt.Sprintf("archives are nested more than %d deep", w.limits.Depth))
		return nil
	}
	defer func() {
		if recover() != nil { // The rar library does this on a header that is too short.
			w.note(at.path, fmt.Sprintf("it is %s data that cannot be unpacked", f.name))
		}
	}()
	err := f.entries(c.reader(), func(name string, open func() (io.ReadCloser, error)) bool {
		fatal = w.entry(at, f, name, open)
		return fatal == nil
	})
	if fatal == nil && err != nil {
		w.unreadable(at.path, f, err)
	}
	return fatal
}

func (w *walk) entry(outer place, f *format, name string, open func() (io.ReadCloser, error)) error {
	if w.entries++; w.entries > w.limits.Entries {
		return limitError(fmt.Sprintf("it holds more than %d entries", w.limits.Entries))
	}
	collectGarbage()
	at := place{name, outer.path, outer.depth + 1}
	if name != "" {
		before := w.suspected
		if err := w.search(outer.path, inMemory([]byte(name))); err != nil {
			return err
		}
		if at.path != "" {
			at.path += "!"
		}
		if w.suspected > before {
			at.path += "(a name that holds a secret)"
		} else {
			at.path += plain.Clip(name, 200)
		}
	}
	r, err := open()
	if err != nil {
		w.unreadable(at.path, f, err)
		return nil
	}
	defer r.Close()
	source := &entryReader{r: r, walk: w}
	c, err := spool(source)
	if err != nil {
		return err
	}
	defer c.close()
	if source.damage != nil {
		w.unreadable(at.path, f, source.damage)
	}
	return w.visit(at, c)
}

// entryReader charges an entry to the limit on expansion, and ends it where it is damaged.
type entryReader struct {
	r      io.Reader
	walk   *walk
	damage error
}

func (e *entryReader) Read(p []byte) (int, error) {
	n, err := e.r.Read(p)
	e.walk.worked(n)
	if e.walk.expanded += int64(n); e.walk.expanded > e.walk.limits.Expanded {
		return n, limitError(fmt.Sprintf("it expands to more than %d MiB", e.walk.limits.Expanded>>20))
	}
	if err != nil && err != io.EOF {
		e.damage, err = err, io.EOF
	}
	return n, err
}

// unreadable leaves out the library's words, which may quote the content.
func (w *walk) unreadable(path string, f *format, err error) {
	switch {
	case f.guessed:
	case errors.Is(err, errors.ErrUnsupported):
		w.note(path, fmt.Sprintf("it is %s data, which cannot be unpacked", f.name))
	case isEncrypted(err):
		w.note(path, fmt.Sprintf("it is encrypted %s data", f.name))
	default:
		w.note(path, fmt.Sprintf("it is %s data that is damaged, or uses a feature that cannot be read", f.name))
	}
}

func (w *walk) note(path, cause string) {
	if w.verdict.Unscannable == nil {
		w.verdict.Unscannable = &wire.Unscannable{Cause: cause, Path: path}
	}
}

// worked reports progress once for each MiB.
func (w *walk) worked(n int) {
	if w.unreported += int64(n); w.unreported >= 1<<20 {
		w.unreported = 0
		w.progress()
	}
}

func (w *walk) report(f wire.Finding) error {
	if w.suspected++; w.seen[f.Fingerprint] {
		return nil
	}
	if len(w.verdict.Findings) == w.limits.Findings {
		return limitError(fmt.Sprintf("it holds more than %d secrets", w.limits.Findings))
	}
	w.seen[f.Fingerprint] = true
	w.verdict.Findings = append(w.verdict.Findings, f)
	return nil
}

// collectGarbage waits for the collector when the heap is past its goal. Each
// entry can ask for a window of megabytes, and the runtime lets such a loop outrun it.
func collectGarbage() {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/goal:bytes"}}
	if metrics.Read(heap); heap[0].Value.Uint64() > heap[1].Value.Uint64() {
		runtime.GC()
	}
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }
