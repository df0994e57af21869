// Package project reads a repository's .cage.yaml and the user's own
// configuration, and lays them over each other. Both have the fields of an
// AgentSandbox's spec, and are checked against the CRD's own schema.
package project

import (
	"cage.dev/cage/api/v1alpha1"
)

const (
	// FileName is the project's file, at the top of its repository.
	FileName = ".cage.yaml"
	Version  = 1
)

// File is what a file sets. It never sets Repo or Branch.
type File struct {
	// Packages are Debian packages to add to the default image.
	Packages []string `json:"packages,omitempty"`
	Personal
	v1alpha1.AgentSandboxSpec
}

// Personal says which of the user's files a new sandbox gets. Only their own configuration sets it.
type Personal struct {
	Carry    bool     `json:"carry,omitempty"`
	Dotfiles []string `json:"dotfiles,omitempty"`
	Copy     []string `json:"copy,omitempty"`
}

// Layer is a file's settings, or those of several, each with the place that it came from.
type Layer struct {
	File
	root *node
}

// Parse reads a project's file. name is what errors call it.
func Parse(name string, document []byte) (*Layer, error) {
	return reader{name: name}.parse(document)
}

// ParseOwn reads the user's configuration, which may also set what no repository may.
func ParseOwn(name string, document []byte) (*Layer, error) {
	return reader{name: name, own: true}.parse(document)
}

func (r reader) parse(document []byte) (*Layer, error) {
	tree, err := r.load(document)
	if err != nil {
		return nil, err
	}
	if r.root, err = builtInSchema(); err != nil {
		return nil, err
	}
	root, err := r.read(tree, r.root, "")
	if err != nil {
		return nil, err
	}
	if root == nil {
		root = newObject(place{source: r.name})
	}
	delete(root.fields, "version")
	layer, err := newLayer(root)
	if err != nil {
		return nil, err
	}
	return layer, layer.check()
}

func newLayer(root *node) (*Layer, error) {
	file, err := decode[File](root)
	return &Layer{File: file, root: root}, err
}

func (l *Layer) Empty() bool { return len(l.root.fields) == 0 }

// Where names the place that set a field, such as Where("agent", "name"). An
// item of a list goes by its name or, if it has none, its text.
func (l *Layer) Where(path ...string) string {
	n := l.root
	for _, key := range path {
		if next := n.child(key); next != nil {
			n = next
		}
	}
	return n.at.String()
}
