package github

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"cage.dev/cage/dispatcher/internal/gateway"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/dispatcher/internal/github/graph"
)

// Other media types include HTML, whose image links are signed.
var media = map[treatment]*regexp.Regexp{
	asDiff:   regexp.MustCompile(`^application/vnd\.github(\.v3)?\.(diff|patch)$`),
	asFile:   regexp.MustCompile(`^application/vnd\.github(\.v3)?\.(raw|object)(\+json)?$`),
	asSearch: regexp.MustCompile(`^application/vnd\.github(\.v3)?\.text-match\+json$`),
}

func (g Gateway) serveREST(x *gateway.Exchange) error {
	placeholder, err := gateway.SentPlaceholder(x.R)
	if err != nil {
		return err
	}
	query, err := gateway.ReadQuery(x.R.URL)
	if err != nil {
		return err
	}
	host, prefix := g.Client.Host.API()
	path, isREST := strings.CutPrefix(x.R.URL.EscapedPath()+"/", prefix+"/")
	if x.R.Host != host || !isREST {
		return rule.RefuseUnlisted(x.R.Method + " " + rule.Quote(x.Target))
	}
	path = "/" + strings.TrimSuffix(path, "/")
	allowed, err := decideREST(x.R.Method, path, g.Granted(g.Policy.Repo.Path), placeholder, func(name string) string { return g.readable(x, name) })
	switch {
	case err != nil:
	case allowed.treatment == asSearch:
		allowed.treatment, err = g.bindSearch(x, allowed.path, query)
	case allowed.treatment == asFile:
		revision := query.Get("ref")
		if query = (url.Values{}); revision != "" {
			query.Set("ref", revision)
			err = graph.CheckRevision(revision)
		}
	}
	if err != nil {
		return err
	}
	target := gateway.WithQuery(allowed.path, query)
	if allowed.treatment == anonymously {
		return g.ReadAnonymously(x, target)
	}
	if err := g.CheckToken(); err != nil {
		return err
	}
	if allowed.treatment == asRerun {
		return g.rerun(x, allowed.path)
	}
	if err := g.Allow(x, rule.Read); err != nil {
		return err
	}
	if allowed.treatment == asLog {
		return g.readLog(x, target)
	}
	if accept, other := x.R.Header.Get("Accept"), media[allowed.treatment]; other != nil && other.MatchString(accept) {
		return g.Forward(x, target, accept, nil, nil)
	}
	return g.Forward(x, target, "", nil, nil)
}

// bindSearch binds a search to the repository that it names. One that names none goes out anonymously, and finds what is public.
func (g Gateway) bindSearch(x *gateway.Exchange, path string, query url.Values) (treatment, error) {
	search, err := graph.ReadSearch(query.Get("q"), g.Policy.Repo.Path)
	if search.Repo == "" && path == "/search/code" {
		refused := rule.RefuseUnlisted("a search of code in more than one repository")
		refused.Hint = "name one with --repo OWNER/NAME"
		return 0, refused
	}
	if err == nil && search.Repo != "" {
		search.Repo = g.readable(x, search.Repo)
	}
	if err != nil || search.Repo == "" {
		return anonymously, nil //nolint:nilerr // Without the token, it needs no bounds.
	}
	text, grouped := search.Text()
	if path != "/search/issues" {
		text, grouped = search.Words(), false
	}
	maps.DeleteFunc(query, func(key string, _ []string) bool {
		return !slices.Contains([]string{"sort", "order", "page", "per_page"}, key)
	})
	if query.Set("q", text); grouped {
		query.Set("advanced_search", "true")
	}
	return asSearch, nil
}
