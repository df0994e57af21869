// Package gitea stands between the agent and the API of Gitea, which Forgejo and Codeberg share.
package gitea

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/gateway"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

// Gateway applies one policy. It is safe for concurrent use.
type Gateway struct {
	*gateway.Base
}

// These match what follows /repos/OWNER/NAME.
var (
	jsonReads = gateway.AnyOf(
		``, `/(labels|milestones|topics|assignees|reviewers|tags|branches|issue_templates|issue_config)`, `/collaborators/[^/]+/permission`,
		`/issues`, `/issues/N(/comments|/labels|/reactions)?`,
		`/pulls`, `/pulls/N(/files|/commits|/reviews|/reviews/N|/reviews/N/comments)?`,
		`/releases`, `/releases/(latest|N|tags/[^/]+)`, `/commits/[^/]+/status(es)?`,
		`/actions/(tasks|runs|runs/N|runs/N/jobs|jobs/N|workflows)`,
	)
	textReads = gateway.AnyOf(`/pulls/N\.(diff|patch)`, `/actions/jobs/N/logs`, `/raw/.+`)

	// These only choose the words of a refusal.
	mergeWrites  = gateway.AnyOf(`/pulls/N/(merge|update)`, `/merge-upstream`)
	reviewWrites = gateway.AnyOf(`/pulls/N/reviews/.*`)
)

// hints replace those that name gh.
var hints = map[string]string{
	rule.Merge:     "leave it for review; to bring your branch up to date, merge or rebase with git and push",
	rule.Approve:   "use tea comment",
	rule.NotListed: "use git, tea pulls, tea issues, tea comment, tea releases or tea actions runs",
}

// Serves reports whether a request is one for the API. The package registries, under /api too, are read like any other page.
func (g Gateway) Serves(r *http.Request) bool {
	host, prefix := g.Client.Host.API()
	return r.Host == host && strings.HasPrefix(r.URL.EscapedPath(), prefix+"/")
}

// ServeHTTP judges a request, writes one audit line, and answers or forwards it.
func (g Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.Serve(w, r, func(x *gateway.Exchange) error {
		err := g.serve(x)
		if refused, ok := errors.AsType[*refusal.Error](err); ok && strings.Contains(refused.Hint, "gh ") {
			refused.Hint = cmp.Or(hints[refused.Rule], refused.Hint)
		}
		return err
	})
}

func (g Gateway) serve(x *gateway.Exchange) error {
	_, prefix := g.Client.Host.API()
	placeholder, tokenErr := gateway.SentPlaceholder(x.R)
	path, pathErr := gateway.ReadPath(strings.TrimPrefix(x.R.URL.EscapedPath(), prefix))
	query, err := gateway.ReadQuery(x.R.URL)
	if err := cmp.Or(tokenErr, pathErr, err); err != nil {
		return err
	}
	name, what := g.Granted(path.Repo), x.R.Method+" "+rule.Quote(path.Whole)
	if x.R.Method != http.MethodGet && x.R.Method != http.MethodHead {
		return g.serveWrite(x, path, what, placeholder)
	}
	route, media := "/repos/"+name+path.Rest, ""
	switch {
	case placeholder && slices.Contains([]string{"/version", "/user", "/settings/api"}, path.Whole):
		route = path.Whole
	case placeholder && name != "" && textReads.MatchString(path.Rest):
		media = "text/plain"
	case placeholder && name != "" && jsonReads.MatchString(path.Rest):
	case placeholder && name != "":
		return rule.RefuseUnlisted(what)
	default:
		return g.ReadAnonymously(x, gateway.WithQuery(path.Whole, query))
	}
	if err := g.CheckToken(); err != nil {
		return err
	}
	if err := g.Allow(x, rule.Read); err != nil {
		return err
	}
	return g.Forward(x, gateway.WithQuery(route, query), media, nil, nil)
}
