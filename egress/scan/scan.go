// Package scan finds credentials in data that is about to leave a sandbox.
//
// One pass over the data looks for the literal anchors of all rules, and a
// rule's expression runs only where its anchor stands. Every stretch that could
// be encoded text or a compressed stream is then decoded and searched likewise.
package scan

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"cage.dev/cage/api/policy"
)

// Names of findings that no built-in rule gives.
const (
	// ExactPrefix and the credential's name make the rule of an exact value.
	ExactPrefix = "credential."
	// PatternPrefix and the pattern's name make the rule of a user's pattern.
	PatternPrefix = "pattern."
	// Unscannable is how Bytes reports data that expands or nests past the limits.
	Unscannable = "unscannable"
)

// AnyRule stands for the rule in the fingerprint of a value that only an imported rule, a rare prefix or a label gives away.
const AnyRule = "secret"

// ByValue reports whether a rule's findings have AnyRule in their fingerprints.
func ByValue(rule string) bool {
	return slices.ContainsFunc(compiledRules(), func(r *compiledRule) bool { return r.origin != fromRule && r.name == rule })
}

// MinExact is the length below which an exact value is not searched for, since
// it would turn up in ordinary data.
const MinExact = 8

// shortestKey is the length of the shortest text that a built-in rule matches.
const shortestKey = 20

// Options adds to the built-in rules.
type Options struct {
	Secrets policy.Secrets
	Exact   []Exact
}

// Exact is a credential whose value is known.
type Exact struct {
	Name  string
	Value string
}

// Finding is one secret. It never holds the value.
type Finding struct {
	Rule        string
	Fingerprint string
	// Start and End enclose, in the outermost input, the bytes that encode the
	// secret. For a secret in a compressed stream they enclose that stream, or
	// as much of a long one as was in view.
	Start, End int
}

// Scanner has fixed rules, and is safe for concurrent use.
type Scanner struct {
	// anchors is built by the first scan, since many a Scanner only checks its options.
	anchors  func() *index
	patterns []pattern
	waived   map[string]bool
	codecs   []codec
	// shortest is the length below which decoded text cannot hold a secret.
	shortest int
	// trims says that no secret of the options has a barrier in it.
	trims bool
	// skims says that each of them has a run of ASCII that barren would see.
	skims bool
	// spare holds *buffers between scans.
	spare sync.Pool
	clean cleanTexts
}

type pattern struct {
	name string
	expr *regexp.Regexp
}

// New compiles the built-in rules and those of opts.
func New(opts Options) (*Scanner, error) {
	s := &Scanner{waived: map[string]bool{}, shortest: shortestKey, trims: len(opts.Secrets.Patterns) == 0}
	s.skims = s.trims
	s.spare.New = func() any { return new(buffers) }
	var anchors []anchor
	spaces := false
	for _, e := range opts.Exact {
		if len(e.Value) < MinExact {
			continue
		}
		anchors = append(anchors, anchor{text: e.Value, exact: &e})
		s.shortest, s.trims = min(s.shortest, len(e.Value)), s.trims && !hasBarrier(e.Value)
		s.skims = s.skims && len(e.Value) >= shortestRun && !strings.ContainsFunc(e.Value, func(c rune) bool { return c > unicode.MaxASCII })
		spaces = spaces || strings.Contains(e.Value, " ")
	}
	for _, p := range opts.Secrets.Patterns {
		expr, err := regexp.Compile(p.Regex)
		if err != nil {
			return nil, fmt.Errorf("secret pattern %q: %w", p.Name, err)
		}
		if expr.MatchString("") {
			return nil, fmt.Errorf("secret pattern %q matches empty text, so it would match everything", p.Name)
		}
		s.patterns = append(s.patterns, pattern{PatternPrefix + p.Name, expr})
		s.shortest, spaces = MinExact, true
	}
	for _, fingerprint := range opts.Secrets.Waivers {
		s.waived[fingerprint] = true
	}
	s.codecs = codecs(spaces)
	s.anchors = sync.OnceValue(func() *index { return newIndex(append(builtInAnchors(), anchors...)) })
	return s, nil
}

func builtInAnchors() (anchors []anchor) {
	for _, r := range compiledRules() {
		for _, text := range r.anchors {
			anchors = append(anchors, anchor{text: text, anyCase: strings.HasPrefix(r.name, ImportedPrefix), rule: r})
		}
	}
	for _, f := range formats() {
		anchors = append(anchors, anchor{text: f.magic, format: &f})
	}
	return anchors
}

// Bytes returns every occurrence of a secret in data, in order. What it cannot
// read to the end within the default limits is a finding too, of rule Unscannable.
func (s *Scanner) Bytes(data []byte) []Finding {
	run := s.newSearch(context.Background(), Body{})
	defer run.close()
	return run.bytes(data)
}

func (s *search) bytes(data []byte) []Finding {
	var found []Finding
	s.err, s.credit = nil, freeWork
	for from := 0; from < len(data); from += windowStep {
		base, end := max(from-windowLead, 0), min(from+windowStep+windowOverlap, len(data))
		v, to := view{data: data[base:end]}, len(data)
		if end < len(data) {
			v.rest = func(at int) io.Reader { return bytes.NewReader(data[base+at:]) }
			to = from + windowStep
		}
		for _, m := range s.window(v, from-base, to-base) {
			found = append(found, m.moved(base))
		}
		if s.err != nil {
			if fingerprint := policy.Fingerprint(Unscannable, data); !s.waived[fingerprint] {
				found = append(found, Finding{Unscannable, fingerprint, 0, len(data)})
			}
			break
		}
		if end == len(data) {
			break
		}
	}
	return found
}
