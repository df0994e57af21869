package goldentest

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
)

// released has a document of each released format. The release's own types wrote it, with
// every field set, so it also lists the fields that the release's programs accept. Never edit one.
//
//go:embed released
var released embed.FS

// OpensWhole checks that T has every field of a released document, and keeps its value.
func OpensWhole[T any](t *testing.T, name string) {
	t.Helper()
	var value T
	decoder := json.NewDecoder(bytes.NewReader(read(t, name)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("the released %s: %v", name, err)
	}
	again, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	now := leaves(t, again)
	for path, want := range leaves(t, read(t, name)) {
		if now[path] != want {
			t.Errorf("the released %s has %s = %s, and it comes back as %q", name, path, want, now[path])
		}
	}
}

// NewFields lists the fields of document that the released format lacks.
func NewFields(t *testing.T, name string, document []byte) []string {
	t.Helper()
	known := leaves(t, read(t, name))
	return slices.DeleteFunc(slices.Sorted(maps.Keys(leaves(t, document))), func(path string) bool { return known[path] != "" })
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	document, err := released.ReadFile("released/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return document
}

// leaves maps each field's path to its value. An object or a list has its brackets, and a list's items share a path.
func leaves(t *testing.T, document []byte) map[string]string {
	t.Helper()
	found := map[string]string{}
	var walk func(path string, value json.RawMessage)
	walk = func(path string, value json.RawMessage) {
		var fields map[string]json.RawMessage
		var items []json.RawMessage
		switch {
		case value[0] == '{' && json.Unmarshal(value, &fields) == nil:
			found[path] = "{}"
			for key, field := range fields {
				walk(fmt.Sprintf("%s.%s", path, key), field)
			}
		case value[0] == '[' && json.Unmarshal(value, &items) == nil:
			found[path] = "[]"
			for _, item := range items {
				walk(path+"[]", item)
			}
		default:
			found[path] = string(value)
		}
	}
	if !json.Valid(document) {
		t.Fatalf("not JSON: %s", document)
	}
	walk("", bytes.TrimSpace(document))
	return found
}
