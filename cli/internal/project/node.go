package project

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// place is where a value was written. A flag or a default has no line.
type place struct {
	source string
	line   int
}

func (p place) String() string {
	if p.line == 0 {
		return p.source
	}
	return p.source + ":" + strconv.Itoa(p.line)
}

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// kind is YAML's tag for a type.
type kind string

const (
	textKind   kind = "!!str"
	numberKind kind = "!!int"
	truthKind  kind = "!!bool"
	listKind   kind = "!!seq"
	objectKind kind = "!!map"
)

// node is a value in its one canonical form.
type node struct {
	at     place
	kind   kind
	text   string
	items  []*node
	fields map[string]*node
	// derived marks a name that cage made up, which nobody needs to read.
	derived bool
}

func newText(at place, text string) *node { return &node{at: at, kind: textKind, text: text} }

func newObject(at place) *node { return &node{at: at, kind: objectKind, fields: map[string]*node{}} }

// child is a field, or the item of that name or text. It is nil if there is none, or if n is nil.
func (n *node) child(key string) *node {
	if n == nil {
		return nil
	}
	if i := slices.IndexFunc(n.items, func(item *node) bool { return item.identity() == key }); i >= 0 {
		return n.items[i]
	}
	return n.fields[key]
}

// list is the items of n, which may be nil.
func (n *node) list() []*node {
	if n == nil {
		return nil
	}
	return n.items
}

// identity tells the items of a list apart.
func (n *node) identity() string {
	for _, key := range []string{"name", "fingerprint"} {
		if field := n.fields[key]; field != nil {
			return field.text
		}
	}
	return n.text
}

func (n *node) MarshalJSON() ([]byte, error) {
	switch n.kind {
	case objectKind:
		return json.Marshal(n.fields)
	case listKind:
		return json.Marshal(append([]*node{}, n.items...))
	case textKind:
		return json.Marshal(n.text)
	}
	return []byte(n.text), nil
}

// decode turns n into one of the API's types.
func decode[T any](n *node) (T, error) {
	var value T
	document, err := json.Marshal(n)
	if err == nil {
		err = json.Unmarshal(document, &value)
	}
	if err != nil {
		return value, n.at.errorf("%w", err)
	}
	return value, nil
}

// encode is the reverse of decode. All of the result comes from one place.
func encode[T any](value T, at place) (*node, error) {
	document, err := json.Marshal(value)
	var tree yaml.Node
	if err == nil {
		err = yaml.Unmarshal(document, &tree)
	}
	if err != nil {
		return nil, at.errorf("%w", err)
	}
	return fromYAML(tree.Content[0], at), nil
}

func fromYAML(y *yaml.Node, at place) *node {
	n := &node{at: at, kind: kind(y.ShortTag()), text: y.Value}
	if n.kind == objectKind {
		n.fields = map[string]*node{}
		for pair := range slices.Chunk(y.Content, 2) {
			n.fields[pair[0].Value] = fromYAML(pair[1], at)
		}
		return n
	}
	for _, item := range y.Content {
		n.items = append(n.items, fromYAML(item, at))
	}
	return n
}

func same(a, b *node) bool {
	return a.text == b.text && slices.EqualFunc(a.items, b.items, same) && maps.EqualFunc(a.fields, b.fields, same)
}
