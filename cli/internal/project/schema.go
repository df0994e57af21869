package project

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/config"
)

// schema describes a value. A path names one as in "network.allow[].host".
type schema = apiextensionsv1.JSONSchemaProps

// ownOnly gives the reason why a repository's file cannot set the field at path, or "".
func ownOnly(path string) string {
	switch path {
	case "secrets.waivers":
		return `nothing in a repository can switch a finding off: use "cage allow-secret"`
	case "pod.imagePullSecrets":
		return "a pull secret is a credential, and is granted to no repository: name it in your own configuration"
	}
	return ""
}

// builtInSchema reads the CRD once. Nothing changes the result.
var builtInSchema = sync.OnceValues(func() (schema, error) {
	crd, err := config.Manifests.ReadFile(config.CRDFile)
	if err != nil {
		return schema{}, err
	}
	return fileSchema(crd)
})

// fileSchema is the spec's, less what belongs to one sandbox, plus what only the CLI reads.
func fileSchema(crd []byte) (schema, error) {
	var definition apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(crd, &definition); err != nil {
		return schema{}, fmt.Errorf("read the CRD: %w", err)
	}
	s := definition.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
	s.Description, s.Required = "The settings of a repository's cage sandboxes.", nil
	for _, key := range []string{"repo", "branch", "suspended", "leases"} {
		delete(s.Properties, key)
	}
	agent := s.Properties["agent"].Properties
	delete(agent, "stopAfterRun")
	delete(agent, "profile") // It lists files to copy from the person's home folder.
	name := agent["name"]
	name.Description = "Name is claude, codex, gemini, none, or the name of a profile of yours. Default: claude."
	agent["name"] = name
	for _, list := range []string{"allow", "deny"} {
		rule := s.Properties["network"].Properties[list].Items.Schema
		host := rule.Properties["host"]
		host.Pattern, host.MaxLength = "", nil // It may be a URL.
		rule.Properties["host"], rule.Required = host, []string{"host"}
	}
	s.Properties["version"] = schema{
		Type: "integer", Minimum: new(1.0), Maximum: new(float64(Version)),
		Description: "Version is the file's format. Default: 1.",
	}
	s.Properties["packages"] = schema{
		Type: "array", XListType: new("set"), MaxItems: new(int64(images.MaxPackages)),
		Items:       &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &schema{Type: "string"}},
		Description: "Packages are Debian packages to add to the default image. Default: none.",
	}
	return s, nil
}

// paths lists the path of every field below s.
func paths(s schema, path string) []string {
	if s.Items != nil {
		return paths(*s.Items.Schema, path+"[]")
	}
	var all []string
	for key, field := range s.Properties {
		all = append(append(all, join(path, key)), paths(field, join(path, key))...)
	}
	slices.Sort(all)
	return all
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

// JSONSchema describes a project's file to editors, given the CRD.
func JSONSchema(crd []byte) ([]byte, error) {
	s, err := fileSchema(crd)
	if err != nil {
		return nil, err
	}
	s = forEditors(s, "")
	s.Schema, s.Title = "http://json-schema.org/draft-07/schema#", FileName
	document, err := json.MarshalIndent(s, "", "  ")
	return append(document, '\n'), err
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
	case shortKey(path) != "":
		out = schema{AnyOf: []schema{{Type: "string"}, out}}
	case isEnv(path):
		out = schema{AnyOf: []schema{{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &scalar}}, out}}
	}
	out.Description = strings.Join(strings.Fields(s.Description), " ")
	return out
}
