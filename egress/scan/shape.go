package scan

import (
	"bytes"
	"regexp/syntax"
	"slices"
	"sync"
	"unicode/utf8"
)

// shape matches an expression at t.text[at], as package regexp would, at a twentieth of the cost.
// It returns where the match ends, or -1. It knows only ASCII, and never matches a barrier.
type shape func(t *trial, at int) (end int)

// trial is what shapes work on. They backtrack, so they count their steps against the limit of work.
type trial struct {
	text []byte
	// The last match of the expression's group is text[from:to].
	from, to int
	steps    int
}

// run returns the span of the group, or else of all that s matched from the start of text. to is -1 if it did not match.
func (t *trial) run(s shape, text []byte, at int) (from, to int) {
	t.text, t.from = text, -1
	end := s(t, at)
	if end < 0 || t.from < 0 {
		return 0, end
	}
	return t.from, t.to
}

// longestRepeat stands for no limit, in the repeat of more than a class.
const longestRepeat = 8

func mustParse(expression string) *syntax.Regexp {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		panic(err)
	}
	return tree
}

func mustShape(expression string) shape {
	return then(mustParse(expression), 1, func(_ *trial, at int) int { return at })
}

// then matches tree, and next after it. It notes the span of the group with that number.
func then(tree *syntax.Regexp, group int, next shape) shape {
	lazy := tree.Flags&syntax.NonGreedy != 0
	switch tree.Op {
	case syntax.OpLiteral:
		return literal([]byte(string(tree.Rune)), tree.Flags&syntax.FoldCase != 0, next)
	case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return classRun(classOf(tree), 1, 1, false, next)
	case syntax.OpConcat, syntax.OpEmptyMatch:
		for i := len(tree.Sub) - 1; i >= 0; i-- {
			next = then(tree.Sub[i], group, next)
		}
		return next
	case syntax.OpAlternate:
		choice := then(tree.Sub[0], group, next)
		for _, sub := range tree.Sub[1:] {
			choice = either(choice, then(sub, group, next))
		}
		return guarded(tree, choice)
	case syntax.OpCapture:
		if tree.Cap == group {
			return captured(tree.Sub[0], next)
		}
		return then(tree.Sub[0], group, next)
	case syntax.OpWordBoundary:
		return func(t *trial, at int) int {
			if (at > 0 && syntax.IsWordChar(rune(t.text[at-1]))) == (at < len(t.text) && syntax.IsWordChar(rune(t.text[at]))) {
				return -1
			}
			return next(t, at)
		}
	case syntax.OpQuest:
		return repeat(tree.Sub[0], 0, 1, lazy, next)
	case syntax.OpStar:
		return repeat(tree.Sub[0], 0, -1, lazy, next)
	case syntax.OpPlus:
		return repeat(tree.Sub[0], 1, -1, lazy, next)
	case syntax.OpRepeat:
		return repeat(tree.Sub[0], tree.Min, tree.Max, lazy, next)
	default: // The start or the end of the text, which a shape does not see.
		return func(*trial, int) int { return -1 }
	}
}

func literal(want []byte, anyCase bool, next shape) shape {
	possible := !hasBarrier(string(want))
	return func(t *trial, at int) int {
		if end := at + len(want); end <= len(t.text) && possible {
			if got := t.text[at:end]; got[0]|0x20 == want[0]|0x20 && (string(got) == string(want) || anyCase && bytes.EqualFold(got, want)) {
				return next(t, end)
			}
		}
		return -1
	}
}

func captured(tree *syntax.Regexp, next shape) shape {
	inner := then(tree, 0, func(t *trial, at int) int {
		t.to = at
		return next(t, at)
	})
	return func(t *trial, at int) int {
		end := inner(t, at)
		if end >= 0 {
			t.from = at
		}
		return end
	}
}

// guarded spares s, which matches tree, the places at which that cannot start.
func guarded(tree *syntax.Regexp, s shape) shape {
	first := new(class)
	if !addFirst(first, tree) {
		return s
	}
	return func(t *trial, at int) int {
		if at < len(t.text) && first[t.text[at]] {
			return s(t, at)
		}
		return -1
	}
}

// addFirst adds the bytes that a match of tree can start with, and reports whether it is sure to start with one.
func addFirst(to *class, tree *syntax.Regexp) bool {
	switch tree.Op {
	case syntax.OpLiteral:
		first := string(tree.Rune)[0]
		to[first], to[first^0x20] = true, true
		return true
	case syntax.OpCharClass:
		for b, in := range classOf(tree) {
			to[b] = to[b] || in
		}
		return true
	case syntax.OpAlternate:
		return !slices.ContainsFunc(tree.Sub, func(sub *syntax.Regexp) bool { return !addFirst(to, sub) })
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return addFirst(to, tree.Sub[0])
	default:
		return tree.Op == syntax.OpRepeat && tree.Min > 0 && addFirst(to, tree.Sub[0])
	}
}

func either(first, second shape) shape {
	return func(t *trial, at int) int {
		if end := first(t, at); end >= 0 {
			return end
		}
		t.steps++
		return second(t, at)
	}
}

// repeat matches tree from least to most times. A most of -1 is no limit.
func repeat(tree *syntax.Regexp, least, most int, lazy bool, next shape) shape {
	switch in := classOf(tree); {
	case in != nil:
		return classRun(in, least, most, lazy, next)
	case most < 0:
		most = least + longestRepeat
	case most == 0:
		return next
	}
	again := then(tree, 0, repeat(tree, least-1, most-1, lazy, next))
	switch {
	case least > 0:
		return again
	case lazy:
		return either(next, again)
	default:
		return either(again, next)
	}
}

// class says which bytes are in it.
type class = [256]bool

// classes holds each class once, since hundreds of rules share a few dozen.
var classes sync.Map

// classOf is nil unless tree is a class.
func classOf(tree *syntax.Regexp) *class {
	ranges, ok := map[syntax.Op][]rune{syntax.OpCharClass: tree.Rune, syntax.OpAnyChar: {0, '~'}, syntax.OpAnyCharNotNL: {0, '\t', '\v', '~'}}[tree.Op]
	if !ok {
		return nil
	}
	in := new(class)
	for i := 0; i < len(ranges); i += 2 {
		for b := ranges[i]; b <= min(ranges[i+1], utf8.RuneSelf-1); b++ {
			in[b] = !hasBarrier(string(b))
		}
	}
	shared, _ := classes.LoadOrStore(*in, in)
	return shared.(*class)
}

func classRun(in *class, least, most int, lazy bool, next shape) shape {
	return func(t *trial, at int) int {
		text := t.text
		if most >= 0 {
			text = text[:min(len(text), at+most)]
		}
		end, first := at, len(text)
		if lazy {
			first = min(first, at+least)
		}
		for end < first && in[text[end]] {
			end++
		}
		for t.steps += (end - at) / 4; end >= at+least; t.steps++ {
			if last := next(t, end); last >= 0 {
				return last
			}
			if !lazy {
				end--
			} else if end++; end > len(text) || !in[text[end-1]] {
				break
			}
		}
		return -1
	}
}
