package project

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxSize bounds a file in bytes, and also what its aliases expand to.
	MaxSize  = 128 << 10
	maxDepth = 16
)

// load turns bytes into a tree whose size and depth are bounded. An empty file is a null.
func (r reader) load(document []byte) (*yaml.Node, error) {
	whole := place{source: r.name}
	if len(document) > MaxSize {
		return nil, whole.errorf("it is larger than %d KiB", MaxSize>>10)
	}
	// A byte that is not UTF-8 does no harm in a comment. readText refuses it in a value.
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), document)
	if err != nil {
		return nil, whole.errorf("%w", err)
	}
	tree := &yaml.Node{}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			room := MaxSize
			return tree, r.measure(tree, 0, &room)
		case err != nil:
			return nil, whole.errorf("it is not YAML (%s); indent with spaces, not tabs or no-break spaces, and put a value that starts with * or holds a colon in quotes", strings.TrimPrefix(err.Error(), "yaml: "))
		case isNull(next.Content[0]):
		case !isNull(tree):
			return nil, r.at(&next).errorf(`a second document starts here: remove the "---"`)
		default:
			tree = next.Content[0]
		}
	}
}

func isNull(y *yaml.Node) bool { return y.ShortTag() == "!!null" }

// measure follows aliases, so that a small file cannot stand for a huge one.
func (r reader) measure(y *yaml.Node, depth int, room *int) error {
	if y.Alias != nil {
		y = y.Alias
	}
	switch *room -= len(y.Value) + 1; {
	case depth > maxDepth:
		return r.at(y).errorf("it is nested deeper than %d levels", maxDepth)
	case *room < 0:
		return r.at(y).errorf("its aliases expand to more than %d KiB", MaxSize>>10)
	}
	for _, child := range y.Content {
		if err := r.measure(child, depth+1, room); err != nil {
			return err
		}
	}
	return nil
}
