// Package toolchain reads from a project's files which tools it needs, how its dependencies are installed and
// how it is tested. A new sandbox does what it finds, and "cage init" writes it down. Nothing is run.
package toolchain

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cage.dev/cage/api/plain"
)

const (
	maxFile  = 32 << 20
	maxParts = 16
)

// Project is what a repository's files say.
type Project struct {
	Tools []Tool
	Parts []Part
	// Skipped says what was seen and not used, one line each.
	Skipped []string
}

// Tool is one that mise installs.
type Tool struct {
	Name, Version string
	// File asks for that version. It is empty if the version is cage's choice.
	File string
}

// Part is a folder that one package manager looks after.
type Part struct {
	// File shows which one.
	File string
	// Install and Test are shell commands for the top of the repository. Test may be empty.
	Install, Test string
	// Tools names those that the commands need.
	Tools []string
}

// folder is one folder of a project.
type folder struct {
	files fs.FS
	dir   string
}

func (f folder) path(name string) string { return path.Join(f.dir, name) }

func (f folder) has(name string) bool {
	_, err := fs.Stat(f.files, f.path(name))
	return err == nil
}

// text is empty for all but an ordinary file of a size that makes sense.
func (f folder) text(name string) string {
	if info, err := fs.Stat(f.files, f.path(name)); err != nil || !info.Mode().IsRegular() || info.Size() > maxFile {
		return ""
	}
	content, _ := fs.ReadFile(f.files, f.path(name))
	content, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return strings.ReplaceAll(string(content), "\r", "")
}

// command makes a command for f one for the top of the repository.
func (f folder) command(command string) string {
	if f.dir == "." || command == "" {
		return command
	}
	return "(" + plain.Command("cd", "./"+f.dir) + " && " + command + ")"
}

// Read looks at the top of a repository and, for the languages that it does not have, one folder down.
func Read(files fs.FS) Project {
	var p Project
	top := folder{files, "."}
	atTop := p.read(top, nil)
	entries, _ := fs.ReadDir(files, ".") // Nothing is found in a folder that cannot be read.
	aside := strings.Fields("doc docs example examples test tests testdata fixtures vendor third_party node_modules target build dist venv")
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() && name[0] != '.' && !slices.Contains(aside, name) && plain.Line(name) == name && len(p.Parts) < maxParts {
			p.read(folder{files, name}, atTop)
		}
	}
	for _, part := range p.Parts {
		for _, name := range part.Tools {
			if version := UsualVersion(name); version != "" && p.Version(name) == "" {
				p.Tools = append(p.Tools, Tool{Name: name, Version: version})
			}
		}
	}
	return p
}

// read adds what one folder asks for, and returns the languages that it has.
func (p *Project) read(f folder, known []string) (languages []string) {
	for _, language := range managers() {
		i := slices.IndexFunc(language.managers, func(m manager) bool { return m.manages(f) })
		if i < 0 || slices.Contains(known, language.name) {
			continue
		}
		m := language.managers[i]
		install, test := m.commands(f)
		part := Part{File: f.path(m.file), Install: f.command(install), Test: f.command(test), Tools: []string{language.name}}
		if m.tool != "" {
			part.Tools = append(part.Tools, m.tool)
		}
		p.Parts, languages = append(p.Parts, part), append(languages, language.name)
	}
	if f.dir == "." || len(languages) > 0 {
		p.readVersions(f)
	}
	return languages
}

// Version returns that of a tool, or "" if the project does not need it.
func (p Project) Version(tool string) string {
	if i := slices.IndexFunc(p.Tools, func(t Tool) bool { return t.Name == tool }); i >= 0 {
		return p.Tools[i].Version
	}
	return ""
}

// Install is a script that installs the dependencies. Each command is quick when they are there already.
func (p Project) Install() string {
	var script strings.Builder
	for _, part := range p.Parts {
		script.WriteString(part.Install + "\n")
	}
	return script.String()
}

// Test is a command that runs every part's tests, or "".
func (p Project) Test() string {
	var commands []string
	for _, part := range p.Parts {
		if part.Test != "" {
			commands = append(commands, part.Test)
		}
	}
	return strings.Join(commands, " && ")
}

// Inputs are patterns for the names of the files that decide what is installed.
func Inputs() []string {
	names := strings.Fields(`.gitmodules mise.lock package-lock.json npm-shrinkwrap.json pnpm-workspace.yaml .npmrc
		.yarnrc* requirements*.txt setup.cfg go.sum go.work* Cargo.lock Gemfile.lock *.gemspec *.gradle* *.versions.toml *-wrapper.properties`)
	for _, source := range versionSources() {
		names = append(names, source.file)
	}
	for _, language := range managers() {
		for _, m := range language.managers {
			names = append(names, m.file)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(append(names, MiseFiles()...))))
}

// MiseFiles are those in which a project names its tools to mise.
func MiseFiles() []string {
	return []string{".tool-versions", "mise.toml", ".mise.toml", ".config/mise.toml", ".config/mise/config.toml", ".mise/config.toml", "mise/config.toml"}
}
