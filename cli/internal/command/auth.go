package command

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/auth"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/ui"
)

func newAuth(e *env) *cobra.Command {
	return group(&cobra.Command{
		Use:        "auth",
		Short:      "Manage the credentials that the sidecars hold for the agents",
		Example:    "  cage auth set github --from-gh\n  cage auth list",
		SuggestFor: []string{"login"},
	}, newAuthSet(e), newAuthList(e), newAuthRemove(e))
}

func openCredentials(ctx context.Context, e *env) (auth.Store, error) {
	c, err := e.deps.Connect(e.selection(), ctx)
	if err != nil {
		return auth.Store{}, err
	}
	return auth.Open(ctx, c)
}

func removeCommand(e *env, scope credential.Scope) string {
	words := []string{"auth", "remove", scope.Name}
	for _, p := range scope.Repos {
		words = append(words, "--repo", string(p))
	}
	return e.cage(words...)
}

func newAuthList(e *env) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the credentials, without their values",
		Example: "  cage auth list",
		RunE:    func(cmd *cobra.Command, _ []string) error { return listCredentials(cmd.Context(), e, asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func listCredentials(ctx context.Context, e *env, asJSON bool) error {
	store, err := openCredentials(ctx, e)
	if err != nil {
		return err
	}
	scopes := []credential.Scope{}
	rows := [][]string{{"NAME", "HOSTS", "REPOSITORIES", "VARIABLE", "EXPIRES"}}
	for _, s := range store.All {
		if s.Fault != nil {
			e.Warn("%v; no sandbox gets it, or a wider one in its place", s.Fault)
			continue
		}
		expires := "never"
		if !s.ExpiresAt.IsZero() {
			expires = localTime(s.ExpiresAt)
		}
		if s.IsSetupToken() && s.ExpiresAt.IsZero() {
			expires = "a year after it was made"
		}
		if s.Failure != "" {
			e.Warn("%q was not renewed: %s", s.Name, s.Failure)
		}
		scopes = append(scopes, s.Scope)
		rows = append(rows, []string{s.Name, cmp.Or(strings.Join(s.Hosts, ", "), "-"), describeRepos(s.Repos), cmp.Or(s.Env, "-"), expires})
	}
	if asJSON {
		return ui.JSON(e.Out, scopes)
	}
	return e.Out.Table(rows)
}

func newAuthRemove(e *env) *cobra.Command {
	var repos []string
	cmd := &cobra.Command{
		Use:     "remove NAME",
		Aliases: []string{"rm", "delete"},
		Short:   "Remove a credential, from running sandboxes too",
		Example: "  cage auth remove npm\n  cage auth remove github --repo 'client/*'",
		RunE: func(cmd *cobra.Command, args []string) error {
			return removeCredential(cmd.Context(), e, args[0], repos)
		},
	}
	cmd.Flags().StringArrayVar(&repos, "repo", nil, "only the one that was set with this `pattern` (repeatable; default: all of that name)")
	return cmd
}

func removeCredential(ctx context.Context, e *env, name string, repos []string) error {
	store, err := openCredentials(ctx, e)
	if err != nil {
		return err
	}
	removed, instead, err := store.Remove(ctx, name, repos)
	if errors.Is(err, auth.ErrNotFound) {
		return hint.With(err, "see them all with: %s", e.cage("auth", "list"))
	}
	for _, s := range removed {
		e.Say("Removed %q for sandboxes of %s.", name, cmp.Or(describeRepos(s.Repos), "repositories that could not be read"))
	}
	for _, other := range instead {
		e.Say("Those sandboxes now get the %q that is for %s. Remove it with: %s", other.Name, describeRepos(other.Repos), removeCommand(e, other.Scope))
	}
	return err
}

func describeRepos(patterns []repo.Pattern) string {
	texts := make([]string, len(patterns))
	for i, p := range patterns {
		if texts[i] = string(p); p == repo.Everything {
			texts[i] = "every repository"
		}
	}
	return strings.Join(texts, ", ")
}
