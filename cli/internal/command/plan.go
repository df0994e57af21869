package command

import (
	"context"
	"errors"
	"fmt"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/cli/internal/spec"
)

// plan is a sandbox that is yet to be made.
type plan struct {
	cluster.Sandbox
	flags sandboxFlags
	// here is the checkout that the person stands in or named, if any.
	here checkout.Checkout
	// settings are the files and the flags, once configure has laid them over each other.
	settings *project.Layer
	// file is the repository's .cage.yaml, as configure found it.
	file projectFile
	// reused says that the sandbox gets the workspace that an earlier one left.
	reused bool
	// accepted counts the versions of the file that were accepted from the base.
	accepted int
}

// ownAgent is the profile whose list of files may be read from this machine: one from here, never one from the cluster.
func (p plan) ownAgent(s cluster.Sandbox) *profile.Profile {
	if p.flags.Profile != nil {
		return p.flags.Profile
	}
	return profile.BuiltIn(string(s.Spec.Agent.Name))
}

// plan checks all that can be checked without an instance.
func (a *app) plan(ctx context.Context, f sandboxFlags) (plan, error) {
	p := plan{flags: f}
	if err := repo.CheckBranch(f.Branch); err != nil {
		return p, usageError{hint.With(err, "choose a name that git accepts, such as fix-login or feature/search")}
	}
	var err error
	if p.Repo, p.here, err = a.repository(ctx); err != nil {
		return p, err
	}
	if p.Repo == p.here.Local {
		if _, err = p.here.StandInDefault(ctx, f.Branch, f.Base); err != nil {
			return p, usageError{err}
		}
	}
	return p, a.readFlags(&p)
}

// readFlags gives p the object that its flags alone describe.
func (a *app) readFlags(p *plan) (err error) {
	options := p.flags.Options // The flags stay as they were typed, to be read again.
	if options.Profile, err = a.ownProfile(&options.Agent); err != nil {
		return usageError{err}
	}
	p.flags.Profile = options.Profile
	if p.AgentSandbox, err = spec.Sandbox(p.Repo, options); err != nil {
		return usageError{err}
	}
	p.Namespace = a.namespace
	return nil
}

// repository is the one that --repo names, or else the origin of the checkout that the person stands in.
func (a *app) repository(ctx context.Context) (repo.Repo, checkout.Checkout, error) {
	chosen, err := a.chosenRepo(ctx)
	if err != nil {
		return chosen, checkout.Checkout{}, err
	}
	here, err := a.checkout(ctx)
	switch {
	case a.repoURL != "":
		return chosen, here, nil
	case errors.Is(err, checkout.ErrNoOrigin):
		return chosen, here, usageError{hint.With(err, "name the repository with --repo URL, or use this folder alone with --repo .")}
	case err != nil:
		return chosen, here, usageError{hint.With(err, "name the repository with --repo URL")}
	}
	return here.Repo, here, nil
}

// equip does what the settings need of an instance: it checks their credentials, and builds their image.
func (a *app) equip(ctx context.Context, c *cluster.Cluster, p plan) (err error) {
	for _, name := range p.Spec.Credentials {
		if c.Lacks(ctx, p.Repo, name) {
			return hint.With(fmt.Errorf("%s: no credential %q is granted to %s", p.settings.Where("credentials", name), name, p.Repo),
				"see those that you have granted with: %s", a.line("auth", "list"))
		}
	}
	if len(p.settings.Packages) > 0 {
		p.Spec.Agent.Image, err = a.imageWith(ctx, p.settings.Packages)
	}
	return err
}
