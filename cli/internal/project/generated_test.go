package project

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"cage.dev/cage/internal/goldentest"
)

const notice = "<!-- Written by \"make generate\". -->\n\n"

func TestGeneratedSchemaAndFieldsPage(t *testing.T) {
	file, fileErr := builtInSchema()
	crd, crdErr := readCRD()
	if fileErr != nil || crdErr != nil {
		t.Fatal(fileErr, crdErr)
	}
	editors := forEditors(file, "")
	editors.Schema, editors.Title = "http://json-schema.org/draft-07/schema#", FileName
	document, err := json.MarshalIndent(editors, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	goldentest.Generated(t, "../../../config/cage.schema.json", string(document)+"\n")

	var page strings.Builder
	version := crd.Spec.Versions[0]
	object := version.Schema.OpenAPIV3Schema
	spec := object.Properties["spec"]
	fmt.Fprintf(&page, "%s# %s and %s\n\n`%s/%s`. %s\n", notice, crd.Spec.Names.Kind, FileName, crd.Spec.Group, version.Name, cell(object.Description))
	for _, part := range []string{"spec", "status"} {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n%s", part, cell(object.Properties[part].Description), tableHead)
		writeFields(&page, "", object.Properties[part])
	}
	var absent, own []string
	for _, path := range paths(spec, "") {
		parent := path[:max(strings.LastIndex(path, "."), 0)]
		if inFile := paths(file, ""); !slices.Contains(inFile, path) && (parent == "" || slices.Contains(inFile, parent)) {
			absent = append(absent, "`"+path+"`")
		} else if ownOnly(path) != "" {
			own = append(own, "`"+path+"`")
		}
	}
	fmt.Fprintf(&page, "\n## %s\n\nIts keys are those of `spec`, without %s. Only your own configuration can set %s. It adds these:\n\n%s",
		FileName, strings.Join(absent, ", "), strings.Join(own, " and "), tableHead)
	added := schema{Properties: maps.Clone(file.Properties)}
	maps.DeleteFunc(added.Properties, func(key string, _ schema) bool { return slices.Contains(paths(spec, ""), key) })
	writeFields(&page, "", added)
	goldentest.Generated(t, "../../../docs/reference/fields.md", page.String())
}

const tableHead = "| Field | Type | Meaning |\n|---|---|---|\n"

func writeFields(page *strings.Builder, prefix string, object schema) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field, path := object.Properties[name], prefix+name
		inner, kind := field, field.Type
		switch {
		case field.Items != nil:
			inner, kind = *field.Items.Schema, "list of "+field.Items.Schema.Type
		case field.XIntOrString:
			kind = "quantity"
		}
		if slices.Contains(object.Required, name) {
			kind += ", required"
		}
		fmt.Fprintf(page, "| `%s` | %s | %s |\n", path, kind, cell(field.Description))
		if field.Items != nil {
			path += "[]"
		}
		if !slices.Contains([]string{"conditions", "tolerations", "imagePullSecrets"}, name) { // Kubernetes documents its own types.
			writeFields(page, path+".", inner)
		}
	}
}

func cell(text string) string {
	return strings.NewReplacer("*", `\*`, "|", `\|`).Replace(strings.Join(strings.Fields(text), " "))
}

// forEditors leaves out Kubernetes' extensions, closes each object, and adds the short forms.
func forEditors(s schema, path string) schema {
	out := schema{
		Type: s.Type, Enum: s.Enum, Pattern: s.Pattern, Required: s.Required, AdditionalProperties: s.AdditionalProperties,
		Minimum: s.Minimum, Maximum: s.Maximum, MinLength: s.MinLength, MaxLength: s.MaxLength, MaxItems: s.MaxItems,
	}
	if s.Items != nil {
		out.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(forEditors(*s.Items.Schema, path+"[]"))}
	}
	if s.Properties != nil {
		out.Properties, out.AdditionalProperties = map[string]schema{}, &apiextensionsv1.JSONSchemaPropsOrBool{}
		for key, field := range s.Properties {
			if ownOnly(join(path, key)) == "" {
				out.Properties[key] = forEditors(field, join(path, key))
			}
		}
	}
	scalar := schema{AnyOf: []schema{{Type: "string"}, {Type: "number"}, {Type: "boolean"}}}
	switch {
	case s.XIntOrString:
		out = schema{AnyOf: []schema{{Type: "string"}, {Type: "number"}}}
	case strings.HasSuffix(path, "env[].value"), strings.HasSuffix(path, "args[]"), strings.HasSuffix(path, "command[]"):
		out = scalar
	case shortKey(path) != "", isWords(path), path == "services[].ports[]":
		out = schema{AnyOf: []schema{{Type: "string"}, out}}
	case path == "setup":
		out = schema{AnyOf: []schema{out, {Type: "array"}}}
	case path == "services":
		out = schema{AnyOf: []schema{out, {Type: "object"}}}
	case isEnv(path):
		out = schema{AnyOf: []schema{{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &scalar}}, out}}
	}
	out.Description = strings.Join(strings.Fields(s.Description), " ")
	return out
}
