package scan

import (
	"bytes"
	"strings"
	"sync"
)

// longestKey bounds how far an expression reads from its anchor, which keeps the scan linear.
const longestKey = 1024

// rule is one vendor's format. Its name and the value that it picks make the
// fingerprints that users store, so neither may change.
type rule struct {
	name string
	// anchors are literals, one of which starts every match.
	anchors []string
	// tail follows the anchor. If it has a group, that alone is the value, and the anchor is its label.
	tail string
	// lead is how many characters before the anchor belong to the value.
	lead int
	// apart is set when the anchor is too common to stand for much. It holds the
	// characters that, next to a match, show it to be part of a longer word.
	apart string
	// harmless, if set, clears data[start:end] by its looks or its surroundings.
	harmless func(data []byte, start, end int) bool
	// read, if set, replaces all of the above but the anchors.
	read func(data []byte) (value []byte, length int)
}

type compiledRule struct {
	name    string
	anchors []string
	origin  origin
	// match tries the rule at data[at], where an anchor of that length stands.
	// Without a value, end says how far the same rule need not be tried again.
	match func(t *trial, data []byte, at, anchor int) (value []byte, start, end int)
}

var compiledRules = sync.OnceValue(func() []*compiledRule {
	all := importedRules()
	for origin, list := range map[origin][]rule{fromRule: rules(), fromPrefix: prefixRules(), fromLabel: labelRules()} {
		for _, r := range list {
			all = append(all, &compiledRule{r.name, r.anchors, origin, r.compile()})
		}
	}
	return all
})

func (r rule) compile() func(t *trial, data []byte, at, anchor int) ([]byte, int, int) {
	if r.read != nil {
		return func(t *trial, data []byte, at, _ int) ([]byte, int, int) {
			value, length := r.read(data[at:])
			t.steps += length
			return value, at, at + length
		}
	}
	// longest finds the value. shortest finds the part that has to look random,
	// so that a word written straight after a key does not make it an example.
	longest, shortest := mustShape(r.tail), mustShape(`(?U)`+r.tail)
	return func(t *trial, data []byte, at, anchor int) ([]byte, int, int) {
		first := at - r.lead
		if first < 0 || r.apart != "" && glued(data[max(first-2, 0):first], r.apart) || first < at && len(bytes.Trim(data[first:at], letters+"+/_-")) > 0 {
			return nil, at, at
		}
		text := data[first:min(at+longestKey, len(data))]
		from, to := t.run(shortest, text, r.lead+anchor)
		if to < 0 {
			return nil, at, at
		}
		if t.steps += judgingRate * to; Example(text[from:to]) {
			return nil, at, first + to/2
		}
		from, to = t.run(longest, text, r.lead+anchor)
		start, end := first+from, first+to
		if t.steps += judgingRate * to; r.apart != "" && glued(data[end:min(end+2, len(data))], r.apart) || r.harmless != nil && r.harmless(data, start, end) {
			return nil, at, at
		}
		return data[start:end], start, end
	}
}

// glued wants two characters, since decoding can leave a stray one beside a key.
func glued(neighbours []byte, alphabet string) bool {
	return len(neighbours) == 2 && strings.IndexByte(alphabet, neighbours[0]) >= 0 && strings.IndexByte(alphabet, neighbours[1]) >= 0
}
