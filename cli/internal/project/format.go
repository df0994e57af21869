package project

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"go.yaml.in/yaml/v3"
)

// keys lists the fields that are worth showing, the name first.
func (n *node) keys() []string {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(n.fields)), func(key string) bool { return n.fields[key].derived })
	if i := slices.Index(keys, "name"); i > 0 {
		keys = slices.Insert(slices.Delete(keys, i, i+1), 0, "name")
	}
	return keys
}

// Annotated formats the settings and the API's defaults as YAML, with a comment on each value that says where it came from.
func (l *Layer) Annotated() (string, error) {
	s, err := builtInSchema()
	if err != nil {
		return "", err
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(withDefaults(l.root, s).toYAML()); err != nil {
		return "", fmt.Errorf("format the settings: %w", err)
	}
	return text.String(), nil
}

// withDefaults returns a copy of n with what the API server would fill in.
func withDefaults(n *node, s schema) *node {
	full := *n
	full.items, full.fields = nil, maps.Clone(n.fields)
	for _, item := range n.items {
		full.items = append(full.items, withDefaults(item, *s.Items.Schema))
	}
	for key, field := range s.Properties {
		value := n.fields[key]
		if value == nil && field.Default != nil {
			value, _ = encode(json.RawMessage(field.Default.Raw), place{source: "default"}) // It was read as JSON.
		}
		if value != nil {
			full.fields[key] = withDefaults(value, field)
		}
	}
	return &full
}

func (n *node) toYAML() *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Tag: string(n.kind), Value: n.text}
	switch n.kind {
	case listKind:
		y.Kind = yaml.SequenceNode
		for _, item := range n.items {
			y.Content = append(y.Content, item.toYAML())
		}
	case objectKind:
		y.Kind = yaml.MappingNode
		for _, key := range n.keys() {
			y.Content = append(y.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: string(textKind), Value: key}, n.fields[key].toYAML())
		}
	}
	if len(y.Content) == 0 {
		if y.LineComment = n.at.String(); y.Kind != yaml.ScalarNode {
			y.Style = yaml.FlowStyle
		}
	}
	return y
}

// Same reports whether two layers mean the same, however they were written.
func Same(a, b *Layer) bool { return same(a.root, b.root) }

// Diff lists what differs, as lines that start with "- " or "+ ". It compares meanings and not
// bytes, and each line names its field in full, so that no comment or indent can disguise a change.
func Diff(before, after *Layer) []string {
	old, now := before.root.lines(""), after.root.lines("")
	var diff []string
	for _, op := range difflib.NewMatcherWithJunk(old, now, false, nil).GetOpCodes() {
		if op.Tag == 'e' {
			continue
		}
		for _, line := range old[op.I1:op.I2] {
			diff = append(diff, "- "+line)
		}
		for _, line := range now[op.J1:op.J2] {
			diff = append(diff, "+ "+line)
		}
	}
	return diff
}

func (n *node) lines(path string) (lines []string) {
	switch {
	case n.kind == objectKind:
		for _, key := range n.keys() {
			lines = append(lines, n.fields[key].lines(join(path, key))...)
		}
	case path == "services":
		for _, service := range n.items {
			lines = append(lines, service.lines(path+"["+service.identity()+"]")...)
		}
	case path == "setup":
		for line := range strings.Lines(n.text) {
			lines = append(lines, path+": "+strings.TrimSuffix(line, "\n"))
		}
	case len(n.items) > 0 && (n.items[0].kind == objectKind || !strings.HasPrefix(path, "services")):
		for _, item := range n.items {
			lines = append(lines, path+": "+item.inline())
		}
	default:
		lines = append(lines, path+": "+n.inline())
	}
	return lines
}

// inline formats a value on one line, and quotes any text that could pass for more than one value.
func (n *node) inline() string {
	var parts []string
	for _, item := range n.items {
		parts = append(parts, item.inline())
	}
	for _, key := range n.keys() {
		parts = append(parts, key+": "+n.fields[key].inline())
	}
	switch {
	case n.kind == listKind:
		return "[" + strings.Join(parts, ", ") + "]"
	case n.kind == objectKind:
		return "{" + strings.Join(parts, ", ") + "}"
	case n.text == "" || strings.ContainsAny(n.text, " ,{}[]\"\\\n"):
		return strconv.Quote(n.text)
	}
	return n.text
}
