package graphql

import (
	"fmt"
	"os"
	"slices"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"
)

// LoadSchema reads GitHub's public schema.
func LoadSchema(file string) (*ast.Schema, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("read GitHub's schema (run make tools): %w", err)
	}
	document, err := parser.ParseSchemas(validator.Prelude, &ast.Source{Name: file, Input: string(text)})
	if err != nil {
		return nil, fmt.Errorf("parse GitHub's schema: %w", err)
	}
	undeprecateInherited(document.Definitions)
	schema, err := validator.ValidateSchemaDocument(document)
	if err != nil {
		return nil, fmt.Errorf("check GitHub's schema: %w", err)
	}
	if schema.Query == nil || schema.Mutation == nil {
		return nil, fmt.Errorf("%s is not GitHub's schema: it lacks queries or mutations", file)
	}
	return schema, nil
}

// undeprecateInherited fixes fields that are deprecated although their
// interface's is not. GitHub has them, and the validator refuses them.
func undeprecateInherited(definitions ast.DefinitionList) {
	for _, d := range definitions {
		for _, name := range d.Interfaces {
			parent := definitions.ForName(name)
			if parent == nil {
				continue // The validator says so.
			}
			for _, inherited := range parent.Fields {
				if own := d.Fields.ForName(inherited.Name); own != nil && !deprecated(inherited.Directives) {
					own.Directives = slices.DeleteFunc(own.Directives, func(d *ast.Directive) bool { return d.Name == "deprecated" })
				}
			}
		}
	}
}
