// Package profile describes a coding agent as data: how to install, start and brief it.
//
// +kubebuilder:object:generate=true
package profile

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// ConversationVariable, in a command, stands for a UUID that names the conversation.
const ConversationVariable = "{conversation}"

// ClaudeStream is the Output of an agent that prints Claude Code's stream of JSON events.
const ClaudeStream = "claude-stream-json"

// Profile is how to run one coding agent. Its paths are relative to the home folder.
type Profile struct {
	// Package is an npm package, with its version, that provides the commands. If the
	// image lacks that version, it is installed into the home folder at first use. Default: none.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Package string `json:"package,omitempty"`

	// Tools are installed as the sandbox's own are, and can provide the commands. Default: none.
	// +optional
	// +kubebuilder:validation:MaxProperties=8
	Tools map[string]string `json:"tools,omitempty"`

	// Node is the version of Node.js that runs the commands, whichever the project has. Default: the one on PATH.
	// +optional
	// +kubebuilder:validation:Pattern=`^[0-9][0-9.]{0,15}$`
	Node string `json:"node,omitempty"`

	// Command starts the agent on a terminal. In every command, {conversation} stands
	// for a UUID that names the conversation.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	Command []string `json:"command"`

	// Resume is Command for the last conversation. Default: always start a new one.
	// +optional
	// +listType=atomic
	Resume []string `json:"resume,omitempty"`

	// Run starts the agent without a terminal, with the prompt on stdin. Default: "cage run" is refused.
	// +optional
	// +listType=atomic
	Run []string `json:"run,omitempty"`

	// Continue is Run for the last conversation. Default: "cage run --continue" is refused.
	// +optional
	// +listType=atomic
	Continue []string `json:"continue,omitempty"`

	// Output is claude-stream-json if Run prints Claude Code's events. Default: text.
	// +optional
	// +kubebuilder:validation:Enum=claude-stream-json
	Output string `json:"output,omitempty"`

	// Model is the API that counts as allowed, and whose key the agent needs: anthropic, openai or gemini. Default: none.
	// +optional
	// +kubebuilder:validation:Enum=anthropic;openai;gemini
	Model string `json:"model,omitempty"`

	// Providers are the other ways in which the agent can reach a model. Without Model, it gets all that have a credential. Default: none.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Providers []Provider `json:"providers,omitempty"`

	// Hosts are further hosts or *.suffixes that the agent needs, allowed in every mode. Default: none.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	Hosts []string `json:"hosts,omitempty"`

	// Env is set for every command in the sandbox. Default: none.
	// +optional
	// +listType=map
	// +listMapKey=name
	Env []Variable `json:"env,omitempty"`

	// Files are written before the agent starts, where they do not exist. Default: none.
	// +optional
	// +listType=map
	// +listMapKey=path
	Files []File `json:"files,omitempty"`

	// Instructions is the file from which the agent takes its user's standing
	// instructions. cage keeps a section there on the branch and the rules. Default: none.
	// +optional
	Instructions string `json:"instructions,omitempty"`

	// Carry lists the files and folders that "cage create --carry" copies from the user's home folder. Default: none.
	// +optional
	// +listType=set
	Carry []string `json:"carry,omitempty"`
}

// Variable is an environment variable.
type Variable struct {
	// Name is the variable's name.
	Name string `json:"name"`
	// Value is its value. The agent can read it, so it is no place for a secret. Default: empty.
	// +optional
	Value string `json:"value"`
}

// Check returns an error if no process could have the variable.
func (v Variable) Check() error {
	switch {
	case !variable.MatchString(v.Name):
		return fmt.Errorf("%q is not a variable's name", v.Name)
	case strings.ContainsRune(v.Value, 0):
		return fmt.Errorf("the value of %s holds a NUL", v.Name)
	}
	return nil
}

// File is a file in the home folder.
type File struct {
	// Path is relative to the home folder. If a folder or the file is named cage, it is written at every start.
	Path string `json:"path"`
	// Content is its text.
	Content string `json:"content"`
}

var cagesOwn = regexp.MustCompile(`(^|/)\.?cage[./]`)

