// Package scaffold drafts a repository's first .cage.yaml from what the repository
// holds and from how this machine's package managers are set up. The agent can edit
// the repository, so its files are data: nothing in it is run, and nothing outside
// it is read on its word.
package scaffold

import (
	"context"
	"fmt"
	"slices"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/cli/internal/toolchain"
	"cage.dev/cage/egress/scan"
)

type Options struct {
	// Dir is the top of the repository.
	Dir string
	// Environ is the user's environment, for asking their tools.
	Environ []string
	// Agent is empty to go by the repository's files.
	Agent v1alpha1.AgentName
}

// Result is a draft, which project.Parse takes.
type Result struct {
	Document []byte
	// Found names the ecosystems and the files that went into it.
	Found []string
	// Left says what could not be carried over, one line each.
	Left []string
	// Test is the command that runs the project's tests, or "".
	Test string
}

type draft struct {
	agent                   v1alpha1.AgentName
	tools                   []toolchain.Tool
	packages, setup, denied []string
	env                     []profile.Variable
	services                []v1alpha1.Service
	allow, deny             []Rule
	// engine is why the project needs the container engine, or "".
	engine string
}

type drafter struct {
	draft
	Result
	repo    *repository
	project toolchain.Project
	machine machine
	scanner *scan.Scanner
	tries   int
	// toolNames are those that the sandbox will have.
	toolNames map[string]bool
}

// Draft looks at a repository. What is wrong with one of its files costs only that file's part.
func Draft(ctx context.Context, o Options) (Result, error) {
	repo, err := openRepository(o.Dir)
	if err != nil {
		return Result{}, err
	}
	defer repo.root.Close()
	d := &drafter{draft: draft{agent: o.Agent}, repo: repo, machine: newMachine(o.Environ, repo)}
	d.project, d.toolNames = toolchain.Read(repo.root.FS()), map[string]bool{}
	if d.scanner, err = scan.New(scan.Options{}); err != nil {
		return Result{}, err
	}
	if d.agent == "" {
		d.agent = repo.agent()
	}
	if _, err := project.Parse(project.FileName, d.render(nil)); err != nil {
		return Result{}, err
	}
	d.importClaude() // Its denials come first, since they beat any preset.
	d.importFence()
	for _, preset := range []func(context.Context){d.golang, d.node, d.python, d.cargo, d.ruby, d.java, d.apt} {
		preset(ctx)
	}
	d.unknownEcosystems()
	dev := d.readDevContainer()
	d.importProject(d.devTools(dev))
	d.importDevContainer(dev)
	d.preCommit()
	if !d.proposeEngine(dev) {
		d.importCompose(ctx, dev)
	}
	d.Document = d.render(d.Left)
	if len(d.Document) > project.MaxSize {
		d.Document = d.render(nil)
	}
	return d.Result, ctx.Err()
}

// try keeps a change if the file's own reader takes the result, and else lists it as left out.
func (d *drafter) try(what string, change func(*draft)) bool {
	const maxTries = 600
	if d.tries++; d.tries > maxTries {
		d.leave("the settings after the first %d", maxTries)
		return false
	}
	next := d.draft
	change(&next)
	// Rules are most of a file, and reading them all again for each would take long.
	sample := next
	sample.allow, sample.deny = next.allow[len(d.allow):], slices.Clone(next.deny[len(d.deny):])
	for _, denial := range d.deny {
		if slices.ContainsFunc(sample.allow, func(r Rule) bool { return policy.MatchHost(denial.Host, r.Host) }) {
			sample.deny = append(sample.deny, denial)
		}
	}
	if len(sample.allow)+len(sample.deny) > 0 {
		sample.services = nil
	}
	switch _, err := project.Parse(project.FileName, sample.render(nil)); {
	case err != nil:
		d.leave("%s: %s", what, placeInError.ReplaceAllString(err.Error(), ""))
	case len(next.allow) > maxEntries || len(next.render(nil)) > project.MaxSize:
		d.leave("%s: the file is full", what)
	default:
		d.draft = next
		return true
	}
	return false
}

func (d *drafter) leave(format string, args ...any) {
	const maxLine, maxLines = 300, 100
	line := plain.Clip(fmt.Sprintf(format, args...), maxLine)
	if len(d.Left) >= maxLines {
		line = "and more"
	}
	if !slices.Contains(d.Left, line) {
		d.Left = append(d.Left, line)
	}
}

func (d *drafter) found(what string) {
	if what != "" && !slices.Contains(d.Found, what) {
		d.Found = append(d.Found, what)
	}
}

func (d *drafter) holdsSecret(text string) bool { return len(d.scanner.Bytes([]byte(text))) > 0 }

// setEnv keeps the first value that a variable is given.
func (d *drafter) setEnv(name, value string) {
	if !slices.ContainsFunc(d.env, func(v profile.Variable) bool { return v.Name == name }) {
		d.try(name, func(next *draft) { next.env = append(next.env, profile.Variable{Name: name, Value: value}) })
	}
}

func (d *drafter) addPackage(source, name string) {
	if !slices.Contains(d.packages, name) {
		d.try(source, func(next *draft) { next.packages = append(next.packages, name) })
	}
}

// addRule adds to the allow or the deny list, unless that has the rule.
func (d *drafter) addRule(deny bool, rule Rule) bool {
	list := func(of *draft) *[]Rule {
		if deny {
			return &of.deny
		}
		return &of.allow
	}
	if i := slices.IndexFunc(*list(&d.draft), func(r Rule) bool { return r.Name == rule.Name }); i >= 0 {
		have := &(*list(&d.draft))[i]
		have.Private = have.Private || rule.Private
		return true
	}
	return d.try(rule.Source, func(next *draft) { *list(next) = append(*list(next), rule) })
}
