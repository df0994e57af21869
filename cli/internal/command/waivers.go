package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/api/waiver"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

func (a *app) newAllowSecret() *cobra.Command {
	var (
		all, remove  bool
		fingerprints []string
	)
	cmd := a.onOwnSandbox(&cobra.Command{
		Use:   "allow-secret BRANCH FINGERPRINT...",
		Short: "Let findings of the secret scan through, or take that back",
		Long: `Let findings of the secret scan through, in pushes and in requests. A fingerprint,
which "cage logs --denied" shows, stands for one value under one rule.`,
		Example: "  cage allow-secret fix-login 3f9a0c1d5e7b2468 8642b7e5d1c0a9f3 --all\n  cage allow-secret fix-login 3f9a0c1d5e7b2468 --remove",
		Args: func(cmd *cobra.Command, args []string) error {
			if err := needs("BRANCH", "FINGERPRINT")(cmd, args[:min(len(args), 2)]); err != nil {
				return err
			}
			for _, arg := range args[1:] {
				if !waiver.IsFingerprint(strings.ToLower(arg)) {
					return errors.New("that is not a fingerprint, which is 16 hex digits") // It may be the secret itself.
				}
				fingerprints = union(fingerprints, strings.ToLower(arg))
			}
			return nil
		},
	}, func(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
		if remove {
			return a.unwaive(ctx, c, s, fingerprints, all)
		}
		return a.waive(ctx, c, s, fingerprints, all)
	})
	cmd.Flags().BoolVar(&all, "all", false, "for every sandbox of the repository, now and later")
	cmd.Flags().BoolVar(&remove, "remove", false, "refuse these findings again")
	return cmd
}

func union[T comparable](list []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func findingsInWords(fingerprints []string) string {
	if len(fingerprints) == 1 {
		return "finding " + fingerprints[0]
	}
	return "findings " + strings.Join(fingerprints, ", ")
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

func (a *app) waive(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, fingerprints []string, all bool) error {
	if err := settings.FloorOf(s.AgentSandbox).CheckWaivers(); err != nil {
		return hint.With(err, "nothing was changed; take the value out, or ask the cluster's administrator")
	}
	what := "Allowed " + findingsInWords(fingerprints)
	if all {
		if err := c.EditRepoWaivers(ctx, s.Repo, func(has []string) []string { return union(has, fingerprints...) }); err != nil {
			return err
		}
		what += " for every sandbox of " + s.Repo.String() + ", and so"
	}
	// With --all too: only a change of its spec shows when this sandbox has the waiver.
	return a.enforce(ctx, c, s, what, addWaivers(fingerprints))
}

func (a *app) unwaive(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, fingerprints []string, all bool) error {
	ofRepo, err := c.RepoWaivers(ctx, s.Repo)
	if err != nil {
		return err
	}
	affected := []cluster.Sandbox{s}
	if all {
		others, err := a.sandboxesOf(ctx, c, s.Repo)
		if err != nil {
			return err
		}
		affected = append(affected, slices.DeleteFunc(others, func(o cluster.Sandbox) bool { return o.UID == s.UID })...)
	}
	for _, fingerprint := range fingerprints {
		switch everywhere := slices.Contains(ofRepo, fingerprint); {
		case everywhere && !all:
			return hint.With(fmt.Errorf("finding %s is allowed for every sandbox of %s", fingerprint, s.Repo), "nothing was changed; add --all")
		case !everywhere && !slices.ContainsFunc(affected, func(o cluster.Sandbox) bool { return waives(o, fingerprint) }):
			return hint.With(fmt.Errorf("finding %s is not allowed in sandbox %q", fingerprint, s.Branch()), "nothing was changed")
		}
	}
	named := func(fingerprint string) bool { return slices.Contains(fingerprints, fingerprint) }
	if inRepo := slices.DeleteFunc(ofRepo, func(f string) bool { return !named(f) }); len(inRepo) > 0 {
		// They move into the spec first: only a change of that shows when this sandbox has lost them.
		if err := c.Edit(ctx, s, addWaivers(inRepo)); err != nil {
			return err
		}
		if err := c.EditRepoWaivers(ctx, s.Repo, func(has []string) []string { return slices.DeleteFunc(has, named) }); err != nil {
			return err
		}
	}
	for _, o := range affected {
		if !slices.ContainsFunc(fingerprints, func(f string) bool { return waives(o, f) }) {
			continue
		}
		err = errors.Join(err, a.enforce(ctx, c, o, "Took back "+findingsInWords(fingerprints), func(sb *v1alpha1.AgentSandboxSpec) error {
			sb.Secrets.Waivers = slices.DeleteFunc(sb.Secrets.Waivers, func(w v1alpha1.Waiver) bool { return named(w.Fingerprint) })
			return nil
		}))
	}
	return err
}
