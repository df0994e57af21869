// Package auth has the use cases of credentials.
package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/spec"
)

// ErrNotFound means that no credential has the name and the repositories that were given.
var ErrNotFound = errors.New("no such credential")

// Store is a namespace's credentials, as they were when it was opened.
type Store struct {
	All []cluster.Stored

	cluster *cluster.Cluster
}

// Open fails for a user who may not see credentials, before they have pasted one.
func Open(ctx context.Context, c *cluster.Cluster) (Store, error) {
	all, err := c.Credentials(ctx)
	return Store{all, c}, err
}

// Set stores a credential, and returns the wider ones that remain for other repositories.
func (s Store) Set(ctx context.Context, cred credential.Credential) ([]cluster.Stored, error) {
	for _, other := range s.All {
		if other.Kind == credential.Forge && cred.Kind != credential.Forge && policy.Overlaps(other.GitHostname(), cred.Hosts) {
			return nil, hint.With(fmt.Errorf("host %q is a git host, whose token only the dispatcher may hold", other.GitHostname()), "add --git")
		}
	}
	return wider(s.All, cred.Scope), s.cluster.SetCredential(ctx, cred)
}

// Try says what a credential that has just been set cannot do, on r too if it is for that. If its host turns out to have an API, that is stored.
func (s Store) Try(ctx context.Context, cred credential.Credential, r repo.Repo) (credential.Outcome, error) {
	outcome := s.cluster.Try(ctx, cred.SecretName(), r)
	if cred.Kind != credential.Forge || cred.GitHost().Kind != githost.Plain || outcome.API == githost.Plain {
		return outcome, nil
	}
	cred.API = outcome.API
	return outcome, s.cluster.SetCredential(ctx, cred)
}

// Remove deletes the credentials of that name or, given repos, the one that was set for them.
// It also returns those that their sandboxes get now.
func (s Store) Remove(ctx context.Context, name string, repos []string) (removed, instead []cluster.Stored, err error) {
	var left []cluster.Stored
	for _, stored := range s.All {
		patterns, err := spec.Patterns(repos, stored.Scope)
		if err != nil && stored.Name == name {
			return removed, nil, hint.Usage(err)
		}
		if stored.Name != name || (len(repos) > 0 && !slices.Equal(patterns, stored.Repos)) {
			left = append(left, stored)
			continue
		}
		if err := s.cluster.RemoveCredential(ctx, stored); err != nil {
			return removed, nil, err
		}
		removed = append(removed, stored)
	}
	if len(removed) == 0 {
		return nil, nil, fmt.Errorf("%w: %q", ErrNotFound, name)
	}
	for _, stored := range removed {
		instead = append(instead, wider(left, stored.Scope)...)
	}
	return removed, instead, nil
}

// wider returns the other credentials that sandboxes of scope's repositories hold, were it not there.
func wider(stored []cluster.Stored, scope credential.Scope) []cluster.Stored {
	return slices.DeleteFunc(slices.Clone(stored), func(other cluster.Stored) bool {
		rivals := other.Name == scope.Name || (other.Kind == credential.Forge && scope.Kind == credential.Forge && slices.Equal(other.Hosts, scope.Hosts))
		covers := func(p repo.Pattern) bool {
			return slices.ContainsFunc(other.Repos, func(o repo.Pattern) bool { return o.Covers(p) })
		}
		return other.Fault != nil || other.SecretName() == scope.SecretName() || !rivals || !slices.ContainsFunc(scope.Repos, covers)
	})
}
