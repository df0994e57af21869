// Package plan turns flags and files into the AgentSandbox to create. Settings flow one way: flags
// become a Request, and a Request with the user's configuration and .cage.yaml becomes a Plan.
package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/dialog"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/instance"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/cli/internal/spec"
)

// Planner reads the settings on this machine. It never contacts a cluster.
type Planner struct {
	Place checkout.Place
	// Store keeps the accepted version of each repository's .cage.yaml.
	Store instance.Store
	// ConfigDir holds the user's configuration and agent profiles.
	ConfigDir string
	User      dialog.User
	// DryRun keeps an acceptance from being recorded.
	DryRun bool
}

// Request is a sandbox as flags alone describe it.
type Request struct {
	Repo repo.Repo
	// Object must not be changed.
	Object *v1alpha1.AgentSandbox
	// Fork is the checkout's upstream remote, which counts where no flag says otherwise and the token is granted to it.
	Fork repo.Repo
}

// Plan is a sandbox that is yet to be made.
type Plan struct {
	Request Request
	// Object has the settings of the files and the flags.
	Object *v1alpha1.AgentSandbox
	// Settings know where each of them came from.
	Settings *project.Layer
	File     File
}

// Request checks the flags for a sandbox of r.
func (pl Planner) Request(r repo.Repo, o spec.Options) (_ Request, err error) {
	if at := strings.LastIndexByte(o.Agent, '@'); at > 0 && !strings.ContainsRune(o.Agent[at:], '/') {
		o.Agent, o.Version = o.Agent[:at], o.Agent[at+1:]
	}
	if o.Agent, o.Profile, err = pl.profile(o.Agent); err != nil {
		return Request{}, hint.Usage(err)
	}
	object, err := spec.Sandbox(r, o)
	return Request{Repo: r, Object: object}, hint.Usage(err)
}

// NewBranch is Request for the repository of the Place, and also checks the branch.
func (pl Planner) NewBranch(ctx context.Context, o spec.Options) (Request, error) {
	if err := repo.CheckBranch(o.Branch); err != nil {
		return Request{}, hint.Usage(hint.With(err, "choose a name that git accepts, such as fix-login or feature/search"))
	}
	r, err := pl.Place.Repository()
	if err != nil {
		return Request{}, err
	}
	if r == pl.Place.Local {
		if _, err := pl.Place.StandInDefault(ctx, o.Branch, o.Base); err != nil {
			return Request{}, hint.Usage(err)
		}
	}
	request, err := pl.Request(r, o)
	if r == pl.Place.Repo && o.Upstream == "" {
		request.Fork = pl.Place.Upstream(ctx)
	}
	return request, err
}

// Plan is Preview, once the user has accepted the repository's file.
func (pl Planner) Plan(ctx context.Context, request Request) (Plan, error) {
	p, err := pl.Preview(request)
	if err != nil {
		return p, err
	}
	if !p.File.inCheckout && !p.File.now.Empty() {
		pl.User.Say("Using the %s that you last accepted for %s.", project.FileName, request.Repo)
	}
	if !p.File.Pending() {
		return p, nil
	}
	return p, pl.Accept(ctx, p.File)
}

// Preview lays the repository's file over the user's configuration, and the flags over both.
func (pl Planner) Preview(request Request) (Plan, error) {
	file, err := pl.File(request.Repo)
	if err != nil {
		return Plan{}, err
	}
	own, err := pl.ownConfig()
	if err != nil {
		return Plan{}, err
	}
	p, err := pl.merge(request, own, file)
	return p, hint.Usage(err)
}

func (pl Planner) merge(request Request, own *project.Layer, file File) (Plan, error) {
	flags := request.Object.Spec
	files, err := project.Merge(own, file.now)
	if err != nil {
		return Plan{}, err
	}
	if flags.Network.Mode == "" {
		if err := file.now.CheckAllowList(files.Network.Mode); err != nil {
			return Plan{}, err
		}
	}
	settings, err := files.WithFlags(flags, request.Repo)
	if err != nil {
		return Plan{}, err
	}
	if err := checkEnv(settings, slices.Concat(own.Env, flags.Env)); err != nil {
		return Plan{}, err
	}
	object := request.Object.DeepCopy()
	object.Spec = *settings.DeepCopy()
	object.Spec.Repo, object.Spec.Upstream, object.Spec.Branch, object.Spec.Agent.Profile = flags.Repo, flags.Upstream, flags.Branch, flags.Agent.Profile
	if flags.Agent.Name != "" && flags.Agent.Name != cmp.Or(files.Agent.Name, v1alpha1.AgentClaude) { // The files' are for another agent.
		a := &object.Spec.Agent
		a.Version, a.Model, a.Provider, a.Args = flags.Agent.Version, flags.Agent.Model, flags.Agent.Provider, flags.Agent.Args
	}
	if flags.Agent.Name == "" { // The schema keeps a file from naming a path.
		name, own, err := pl.profile(string(settings.Agent.Name))
		if err == nil {
			err = spec.SetAgent(&object.Spec.Agent, name, own)
		}
		if err != nil {
			return Plan{}, fmt.Errorf("%s: %w", settings.Where("agent", "name"), err)
		}
	}
	if len(settings.Packages) == 0 && len(own.Packages)+len(file.now.Packages) > 0 {
		pl.User.Warn("the packages are left out, since %s names an image", settings.Where("agent", "image"))
	}
	spec.NoteFromFiles(object, files.AgentSandboxSpec)
	return Plan{request, object, settings, file}, nil
}
