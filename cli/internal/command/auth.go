package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/auth"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/spec"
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

func newAuthSet(e *env) *cobra.Command {
	var (
		o      spec.ScopeOptions
		fromGH bool
	)
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Store a credential, read from stdin",
		Long: `Store a credential, read from stdin. NAME is github, anthropic, openai, gemini, or
your own with --host. Agents see only a placeholder. Running sandboxes get it
within seconds. Where several of one name cover a repository, the narrowest wins.`,
		Example: `  cage auth set github --from-gh
  cage auth set github --repo 'client/*' < client-token
  cage auth set anthropic
  cage auth set npm --host npm.example.com --env NPM_TOKEN --repo 'acme/*'
  cage auth set work --git --host git.example.com`,
		Args: cobra.MatchAll(needs("NAME"), func(cmd *cobra.Command, args []string) (err error) {
			o.Name = args[0]
			if len(o.Hosts) > 0 && !o.Git && len(o.Repos) == 0 {
				if here, _ := checkout.Locate(cmd.Context(), e.deps.Dir, ""); here.Dir() != "" {
					o.Repos = []string{here.Any().URL()}
				}
			}
			if fromGH && o.Name != credential.GitHub {
				return errors.New("--from-gh goes with the name github")
			}
			if o.Until, err = until(cmd); err != nil {
				return err
			}
			_, err = spec.Scope(o, "")
			return err
		}),
		RunE: func(cmd *cobra.Command, _ []string) error { return setCredential(cmd.Context(), e, o, fromGH) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.Repos, "repo", nil, "only for sandboxes of this `pattern`: OWNER/NAME or OWNER/* (repeatable; default: all, but for a token of your own, this checkout's; '*' is all)")
	flags.BoolVar(&fromGH, "from-gh", false, `take the token from "gh auth token"`)
	flags.StringArrayVar(&o.Hosts, "host", nil, "`host` or *.suffix that gets it (repeatable)")
	flags.StringVar(&o.Env, "env", "", "`variable` that holds the placeholder")
	flags.StringVar(&o.Header, "header", "", "`header` that carries it (default Authorization)")
	flags.StringVar(&o.Path, "path", "", "only for this `prefix` of paths")
	flags.BoolVar(&o.Write, "write", false, "for every method, not only GET and HEAD")
	flags.Duration("for", 0, "stop using it after this `duration`, such as 8h")
	flags.BoolVar(&o.Git, "git", false, "it is the token of the git host that --host names")
	flags.StringVar(&o.Username, "username", "", "user `name` that the git host wants with it")
	return cmd
}

func setCredential(ctx context.Context, e *env, o spec.ScopeOptions, fromGH bool) error {
	store, err := openCredentials(ctx, e)
	if err != nil {
		return err
	}
	value, err := readCredential(ctx, e, o.Name, fromGH)
	if err != nil {
		return err
	}
	cred := credential.Credential{Value: strings.TrimSpace(value)}
	if cred.Scope, err = spec.Scope(o, cred.Value); err != nil {
		return err
	}
	if err := cred.Check(); err != nil {
		return hint.With(err, "pass the token alone on stdin, as in: %s < FILE", e.cage("auth", "set", o.Name))
	}
	wider, err := store.Set(ctx, cred)
	if err != nil {
		return err
	}
	e.Say("Stored %q for %s, for sandboxes of %s.", o.Name, strings.Join(cred.Hosts, ", "), describeRepos(cred.Repos))
	for _, other := range wider {
		e.Say("Another %q remains for %s. Remove it with: %s", other.Name, describeRepos(other.Repos), removeCommand(e, other.Scope))
	}
	return nil
}

func readCredential(ctx context.Context, e *env, name string, fromGH bool) (string, error) {
	if fromGH {
		token, err := exec.CommandContext(ctx, "gh", "auth", "token", "--hostname", repo.GitHub).Output()
		if err != nil {
			return "", hint.With(fmt.Errorf(`run "gh auth token": %w`, err), `log in with "gh auth login", or pass a token on stdin`)
		}
		return string(token), nil
	}
	value, err := e.ReadSecret(ctx, "Paste the "+name+" credential (it will not be shown): ", 2*credential.MaxValue)
	if err != nil {
		return "", fmt.Errorf("read the credential: %w", err)
	}
	return value, nil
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
		scopes = append(scopes, s.Scope)
		rows = append(rows, []string{s.Name, strings.Join(s.Hosts, ", "), describeRepos(s.Repos), cmp.Or(s.Env, "-"), expires})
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
