package sandbox

import (
	"context"
	"slices"

	"cage.dev/cage/cli/internal/cluster"
)

// Caches lists those that --repo leaves.
func (svc *Service) Caches(ctx context.Context) ([]cluster.Sandbox, error) {
	all, err := svc.Cluster.Caches(ctx)
	return slices.DeleteFunc(all, func(s cluster.Sandbox) bool { return svc.Place.Excludes(s.Repo) }), err
}

// ClearCaches removes those, with their volumes, and counts them.
func (svc *Service) ClearCaches(ctx context.Context) (int, error) {
	caches, err := svc.Caches(ctx)
	for _, cache := range caches {
		if err := (Sandbox{cache, svc}).discard(ctx, cache.Status.WorkspaceClaim); err != nil {
			return 0, err
		}
	}
	return len(caches), err
}
