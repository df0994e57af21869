package project

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/toolchain"
)

// reader checks a tree against the schema, and gives each value its canonical form.
type reader struct {
	name string
	// own says that the file is the user's, and not a repository's.
	own  bool
	root schema
}

func (r reader) at(y *yaml.Node) place { return place{r.name, y.Line} }

// read returns nil for a list or a section with nothing in it, as when all of it is commented out.
func (r reader) read(y *yaml.Node, s schema, path string) (*node, error) {
	if y.Alias != nil {
		y = y.Alias
	}
	single := s.Type != "object" && s.Type != "array"
	if isNull(y) && single && path != "setup" && !strings.HasSuffix(path, "env[].value") {
		return nil, r.at(y).errorf("%s has no value", path) // The default may be the loosest choice.
	} else if isNull(y) {
		return nil, nil
	}
	switch y, err := longForm(y, path); {
	case err != nil:
		return nil, r.at(y).errorf("%s: %w", path, err)
	case !strings.HasPrefix(y.ShortTag(), "!!") || y.ShortTag() == "!!binary":
		return nil, r.at(y).errorf("%s: cage reads no tags: put a value that starts with ! in quotes", path)
	case s.Type == "object" && y.Kind == yaml.MappingNode:
		return r.readObject(y, s, path)
	case s.Type == "array" && y.Kind == yaml.SequenceNode:
		return r.readList(y, s, path)
	case single && y.Kind == yaml.ScalarNode:
		n, err := readScalar(y.Value, s, path)
		if err != nil {
			return nil, r.at(y).errorf("%s: %w", path, err)
		}
		n.at = r.at(y)
		return n, nil
	default:
		return nil, r.wrongType(y, s, path)
	}
}

func (r reader) readObject(y *yaml.Node, s schema, path string) (*node, error) {
	if s.MaxProperties != nil && int64(len(y.Content)/2) > *s.MaxProperties {
		return nil, r.at(y).errorf("%s has more than %d keys", path, *s.MaxProperties)
	}
	n, lines := newObject(r.at(y)), map[string]int{}
	for pair := range slices.Chunk(y.Content, 2) {
		key, at := pair[0].Value, r.at(pair[0])
		if key == "environment" && isEnv(join(path, "env")) { // As in a compose file.
			key = "env"
		}
		if path == "tools" {
			key = toolchain.Name(key)
		}
		field, known := s.Properties[key]
		if s.AdditionalProperties != nil {
			field, known = *s.AdditionalProperties.Schema, true
		}
		switch why := ownOnly(join(path, key)); {
		case !known || pair[0].Kind != yaml.ScalarNode:
			return nil, at.errorf("unknown key %q: %s", plain.Clip(join(path, key), 80), r.suggestKey(s, path, key))
		case lines[key] > 0:
			return nil, at.errorf("%s is set twice: see line %d", join(path, key), lines[key])
		case why != "" && !r.own:
			return nil, at.errorf("%s: %s", join(path, key), why)
		}
		lines[key] = at.line
		value, err := r.read(pair[1], field, join(path, key))
		if err != nil {
			return nil, err
		}
		if path == "tools" {
			value.text = strings.TrimPrefix(strings.TrimSuffix(value.text, ".x"), "v")
			if err := v1alpha1.CheckTool(key, value.text); err != nil {
				return nil, at.errorf("tools: %w", err)
			}
		}
		if value != nil && (value.kind != objectKind || len(value.fields) > 0) {
			n.fields[key] = value
		}
	}
	for _, key := range s.Required {
		if n.fields[key] == nil {
			return nil, n.at.errorf("%s is missing", join(path, key))
		}
	}
	if shortKey(path) == "host" {
		return readRule(n)
	}
	return n, nil
}

func (r reader) readList(y *yaml.Node, s schema, path string) (*node, error) {
	if s.MaxItems != nil && int64(len(y.Content)) > *s.MaxItems {
		return nil, r.at(y).errorf("%s has more than %d items", path, *s.MaxItems)
	}
	n := &node{at: r.at(y), kind: listKind}
	for _, child := range y.Content {
		item, err := r.read(child, *s.Items.Schema, path+"[]")
		if err != nil {
			return nil, err
		}
		if item == nil {
			return nil, r.at(child).errorf("%s has an empty item", path)
		}
		switch twin := n.child(item.identity()); {
		case twin == nil || s.XListType == nil || *s.XListType == "atomic":
			n.items = append(n.items, item)
		case !same(twin, item):
			return nil, item.at.errorf("%s has this item twice, with different values: see line %d", path, twin.at.line)
		}
	}
	return n, nil
}

func (r reader) wrongType(y *yaml.Node, s schema, path string) error {
	found := "the text " + quote(y.Value)
	switch y.Kind {
	case yaml.SequenceNode:
		found = "a list"
	case yaml.MappingNode:
		found = "keys and values"
	}
	var want string
	switch keys := slices.Sorted(maps.Keys(s.Properties)); {
	case strings.HasSuffix(path, "env[]"):
		want = "NAME=VALUE, since cage copies nothing from your environment"
	case path == "tools":
		want = "names and versions, such as {node: 22, python: 3.12}"
	case s.Type == "array" && y.Kind == yaml.ScalarNode:
		want = "a list: write [" + quote(y.Value) + "]"
	case s.Type == "array":
		want = `a list: start each item with "- "`
	case s.Type == "object" && len(keys) > 0:
		want = "keys and values, among: " + strings.Join(keys, ", ")
	case s.Type == "object":
		want = "keys and values"
	default:
		want = "one value"
	}
	return r.at(y).errorf("%s is %s, and should be %s", cmp.Or(path, "the file"), found, want)
}

func quote(text string) string { return `"` + plain.Clip(text, 80) + `"` }

// suggestKey names a key that is spelled much like the unknown one, or else the same key in its right place.
func (r reader) suggestKey(s schema, path, key string) string {
	keys := slices.Sorted(maps.Keys(s.Properties))
	near, distance := nearest(key, keys)
	elsewhere := slices.DeleteFunc(paths(r.root, ""), func(p string) bool { return !strings.HasSuffix("."+p, "."+key) })
	if distance > 1 && len(elsewhere) > 0 {
		return "did you mean " + quote(slices.MinFunc(elsewhere, func(a, b string) int { return len(a) - len(b) })) + "?"
	}
	if distance <= 2 {
		return "did you mean " + quote(join(path, near)) + "?"
	}
	return "the nearest is " + quote(join(path, near)) + ", among: " + strings.Join(keys, ", ")
}

// nearest returns the choice that is spelled most like text, and by how many letters they differ.
func nearest(text string, choices []string) (best string, least int) {
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(fold(text[:min(len(text), 80)]), fold(choice)); best == "" || distance < least {
			best, least = choice, distance
		}
	}
	return best, least
}

// fold drops what people vary in a word: its letter case, hyphens, underscores and spaces.
func fold(text string) string {
	return strings.ToLower(strings.NewReplacer("-", "", "_", "", " ", "").Replace(text))
}
