package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/spec"
)

func (a *app) newAuth() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "auth",
		Short:   "Manage the credentials that the sidecars hold for the agents",
		Example: "  cage auth set github --from-gh\n  cage auth list",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.newAuthSet(), a.newAuthList(), a.newAuthRemove())
	return cmd
}

func (a *app) newAuthSet() *cobra.Command {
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
		Args: needs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			o.Name = args[0]
			if len(o.Hosts) > 0 && !o.Git && len(o.Repos) == 0 {
				here, _ := a.checkout(cmd.Context())
				if r := cmp.Or(here.Repo, here.Local); r != (repo.Repo{}) {
					o.Repos = []string{r.URL()}
				}
			}
			if o.Until, err = until(cmd); err == nil {
				_, err = spec.Scope(o, "")
			}
			if err == nil && fromGH && o.Name != credential.GitHub {
				err = errors.New("--from-gh goes with the name github")
			}
			if err != nil {
				return usageError{err}
			}
			return a.authSet(cmd.Context(), o, fromGH)
		},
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

func (a *app) authSet(ctx context.Context, o spec.ScopeOptions, fromGH bool) error {
	c, stored, err := a.credentials(ctx) // First, so that nobody pastes a token who may not store it.
	if err != nil {
		return err
	}
	value, err := a.readValue(ctx, o.Name, fromGH)
	if err != nil {
		return err
	}
	scope, err := spec.Scope(o, value)
	if err != nil {
		return err
	}
	cred := credential.Credential{Scope: scope, Value: value}
	if err := cred.Check(); err != nil {
		return hint.With(err, "pass the token alone on stdin, as in: %s < FILE", a.line("auth", "set", o.Name))
	}
	for _, other := range stored {
		if other.Kind == credential.Forge && scope.Kind != credential.Forge && policy.Overlaps(other.GitHostname(), scope.Hosts) {
			return hint.With(fmt.Errorf("host %q is a forge, whose token only the dispatcher may hold", other.GitHostname()), "add --git")
		}
	}
	if err := c.SetCredential(ctx, cred); err != nil {
		return err
	}
	a.say("Stored %q for %s, for sandboxes of %s.", o.Name, strings.Join(scope.Hosts, ", "), describeRepos(scope.Repos))
	for _, other := range wider(stored, scope) {
		a.say("Another %q remains for %s. Remove it with: %s", other.Name, describeRepos(other.Repos), a.removeLine(other.Scope))
	}
	return nil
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

func (a *app) removeLine(scope credential.Scope) string {
	words := []string{"auth", "remove", scope.Name}
	for _, p := range scope.Repos {
		words = append(words, "--repo", string(p))
	}
	return a.line(words...)
}

func (a *app) readValue(ctx context.Context, name string, fromGH bool) (string, error) {
	if fromGH {
		token, err := exec.CommandContext(ctx, "gh", "auth", "token", "--hostname", repo.GitHub).Output()
		if err != nil {
			return "", hint.With(fmt.Errorf(`run "gh auth token": %w`, err), `log in with "gh auth login", or pass a token on stdin`)
		}
		return strings.TrimSpace(string(token)), nil
	}
	read := func() (string, error) {
		// A file saved on Windows may start with a byte-order mark, and be UTF-16.
		value, err := io.ReadAll(io.LimitReader(transform.NewReader(a.In, unicode.BOMOverride(transform.Nop)), 2*credential.MaxValue))
		return string(value), err
	}
	fd := int(a.In.Fd())
	if state, err := term.GetState(fd); err == nil {
		fmt.Fprintf(a.Err, "Paste the %s credential (it will not be shown): ", name)
		defer fmt.Fprintln(a.Err)
		defer func() { _ = term.Restore(fd, state) }() // Ctrl-C must not leave the echo off.
		read = func() (string, error) {
			value, err := term.ReadPassword(fd)
			return string(value), err
		}
	}
	value, err := interruptibly(ctx, read)
	if err != nil {
		return "", fmt.Errorf("read the credential: %w", err)
	}
	return strings.TrimSpace(value), nil
}

func (a *app) newAuthList() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the credentials, without their values",
		Example: "  cage auth list",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.authList(cmd.Context(), asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func (a *app) authList(ctx context.Context, asJSON bool) error {
	_, stored, err := a.credentials(ctx)
	if err != nil {
		return err
	}
	scopes := []credential.Scope{}
	rows := [][]string{{"NAME", "HOSTS", "REPOSITORIES", "VARIABLE", "EXPIRES"}}
	for _, s := range stored {
		if s.Fault != nil {
			a.say("cage: warning: %v; no sandbox gets it, or a wider one in its place", s.Fault)
			continue
		}
		variable, expires := s.Env, "never"
		if variable == "" {
			variable = "-"
		}
		if !s.ExpiresAt.IsZero() {
			expires = s.ExpiresAt.Local().Format(time.DateTime)
		}
		scopes = append(scopes, s.Scope)
		rows = append(rows, []string{s.Name, strings.Join(s.Hosts, ", "), describeRepos(s.Repos), variable, expires})
	}
	if asJSON {
		return printJSON(a.Out, scopes)
	}
	return printTable(a.Out, rows)
}

func (a *app) newAuthRemove() *cobra.Command {
	var repos []string
	cmd := &cobra.Command{
		Use:     "remove NAME",
		Short:   "Remove a credential, from running sandboxes too",
		Example: "  cage auth remove npm\n  cage auth remove github --repo 'client/*'",
		Args:    needs("NAME"),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.authRemove(cmd.Context(), args[0], repos) },
	}
	cmd.Flags().StringArrayVar(&repos, "repo", nil, "only the one that was set with this `pattern` (repeatable; default: all of that name)")
	return cmd
}

func (a *app) authRemove(ctx context.Context, name string, repos []string) error {
	c, stored, err := a.credentials(ctx)
	if err != nil {
		return err
	}
	missing := hint.With(fmt.Errorf("no such credential: %q", name), "see them all with: %s", a.line("auth", "list"))
	var removed, left []cluster.Stored
	for _, s := range stored {
		patterns, err := spec.Patterns(repos, s.Scope)
		if err != nil && s.Name == name {
			return usageError{err}
		}
		if s.Name != name || (len(repos) > 0 && !slices.Equal(patterns, s.Repos)) {
			left = append(left, s)
			continue
		}
		if err := c.RemoveCredential(ctx, s); err != nil {
			return err
		}
		missing, removed = nil, append(removed, s)
		a.say("Removed %q for sandboxes of %s.", name, cmp.Or(describeRepos(s.Repos), "repositories that could not be read"))
	}
	for _, s := range removed {
		for _, other := range wider(left, s.Scope) {
			a.say("Those sandboxes now get the %q that is for %s. Remove it with: %s", other.Name, describeRepos(other.Repos), a.removeLine(other.Scope))
		}
	}
	return missing
}

func (a *app) credentials(ctx context.Context) (*cluster.Cluster, []cluster.Stored, error) {
	c, err := a.connect()
	if err != nil {
		return nil, nil, err
	}
	stored, err := c.Credentials(ctx)
	return c, stored, err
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
