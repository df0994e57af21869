package command

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/auth"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/spec"
)

func newAuthSet(e *env) *cobra.Command {
	var (
		o               spec.ScopeOptions
		fromGH, untried bool
	)
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Store a credential, read from stdin",
		Long: `Store a credential, read from stdin. NAME is github; anthropic, openai, gemini, chatgpt,
bedrock, vertex, azure, openrouter or ollama; or your own, with --url for a gateway to models
or --host for any other token. chatgpt signs in through your browser. For a Claude
subscription, give anthropic what "claude setup-token" prints. Agents see only a placeholder. Running sandboxes get it
within seconds. Where several of one name cover a repository, the narrowest wins.
The cluster tries a model's key, and a git token on your checkout's repository too.
It also finds out whether a git host is GitHub Enterprise, Gitea or Forgejo.`,
		Example: `  cage auth set github --from-gh
  cage auth set github --repo 'client/*' < client-token
  cage auth set github --app 12345 < app.private-key.pem
  cage auth set anthropic
  aws configure export-credentials | cage auth set bedrock --region us-east-1
  cage auth set company --url https://llm.example.com --model claude-sonnet-5-5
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
			if o.App != 0 && (fromGH || e.CanAsk()) {
				return errors.New("--app takes the App's private key on stdin, as in: < FILE.pem")
			}
			if o.Until, err = until(cmd); err != nil {
				return err
			}
			_, err = spec.Scope(o, "")
			return err
		}),
		RunE: func(cmd *cobra.Command, _ []string) error { return setCredential(cmd.Context(), e, o, fromGH, untried) },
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
	flags.StringVar(&o.API, "api", "", "`kind` of that git host: github, gitea or forgejo (default: ask the host)")
	flags.Int64Var(&o.App, "app", 0, "the credential is the private key of the GitHub App with this `ID`")
	flags.StringVar(&o.Endpoint.URL, "url", "", "`address` of azure's resource, of ollama or of a gateway")
	flags.StringVar(&o.Endpoint.Region, "region", "", "`region` of bedrock or vertex")
	flags.StringVar(&o.Endpoint.Project, "project", "", "`ID` of vertex's project")
	flags.StringVar(&o.Endpoint.Model, "model", "", "`name` of the model for sandboxes that name none")
	flags.BoolVar(&o.Endpoint.Private, "private", false, "let --url be on a private address")
	flags.BoolVar(&untried, "untried", false, "store it without trying it")
	return cmd
}

func setCredential(ctx context.Context, e *env, o spec.ScopeOptions, fromGH, untried bool) error {
	store, err := openCredentials(ctx, e)
	if err != nil {
		return err
	}
	scope, _ := spec.Scope(o, "") // The flags have been checked.
	var cred credential.Credential
	switch scope.Provider() {
	case credential.ChatGPT:
		cred, err = auth.SignIn(ctx, http.DefaultClient, func(address string) {
			e.Say("Sign in with ChatGPT at this address, in a browser on this machine:\n\n%s\n", address)
		})
	case credential.Ollama:
		cred.Value = rand.Text() // It takes any, and the agents want one.
	default:
		cred.Value, err = readCredential(ctx, e, o.Name, fromGH)
	}
	if err != nil {
		return err
	}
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
	switch {
	case untried:
	case cred.Kind == credential.Forge:
		return tryToken(ctx, e, store, cred)
	case cred.Kind == credential.Model:
		tryKey(ctx, e, store, cred)
	}
	return nil
}

func tryKey(ctx context.Context, e *env, store auth.Store, cred credential.Credential) {
	outcome, _ := store.Try(ctx, cred, repo.Repo{}) // Only a git token's is stored.
	for _, lack := range outcome.Lacks {
		e.Warn("%s", lack)
	}
	if outcome.Unknown != "" {
		e.Warn("it could not be tried: %s", outcome.Unknown)
	}
	var agents []string
	for _, name := range profile.Names() {
		if agent := profile.BuiltIn(name); cred.Serves(agent) {
			agents = append(agents, name)
		}
	}
	e.Say("These agents can use it: %s. Where they have another key too, choose it with --provider %s.", strings.Join(agents, ", "), cred.Name)
	if cred.IsSetupToken() {
		e.Say("Such a token lasts a year, and only Claude Code gets it.")
	}
}

func tryToken(ctx context.Context, e *env, store auth.Store, cred credential.Credential) error {
	here, _ := checkout.Find(ctx, e.deps.Dir) // Elsewhere only the token itself is tried.
	if named, err := spec.Repo(string(cred.Repos[0])); err == nil && cred.Fit(here.Repo) == 0 {
		here.Repo = named
	}
	outcome, err := store.Try(ctx, cred, here.Repo)
	for _, lack := range outcome.Lacks {
		e.Warn("%s", lack)
	}
	switch unknown := cred.GitHost().Kind == githost.Plain; {
	case outcome.Unknown != "" && unknown && outcome.API == githost.Plain:
		e.Warn("it could not be tried, so sandboxes get only git there until you set it again, or add --api: %s", outcome.Unknown)
	case outcome.Unknown != "":
		e.Warn("it could not be tried: %s", outcome.Unknown)
	case unknown && outcome.API == githost.Plain:
		e.Say("%s has no API that cage knows, so sandboxes get only git there.", cred.Hosts[0])
	case unknown:
		e.Say("%s has the API of %s.", cred.Hosts[0], outcome.API)
	}
	return err
}

func readCredential(ctx context.Context, e *env, name string, fromGH bool) (string, error) {
	if fromGH {
		token, err := exec.CommandContext(ctx, "gh", "auth", "token", "--hostname", repo.GitHub).Output()
		if err != nil {
			return "", hint.With(fmt.Errorf(`run "gh auth token": %w`, err), `log in with "gh auth login", or pass a token on stdin`)
		}
		return strings.TrimSpace(string(token)), nil
	}
	prompt := "Paste the " + name + " credential (it will not be shown): "
	if name == string(policy.Anthropic) {
		prompt = `Paste an API key or, for a Claude subscription, what "claude setup-token" prints (it will not be shown): `
	}
	value, err := e.ReadSecret(ctx, prompt, 2*credential.MaxValue)
	const setupToken, setupTokenLength = "sk-ant-oat", 108
	if value = strings.TrimSpace(value); strings.HasPrefix(value, setupToken) { // It is printed over several lines.
		value = strings.Join(strings.Fields(value), "")
		for more := value; e.CanAsk() && err == nil && more != "" && len(value) < setupTokenLength; value += strings.TrimSpace(more) {
			more, err = e.ReadSecret(ctx, "Paste the rest of it, or press Enter: ", credential.MaxValue)
		}
	}
	if err != nil {
		return "", fmt.Errorf("read the credential: %w", err)
	}
	var compact bytes.Buffer
	if strings.HasPrefix(value, "{") && json.Compact(&compact, []byte(value)) == nil {
		return compact.String(), nil
	}
	return value, nil
}
