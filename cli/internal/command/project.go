package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/instance"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/cli/internal/spec"
)

// ownConfigName is the person's configuration, in configDir.
const ownConfigName = "config.yaml"

// projectFile is a repository's .cage.yaml. A missing file counts as an empty one,
// since removing it loosens as much as any edit.
type projectFile struct {
	repo     repo.Repo
	store    instance.Store
	document []byte
	// now is the checkout's version or, where the checkout does not decide, the accepted one.
	now, accepted *project.Layer
	// inCheckout says that the checkout has the file.
	inCheckout bool
	// outdated says that the accepted version is no longer a valid one, so that any other needs accepting.
	outdated bool
}

func (f projectFile) pending() bool { return f.outdated || !project.Same(f.now, f.accepted) }

// projectFile reads the file on this machine only: the copy in a sandbox's workspace is the agent's.
func (a *app) projectFile(r repo.Repo, here checkout.Checkout) (f projectFile, err error) {
	f.repo = r
	if f.store, err = instance.Open(a.Getenv); err != nil {
		return f, err
	}
	record, err := project.ReadAccepted(f.store, r)
	if err != nil {
		return f, hint.With(err, "remove that file, and accept %s again", project.FileName)
	}
	if here.Is(r) {
		if f.document, err = project.ReadFrom(here.Dir()); err == nil {
			f.now, err = project.Parse(project.FileName, f.document)
		}
		if err != nil {
			return f, usageError{hint.With(err, "docs/project.md describes the file")}
		}
	}
	f.inCheckout = f.document != nil
	// A checkout that is older than the base's file has not removed it.
	decides := here.Is(r) && (f.inCheckout || !record.FromBase)
	switch f.accepted, err = project.Parse("accepted "+project.FileName, record.Document); {
	case err != nil && !decides:
		return f, usageError{hint.With(err, "correct %s in a checkout of the repository, and accept it there", project.FileName)}
	case err != nil:
		f.outdated = true
		f.accepted, err = project.Parse("", nil)
	case !decides:
		f.now = f.accepted
	}
	return f, err
}

// checkBaseFile compares the .cage.yaml of a new sandbox's base with the one that the sandbox was
// given. Unless the checkout has its own, one that differs needs accepting. It reports whether one was accepted.
func (a *app) checkBaseFile(ctx context.Context, p *plan, document []byte) (bool, error) {
	f := p.file
	if document == nil || p.Repo.IsLocal() {
		return false, nil
	}
	base, err := project.Parse("the base's "+project.FileName, document)
	switch {
	case err == nil && project.Same(base, f.now):
		return false, nil
	case f.inCheckout:
		a.say("The base has another %s than this checkout, whose version applies.", project.FileName)
		return false, nil
	case err != nil:
		return false, usageError{hint.With(err, "correct it in a checkout of the repository, and run this there")}
	}
	f.now, f.accepted = base, f.now
	if err := a.review(ctx, f, p.flags.yes); err != nil {
		return false, err
	}
	if p.accepted++; p.accepted > 2 { // Each version may name another base.
		return false, hint.With(fmt.Errorf("each %s names a base that has another", project.FileName), "name the base with --base")
	}
	return true, project.Accept(f.store, f.repo, project.Accepted{Document: document, FromBase: true})
}

// review shows how the file differs from the accepted one, and asks.
func (a *app) review(ctx context.Context, f projectFile, yes bool) error {
	change := "has changed since you accepted it"
	if f.outdated {
		change = "replaces an accepted version that is no longer valid"
	} else if f.now.Empty() {
		change = "is gone or empty, and you had accepted one"
	} else if f.accepted.Empty() {
		change = "is new to cage"
	}
	a.say("The %s of %s %s. An agent can edit that file, so read this:", project.FileName, f.repo, change)
	a.showDiff(project.Diff(f.accepted, f.now))
	if err := a.confirm(ctx, yes, "Accept it?"); err != nil {
		return fmt.Errorf("%s is not accepted: %w", project.FileName, err)
	}
	return nil
}

// confirm returns nil if the person agrees, now or by --yes.
func (a *app) confirm(ctx context.Context, yes bool, question string) error {
	switch {
	case yes:
		return nil
	case !isTerminal(a.In):
		return hint.With(errors.New("there is no terminal to ask on"), "run this on a terminal, or add --yes")
	case !a.agreed(ctx, question):
		return errors.New("you did not say yes")
	}
	return nil
}

func (a *app) showDiff(lines []string) {
	for _, line := range lines {
		c := green
		if strings.HasPrefix(line, "-") {
			c = red
		}
		fmt.Fprintln(a.Err, a.paint(a.Err, c, plain.Line(line)))
	}
}

// ownConfig reads the person's configuration, which needs no accepting.
func (a *app) ownConfig() (*project.Layer, error) {
	document, err := project.ReadFile(os.DirFS(a.configDir()), ownConfigName)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("in %s: %w", a.configDir(), err)
	}
	own, err := project.ParseOwn(filepath.Join(a.configDir(), ownConfigName), document)
	if err != nil {
		return nil, usageError{hint.With(err, "docs/project.md describes the file")}
	}
	return own, nil
}

// layer lays the project's file over the person's configuration, and p's flags over both.
func (a *app) layer(p *plan, file projectFile) error {
	own, err := a.ownConfig()
	if err != nil {
		return err
	}
	files, err := project.Merge(own, file.now)
	if err == nil && p.flags.Network == "" {
		err = file.now.CheckAllowList(files.Network.Mode)
	}
	if err == nil {
		p.settings, err = files.WithFlags(p.Spec, p.Repo)
	}
	if err != nil {
		return usageError{err}
	}
	merged := p.settings.DeepCopy()
	merged.Repo, merged.Branch, merged.Agent.Profile = p.Spec.Repo, p.Spec.Branch, p.Spec.Agent.Profile
	if name := string(merged.Agent.Name); p.flags.Agent == "" { // The schema keeps a file from naming a path.
		if p.flags.Profile, err = a.ownProfile(&name); err == nil {
			err = spec.SetAgent(&merged.Agent, name, p.flags.Profile)
		}
		if err != nil {
			return usageError{fmt.Errorf("%s: %w", p.settings.Where("agent", "name"), err)}
		}
	}
	if len(p.settings.Packages) == 0 && len(own.Packages)+len(file.now.Packages) > 0 {
		a.say("cage: warning: the packages are left out, since %s names an image", p.settings.Where("agent", "image"))
	}
	p.Spec, p.file = *merged, file
	spec.NoteFromFiles(p.AgentSandbox, files.AgentSandboxSpec)
	return nil
}

// configure gives p its settings, once the person has accepted the project's file. With keep, that is recorded.
func (a *app) configure(ctx context.Context, p *plan, keep bool) error {
	file, err := a.projectFile(p.Repo, p.here)
	if err == nil {
		err = a.layer(p, file)
	}
	if err != nil {
		return err
	}
	if !file.inCheckout && !file.now.Empty() {
		a.say("Using the %s that you last accepted for %s.", project.FileName, p.Repo)
	}
	if !file.pending() {
		return nil
	}
	if err := a.review(ctx, file, p.flags.yes); err != nil || !keep {
		return err
	}
	return project.Accept(file.store, file.repo, project.Accepted{Document: file.document})
}