// Managed reports whether the file is cage's own, and so is written afresh at every start.
func (f File) Managed() bool { return cagesOwn.MatchString(f.Path) }

// Provider points an agent at a provider. In its values, {url}, {key}, {variable}, {region}, {project} and {model}
// stand for the credential's. A variable that would lack one of them is left out.
type Provider struct {
	// Names are among anthropic, openai, gemini, chatgpt, bedrock, vertex, azure, openrouter, ollama and gateway.
	// +listType=atomic
	Names []string `json:"names"`
	// Env is set for every command in the sandbox. Default: none.
	// +optional
	// +listType=atomic
	Env []Variable `json:"env,omitempty"`
	// Args are added to the agent's commands. Default: none.
	// +optional
	// +listType=atomic
	Args []string `json:"args,omitempty"`
}

// Provider returns how to use the provider of that name, or nil.
func (p *Profile) Provider(name string) *Provider {
	if i := slices.IndexFunc(p.Providers, func(each Provider) bool { return name != "" && slices.Contains(each.Names, name) }); i >= 0 {
		return &p.Providers[i]
	}
	return nil
}

// Key names the credential that the agent is most likely to need, or is "" if it needs none.
func (p *Profile) Key() string {
	if p.Model == "" && len(p.Providers) > 0 && len(p.Providers[0].Names) > 0 {
		return p.Providers[0].Names[0]
	}
	return p.Model
}

// Split returns the name and the version of Package.
func (p *Profile) Split() (name, version string) {
	if at := strings.LastIndexByte(p.Package, '@'); at > 0 {
		return p.Package[:at], p.Package[at+1:]
	}
	return p.Package, ""
}

//go:embed builtin/*.yaml
var builtIn embed.FS

var (
	npmPackage = regexp.MustCompile(`^(@[a-z0-9][a-z0-9._-]*/)?[a-z0-9][a-z0-9._-]*(@[A-Za-z0-9.+-]+)?$`)
	variable   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// Names lists the agents that cage knows.
func Names() []string { return append(InImage(), "opencode", "pi", "copilot") }

// Listed names them in a sentence, which ends with the other choices.
func Listed() string { return strings.Join(Names(), ", ") }

// InImage lists those that the default image has. The others are installed at first use.
func InImage() []string { return []string{"claude", "codex", "gemini"} }

// BuiltIn returns the profile of an agent that cage knows, or nil.
func BuiltIn(name string) *Profile {
	document, err := builtIn.ReadFile("builtin/" + name + ".yaml")
	if err != nil {
		return nil
	}
	p, _ := Parse(document) // A test parses each.
	return p
}

// Parse reads and checks a profile in YAML or JSON.
func Parse(document []byte) (*Profile, error) {
	var p Profile
	if err := yaml.UnmarshalStrict(document, &p); err != nil {
		return nil, err
	}
	p.Model = strings.ToLower(p.Model)
	return &p, p.Check()
}

// Check returns an error that names the first fault.
func (p *Profile) Check() error {
	switch {
	case len(p.Command) == 0:
		return errors.New("command is missing")
	case p.Package != "" && !npmPackage.MatchString(p.Package):
		return fmt.Errorf("package %q is not NAME or NAME@VERSION", p.Package)
	case !slices.Contains([]string{"", "anthropic", "openai", "gemini"}, p.Model):
		return fmt.Errorf("model %q is not anthropic, openai or gemini", p.Model)
	case p.Output != "" && p.Output != ClaudeStream:
		return fmt.Errorf("output %q is not %s", p.Output, ClaudeStream)
	}
	env := slices.Clone(p.Env)
	for _, provider := range p.Providers {
		env = append(env, provider.Env...)
	}
	for _, v := range env {
		if err := v.Check(); err != nil {
			return err
		}
	}
	paths := slices.Clone(p.Carry)
	for _, f := range p.Files {
		paths = append(paths, f.Path)
	}
	if p.Instructions != "" {
		paths = append(paths, p.Instructions)
	}
	for _, path := range paths {
		if !fs.ValidPath(path) || path == "." || path[0] == '~' {
			return fmt.Errorf("%q is not a path relative to the home folder", path)
		}
	}
	return nil
}
