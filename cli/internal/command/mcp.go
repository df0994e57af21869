package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/cli/internal/carry"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/spec"
)

func newMCP(e *env) *cobra.Command {
	return group(&cobra.Command{
		Use:     "mcp",
		Short:   "Give every agent an MCP server, with its token outside",
		Long:    `Give every agent an MCP server, with its token outside. "cage auth list" shows the servers, and "cage auth remove" removes one.`,
		Example: "  cage mcp add tracker --url https://mcp.example.com/mcp --token",
	}, newMCPAdd(e))
}

type mcpFlags struct {
	credential.Server
	repos  []string
	token  bool
	header string
}

func newMCPAdd(e *env) *cobra.Command {
	var f mcpFlags
	cmd := &cobra.Command{
		Use:   "add NAME [-- COMMAND...]",
		Short: "Add a server: a URL, or a command to run in the sandbox",
		Long: `Add a server: a URL, or a command to run in the sandbox. Agents get it when they next start.
A URL is allowed in every network mode, and the agent can send anything there.`,
		Example: `  cage mcp add tracker --url https://mcp.example.com/mcp --token --tool search --tool get_issue
  cage mcp add browser -- npx -y @playwright/mcp`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 && cmd.ArgsLenAtDash() != 1 {
				return errors.New("the server's command comes after NAME and --")
			}
			return needs("NAME")(cmd, args[:min(len(args), 1)])
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			f.Command = args[1:]
			return addServer(cmd.Context(), e, args[0], f)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.URL, "url", "", "`address` of a remote server")
	flags.BoolVar(&f.token, "token", false, "read its token from stdin")
	flags.StringVar(&f.header, "header", "Authorization", "`header` that carries the token")
	flags.StringArrayVar(&f.Tools, "tool", nil, "allow only the tool of this `name` (repeatable; default: all)")
	flags.BoolVar(&f.Private, "private", false, "let it be on a private address")
	flags.StringArrayVar(&f.repos, "repo", nil, "only for sandboxes of this `pattern`: OWNER/NAME, OWNER/* or '*' (repeatable; default: this checkout's)")
	return cmd
}

func addServer(ctx context.Context, e *env, name string, f mcpFlags) (err error) {
	if here, _ := checkout.Locate(ctx, e.deps.Dir, ""); len(f.repos) == 0 && here.Dir() != "" {
		f.repos = []string{here.Any().URL()}
	}
	var cred credential.Credential
	if cred.Scope, err = f.Scope(name, map[bool]string{true: f.header}[f.token]); err == nil {
		cred.Repos, err = spec.Patterns(f.repos, cred.Scope)
	}
	if err == nil && len(f.repos) == 0 {
		err = errors.New("say whose sandboxes get it: run this in a checkout, or add --repo OWNER/NAME, 'OWNER/*', or '*' for every repository")
	}
	if err := cmp.Or(err, cred.Scope.Check(), carry.CheckServer(f.Server)); err != nil {
		return hint.Usage(err)
	}
	store, err := openCredentials(ctx, e)
	if err == nil && slices.ContainsFunc(store.All, func(s cluster.Stored) bool { return s.Name == name && s.Kind != credential.MCP }) {
		err = hint.With(fmt.Errorf("a credential is named %q already", name), "choose another name")
	}
	if err == nil && f.token {
		cred.Value, err = readCredential(ctx, e, name, false)
	}
	if err == nil {
		_, err = store.Set(ctx, cred)
	}
	return e.done(err, "Added %q for sandboxes of %s. Agents get it when they next start.", name, describeRepos(cred.Repos))
}
