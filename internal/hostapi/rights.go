package hostapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/repo"
)

// Needs is what a token is meant to do. With no Repo, only the token itself is tried.
type Needs struct {
	// Repo gets the pushes, and Home the pull request.
	Repo, Home repo.Repo
	Write      bool
}

// Lacks says what the token cannot do. It changes nothing: its one write has no content, and so is turned down either way.
// An error means that the host did not say.
func (c *Client) Lacks(ctx context.Context, needs Needs) (lacks []string, err error) {
	if c.Host.Kind != githost.Plain {
		if lacks, err = c.standing(ctx, needs); Denied(err) {
			return []string{err.Error()}, nil
		}
	}
	if err != nil || needs.Repo == (repo.Repo{}) {
		return lacks, err
	}
	home, gitea := c.Host.URL("/repos/"+needs.Home.Path), c.Host.Kind == githost.Gitea
	api, gitHub := c.Host.Kind != githost.Plain, c.Host.Kind == githost.GitHub
	for _, try := range []struct {
		when                  bool
		method, address, what string
	}{
		{needs.Write, http.MethodGet, needs.Repo.CloneURL() + "/info/refs?service=git-receive-pack", "push to " + needs.Repo.Path},
		{needs.Write && api, http.MethodPost, home + "/pulls", "open a pull request in " + needs.Home.Path},
		{needs.Write && gitea, http.MethodPost, home + "/issues", "comment in " + needs.Home.Path},
		{api, http.MethodGet, home + "/issues?per_page=1&limit=1", "read the issues of " + needs.Home.Path},
		{gitHub, http.MethodGet, home + "/actions/runs?per_page=1", "read the runs of " + needs.Home.Path},
		{gitHub, http.MethodGet, home + "/commits/HEAD/status?per_page=1", "read the commit statuses of " + needs.Home.Path},
	} {
		if !try.when {
			continue
		}
		if denied, err := c.denies(ctx, try.method, try.address); err != nil {
			return lacks, err
		} else if denied {
			lacks = append(lacks, "the token cannot "+try.what)
		}
	}
	return lacks, nil
}

func (c *Client) denies(ctx context.Context, method, address string) (bool, error) {
	var body []byte
	if method == http.MethodPost {
		body = []byte("{}")
	}
	response, err := c.signed(ctx, method, address, nil, body)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return false, nil
	}
	if _, err = c.Body(response); !LimitedUntil(err).IsZero() || response.StatusCode >= http.StatusInternalServerError {
		return false, err
	}
	return Answered(err, http.StatusUnauthorized, http.StatusForbidden), nil
}

// standing asks for something that any token may read, and judges the scopes that GitHub names for a classic one.
func (c *Client) standing(ctx context.Context, needs Needs) (lacks []string, err error) {
	route := "/repos/" + needs.Repo.Path
	if needs.Repo == (repo.Repo{}) {
		route = map[githost.Kind]string{githost.GitHub: "/", githost.Gitea: "/version"}[c.Host.Kind]
	}
	got, err := c.read(ctx, route)
	if Answered(err, http.StatusNotFound) && needs.Repo != (repo.Repo{}) {
		return nil, fmt.Errorf("the token does not see %s: %w", needs.Repo.Path, err)
	}
	var r Repository
	if err = cmp.Or(err, decode(got.body, &r)); err != nil {
		return nil, err
	}
	if named, classic := got.header["X-Oauth-Scopes"]; classic {
		has := func(scopes ...string) bool {
			return slices.ContainsFunc(strings.Split(named[0], ","), func(scope string) bool { return slices.Contains(scopes, strings.TrimSpace(scope)) })
		}
		if !has("repo") && (r.Private || !has("public_repo")) {
			lacks = append(lacks, "the token lacks the scope repo")
		}
		if !has("read:org", "write:org", "admin:org") {
			lacks = append(lacks, "the token lacks the scope read:org, without which gh cannot show a pull request")
		}
	}
	if needs.Home != needs.Repo && r.Parent == nil {
		lacks = append(lacks, fmt.Sprintf("%s is no fork of %s, as far as the token sees", needs.Repo.Path, needs.Home.Path))
	}
	return lacks, nil
}

// Identify asks a host of no known kind which API it has. It sends no token.
func (c *Client) Identify(ctx context.Context) (githost.Kind, error) {
	for _, kind := range []githost.Kind{githost.GitHub, githost.Gitea} {
		response, err := c.Anonymous(ctx, http.MethodGet, githost.Host{Name: c.Host.Name, Kind: kind}.URL("/version"), nil, nil)
		if err != nil {
			return githost.Plain, err
		}
		var answer struct{ Version, Message string }
		_ = json.NewDecoder(io.LimitReader(response.Body, 1<<10)).Decode(&answer) // Another host answers with anything.
		response.Body.Close()
		isGitea := answer.Version != "" || strings.HasPrefix(answer.Message, "Only signed in user")
		if kind == githost.GitHub && response.Header.Get("X-Github-Enterprise-Version") != "" || kind == githost.Gitea && isGitea {
			return kind, nil
		}
	}
	return githost.Plain, nil
}
