package profile

import (
	"cmp"
	"slices"
	"strings"
)

// Choices are what a sandbox adds to its agent's profile.
//
// +kubebuilder:object:generate=false
type Choices struct {
	Model, Version string
	Args           []string
	// Accounts are those that the agent gets, the one to use first.
	Accounts []Account
	Servers  []MCPServer
	// Denied are the commands that it is not to run.
	Denied []string
	// Search says that OpenAI's own web search would be let through.
	Search bool
}

// Account is a credential for a model, as the agent sees it.
//
// +kubebuilder:object:generate=false
type Account struct{ Provider, URL, Key, Variable, Region, Project, Model string }

// With returns the profile with the choices made. Nothing in a sandbox needs to know of them.
// The settings belong in layout.SessionDir, where the agent cannot change them.
func (p *Profile) With(c Choices) (made *Profile, settings []File) {
	made = p.DeepCopy()
	made.Providers = nil
	if name, _ := p.Split(); c.Version != "" {
		made.Package = name + "@" + c.Version
	}
	var args []string
	for i, a := range c.Accounts {
		if i == 0 {
			c.Model = cmp.Or(c.Model, a.Model)
		}
		const missing = "\x00"
		fill := strings.NewReplacer("{url}", a.URL, "{key}", a.Key, "{variable}", a.Variable,
			"{region}", a.Region, "{project}", a.Project, "{model}", cmp.Or(c.Model, missing)).Replace
		provider := cmp.Or(p.Provider(a.Provider), &Provider{})
		for _, v := range provider.Env {
			if v.Value = fill(v.Value); !strings.Contains(v.Value, missing) {
				made.Env = append(made.Env, v)
			}
		}
		for _, arg := range provider.Args {
			args = append(args, strings.ReplaceAll(fill(arg), missing, ""))
		}
	}
	if c.Model != "" {
		args = append(args, "--model", c.Model)
	}
	own, settings := made.configure(c)
	args = slices.Concat(args, own, c.Args)
	for _, command := range []*[]string{&made.Command, &made.Resume, &made.Run, &made.Continue} {
		if end := len(*command); end > 0 {
			if (*command)[end-1] == "-" { // It stands for the prompt.
				end--
			}
			*command = slices.Insert(*command, end, args...)
		}
	}
	return made, settings
}
