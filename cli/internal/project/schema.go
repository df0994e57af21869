package project

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"cage.dev/cage/api/profile"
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
	case "prices":
		return "a repository cannot say what a model costs: set it in ~/.config/cage/config.yaml"
	case "carry", "dotfiles", "copy":
		return "a repository cannot choose which of your files a sandbox gets: set it in ~/.config/cage/config.yaml"
	}
	return ""
}

// builtInSchema reads the CRD once. Nothing changes the result.
var builtInSchema = sync.OnceValues(fileSchema)

func readCRD() (definition apiextensionsv1.CustomResourceDefinition, err error) {
	document, err := config.Manifests.ReadFile(config.CRDFile)
	if err != nil {
		return definition, err
	}
	err = yaml.Unmarshal(document, &definition)
	return definition, err
}

// fileSchema is the spec's, less what belongs to one sandbox, plus what only the CLI reads.
func fileSchema() (schema, error) {
	definition, err := readCRD()
	if err != nil {
		return schema{}, fmt.Errorf("read the CRD: %w", err)
	}
	s := definition.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
	s.Description, s.Required = "The settings of a repository's cage sandboxes.", nil
	for _, key := range []string{"repo", "upstream", "branch", "suspended", "leases", "wake", "approvals"} {
		delete(s.Properties, key)
	}
	agent := s.Properties["agent"].Properties
	delete(agent, "stopAfterRun")
	delete(agent, "task")
	delete(agent, "profile") // It lists files to copy from the user's home folder.
	name := agent["name"]
	name.Description = "Name is " + profile.Listed() + ", none, or the name of a profile of yours. Default: claude."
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
	set := func(most int64, description string) schema {
		items := &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &schema{Type: "string"}}
		return schema{Type: "array", XListType: new("set"), MaxItems: &most, Items: items, Description: description + " Default: none."}
	}
	s.Properties["packages"] = set(images.MaxPackages, "Packages are Debian packages to add to the default image.")
	s.Properties["dotfiles"] = set(100, "Dotfiles are files and folders of your home folder that a new sandbox gets. Only in your own configuration.")
	s.Properties["copy"] = set(100, "Copy lists ignored files of your checkout, such as .env, that a new sandbox gets. Only in your own configuration.")
	s.Properties["carry"] = schema{
		Type: "boolean", Description: "Carry gives a new sandbox your agent's settings, as --carry does. Only in your own configuration. Default: false.",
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
