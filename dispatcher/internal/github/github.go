// Package github stands between the agent and the API of GitHub, or of GitHub Enterprise.
package github

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/dispatcher/internal/gateway"
)

// Gateway applies one policy. It is safe for concurrent use.
type Gateway struct {
	*gateway.Base
}

// Serves reports whether a request is one for the API.
func (g Gateway) Serves(r *http.Request) bool {
	host := g.Client.Host
	if siblings := host.Siblings(); siblings != nil {
		return slices.Contains(siblings, r.Host)
	}
	return r.Host == host.Name && strings.HasPrefix(r.URL.Path, "/api/")
}

// ServeHTTP judges a request, writes one audit line, and answers or forwards it.
func (g Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	serve := g.serveREST
	if r.Method == http.MethodPost && "https://"+r.Host+r.URL.EscapedPath() == g.Client.Host.GraphQL() {
		serve = g.serveGraphQL
	}
	g.Serve(w, r, serve)
}

// readsPublic reports whether a request may take the token to a public repository. Nobody but GitHub sees such a
// read, so it spends no allowance. On a company's server, "public" may mean only that all of the company can read it.
func (g Gateway) readsPublic(x *gateway.Exchange) bool {
	return g.Client.Host.Name == repo.GitHub && x.R.Header.Get(policy.AnonymousReadsHeader) != ""
}

// granted is Granted, and also knows the name that the sandbox's repository or its upstream has been given since.
func (g Gateway) granted(ctx context.Context, name string) string {
	if known := g.Granted(name); known != "" || g.CheckToken() != nil {
		return known
	}
	for _, home := range slices.Compact([]string{g.Policy.Repo.Path, g.Policy.Home().Path}) {
		if r, err := g.Client.Repository(ctx, home); err == nil && strings.EqualFold(r.FullName, name) {
			return home
		}
	}
	return ""
}

// readable returns the name under which a repository may be read with the token, or "".
func (g Gateway) readable(x *gateway.Exchange, name string) string {
	ctx := x.R.Context()
	if known := g.granted(ctx, name); known != "" || !g.readsPublic(x) || g.CheckToken() != nil {
		return known
	}
	if r, err := g.Client.Repository(ctx, name); err == nil && r.ID != 0 && !r.Private {
		return name
	}
	return ""
}
