package scan

import "bytes"

// Keywords returns a function that finds all words in one pass over a text, in any case of ASCII's letters.
// It visits them in the order of their starts. A word has at least two bytes.
func Keywords(words []string) func(text []byte, visit func(at int, word string)) {
	anchors := make([]anchor, len(words))
	for i, word := range words {
		anchors[i] = anchor{text: word, anyCase: true}
	}
	x := newIndex(anchors)
	return func(text []byte, visit func(at int, word string)) {
		x.each(text, func(at int, a *anchor) {
			if bytes.EqualFold(text[at:at+len(a.text)], []byte(a.text)) {
				visit(at, a.text)
			}
		})
	}
}
