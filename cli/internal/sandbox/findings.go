package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

// AllowFindings lets findings of the secret scan through, in this sandbox or in all of its repository.
func (s Sandbox) AllowFindings(ctx context.Context, fingerprints []string, all bool) (Change, error) {
	if err := settings.FloorOf(s.AgentSandbox).CheckWaivers(); err != nil {
		return Change{}, hint.With(err, "nothing was changed; take the value out, or ask the cluster's administrator")
	}
	if all {
		if err := s.svc.Cluster.EditRepoWaivers(ctx, s.Repo, func(has []string) []string { return union(has, fingerprints...) }); err != nil {
			return Change{}, err
		}
	}
	// With all too: only a change of its spec shows when this sandbox has the exception.
	return s.enforce(ctx, addWaivers(fingerprints))
}

// AllowedFindings lists the fingerprints that pass in this sandbox.
func (s Sandbox) AllowedFindings(ctx context.Context) ([]string, error) {
	fingerprints, err := s.svc.Cluster.RepoWaivers(ctx, s.Repo)
	for _, w := range s.Spec.Secrets.Waivers {
		fingerprints = append(fingerprints, w.Fingerprint)
	}
	return fingerprints, err
}

// RefuseFindings is the reverse of AllowFindings. It returns a Change for each sandbox that had one of them.
func (s Sandbox) RefuseFindings(ctx context.Context, fingerprints []string, all bool) (changes []Change, err error) {
	ofRepo, repoErr := s.svc.Cluster.RepoWaivers(ctx, s.Repo)
	others, listErr := s.svc.all(ctx)
	if err := cmp.Or(repoErr, listErr); err != nil {
		return nil, err
	}
	others = slices.DeleteFunc(others, func(o cluster.Sandbox) bool { return !all || o.Repo != s.Repo || o.Name == s.Name })
	affected := append([]cluster.Sandbox{s.Sandbox}, others...)
	for _, fingerprint := range fingerprints {
		switch everywhere := slices.Contains(ofRepo, fingerprint); {
		case everywhere && !all:
			return nil, hint.With(fmt.Errorf("finding %s is allowed for every sandbox of %s", fingerprint, s.Repo), "nothing was changed; add --all")
		case !everywhere && !slices.ContainsFunc(affected, func(o cluster.Sandbox) bool { return waives(o, fingerprint) }):
			return nil, hint.With(fmt.Errorf("finding %s is not allowed in sandbox %q", fingerprint, s.Branch()), "nothing was changed")
		}
	}
	named := func(fingerprint string) bool { return slices.Contains(fingerprints, fingerprint) }
	if inRepo := slices.DeleteFunc(ofRepo, func(f string) bool { return !named(f) }); len(inRepo) > 0 {
		// They move into the spec first: only a change of that shows when this sandbox has lost them.
		if err := s.edit(ctx, addWaivers(inRepo)); err != nil {
			return nil, err
		}
		if err := s.svc.Cluster.EditRepoWaivers(ctx, s.Repo, func(has []string) []string { return slices.DeleteFunc(has, named) }); err != nil {
			return nil, err
		}
	}
	for _, o := range affected {
		if !slices.ContainsFunc(fingerprints, func(f string) bool { return waives(o, f) }) {
			continue
		}
		change, changeErr := Sandbox{o, s.svc}.enforce(ctx, func(sb *v1alpha1.AgentSandboxSpec) error {
			sb.Secrets.Waivers = slices.DeleteFunc(sb.Secrets.Waivers, func(w v1alpha1.Waiver) bool { return named(w.Fingerprint) })
			return nil
		})
		if changeErr == nil {
			changes = append(changes, change)
		}
		err = errors.Join(err, changeErr)
	}
	return changes, err
}

func addWaivers(fingerprints []string) func(*v1alpha1.AgentSandboxSpec) error {
	return func(sb *v1alpha1.AgentSandboxSpec) error {
		for _, fingerprint := range fingerprints {
			sb.Secrets.Waivers = union(sb.Secrets.Waivers, v1alpha1.Waiver{Fingerprint: fingerprint})
		}
		return nil
	}
}

func waives(s cluster.Sandbox, fingerprint string) bool {
	return slices.Contains(s.Spec.Secrets.Waivers, v1alpha1.Waiver{Fingerprint: fingerprint})
}
