package command

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/dialog"
	"cage.dev/cage/cli/internal/sandbox"
)

func newCache(e *env) *cobra.Command {
	return group(&cobra.Command{
		Use:   "cache",
		Short: "Manage the caches from which new sandboxes start",
		Long: `A cache has a repository's default branch, its tools and its dependencies. It is filled
once a sandbox has had to install those, in a pod with no agent and none of your files.`,
		Example: "  cage cache list\n  cage cache clear --repo acme/app",
	}, &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the caches",
		Example: "  cage cache list",
		RunE:    e.onService(func(ctx context.Context, svc *sandbox.Service, _ []string) error { return listCaches(ctx, e, svc) }),
	}, &cobra.Command{
		Use:     "clear",
		Aliases: []string{"clean"},
		Short:   "Remove all caches, or those of --repo",
		Example: "  cage cache clear",
		RunE: e.onService(func(ctx context.Context, svc *sandbox.Service, _ []string) error {
			count, err := svc.ClearCaches(ctx)
			return e.done(err, "Removed %s.", dialog.Count(count, "cache"))
		}),
	})
}

func listCaches(ctx context.Context, e *env, svc *sandbox.Service) error {
	caches, err := svc.Caches(ctx)
	if err != nil || len(caches) == 0 {
		return e.done(err, "There is no cache.")
	}
	rows := [][]string{{"REPOSITORY", "STATE", "AGE"}}
	for _, cache := range caches {
		state := "Filling"
		switch phase := cache.Status.Phase; {
		case cache.Filled():
			state = "Ready"
		case phase == v1alpha1.PhaseSuspended || phase == v1alpha1.PhaseFailed:
			state = "Failed"
		}
		rows = append(rows, []string{cache.Repo.String(), state, duration.HumanDuration(time.Since(cache.CreationTimestamp.Time))})
	}
	return e.Out.Table(rows)
}
