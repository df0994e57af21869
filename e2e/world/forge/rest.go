package forge

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"cage.dev/cage/api/plain"
)

const apiURL = "https://" + APIHost

// call is one API request. It runs under the git host's lock.
type call struct {
	*session
	req  *http.Request
	body []byte
	// repo is the repository in the path, if there is one.
	repo *repository
}

// An endpoint returns nil for 204, a redirect, []byte to send as it is, or a value to send as JSON.
type endpoint func(*call) (any, error)

type redirect string

// object is a JSON object in a reply.
type object map[string]any

// routes maps patterns to endpoints. R stands for the path of a repository.
type routes map[string]endpoint

func (f *Forge) api() http.Handler {
	mux := http.NewServeMux()
	f.appRoutes(mux)
	for _, table := range []routes{accountRoutes(), repoRoutes(), pullRoutes(), actionRoutes()} {
		for pattern, serve := range table {
			mux.HandleFunc(strings.Replace(pattern, "R/", "/repos/{owner}/{repo}/", 1), func(w http.ResponseWriter, req *http.Request) {
				body, _ := io.ReadAll(req.Body) // Half of one does not parse.
				f.mu.Lock()
				defer f.mu.Unlock()
				c := &call{session: &session{Forge: f}, req: req, body: body}
				result, err := c.run(serve)
				c.reply(w, result, err)
			})
		}
	}
	return f.byID(mux)
}

var numberedRepository = regexp.MustCompile(`^/repositories/([0-9]+)`)

// byID serves every route of a repository under its ID too.
func (f *Forge) byID(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if m := numberedRepository.FindStringSubmatch(req.URL.Path); m != nil {
			req = req.Clone(req.Context())
			f.mu.Lock()
			for _, r := range f.repos {
				if fmt.Sprint(r.DatabaseID) == m[1] {
					setPath(req, strings.Replace(req.URL.EscapedPath(), m[0], "/repos/"+r.NameWithOwner, 1))
				}
			}
			f.mu.Unlock()
		}
		next.ServeHTTP(w, req)
	})
}

func (c *call) run(serve endpoint) (any, error) {
	s, err := c.authenticate(c.req)
	if err != nil {
		return nil, err
	}
	c.session = s
	reads := c.req.Method == http.MethodGet || c.req.Method == http.MethodHead
	switch {
	case !reads && s.viewer == nil:
		return nil, errAnonymous
	case s.viewer != nil && c.budget().used >= hourlyLimit:
		return c.overBudget()
	case c.req.URL.Path == "/graphql":
		return serve(c)
	}
	if owner := c.req.PathValue("owner"); owner != "" {
		name := owner + "/" + c.req.PathValue("repo")
		if c.repo, err = s.repository(name); err != nil {
			return nil, err
		}
		if key(name) != key(c.repo.NameWithOwner) {
			return moved(c.addressByID(c.req.URL.Query())), nil
		}
	}
	if err := s.mayCall(c.repo, strings.TrimPrefix(c.withinRepo(), "/"), !reads); err != nil {
		return nil, err
	}
	result, err := serve(c)
	if err == nil && !reads {
		s.obeyed(c.repo, c.req.Method+" "+c.req.URL.Path, plain.Clip(string(bytes.TrimSpace(c.body)), maxDetail))
	}
	return result, err
}

var errAnonymous error = problem{http.StatusUnauthorized, "Requires authentication"}

// input reads the request's JSON body, which may be empty.
func input[T any](c *call) (in T, err error) {
	if len(c.body) > 0 && json.Unmarshal(c.body, &in) != nil {
		err = problem{http.StatusBadRequest, "Problems parsing JSON"}
	}
	return in, err
}

// with makes an endpoint of a function that takes the request's JSON body.
func with[T any](serve func(*call, T) (any, error)) endpoint {
	return func(c *call) (any, error) {
		in, err := input[T](c)
		if err != nil {
			return nil, err
		}
		return serve(c, in)
	}
}

func (c *call) number(name string) int {
	n, _ := strconv.Atoi(c.req.PathValue(name)) // Nothing has the number 0.
	return n
}

func (c *call) param(name string) string { return c.req.URL.Query().Get(name) }
func (c *call) accepts(form string) bool { return strings.Contains(c.req.Header.Get("Accept"), form) }

// numbered finds the T of the call's repository whose database ID is {id}.
func numbered[T interface {
	node
	number() int
}](c *call) (none T, err error) {
	for _, n := range c.nodes {
		if t, ok := n.(T); ok && t.home() == c.repo && t.number() == c.number("id") {
			return t, nil
		}
	}
	return none, notFound("Not Found")
}

func (i *identity) number() int { return i.DatabaseID }

// on makes an endpoint of a function about the thing that locate finds.
func on[T any](locate func(*call) (T, error), serve func(*call, T) (any, error)) endpoint {
	return func(c *call) (any, error) {
		t, err := locate(c)
		if err != nil {
			return nil, err
		}
		return serve(c, t)
	}
}

// onWith is on for a function that also takes the request's JSON body.
func onWith[T, In any](locate func(*call) (T, error), serve func(*call, T, In) (any, error)) endpoint {
	return with(func(c *call, in In) (any, error) {
		return on(locate, func(c *call, t T) (any, error) { return serve(c, t, in) })(c)
	})
}

// unmodelled has nothing to read, and obeys any write.
func unmodelled(c *call) (any, error) {
	switch c.req.Method {
	case http.MethodGet, http.MethodHead:
		return nil, notFound("Not Found")
	case http.MethodDelete:
		return nil, nil
	}
	return object{}, nil
}

func fixed(result any) endpoint { return func(*call) (any, error) { return result, nil } }

func accountRoutes() routes {
	return routes{
		"/":             unmodelled,
		"GET /{$}":      fixed(object{"current_user_url": apiURL + "/user"}),
		"POST /graphql": (*call).graphQL,
		"GET /user": func(c *call) (any, error) {
			if c.viewer == nil {
				return nil, errAnonymous
			}
			if c.grant.Kind == installation {
				return nil, c.forbidden()
			}
			return c.viewer.rest(), nil
		},
		"GET /users/{login}": func(c *call) (any, error) { return c.user(c.req.PathValue("login")).rest(), nil },
		"GET /user/repos":    func(c *call) (any, error) { return each(filter(c.visible(), c.grant.covers), (*repository).rest), nil },
		"GET /orgs/{login}/repos": func(c *call) (any, error) {
			return each(c.user(c.req.PathValue("login")).Repositories(c.session), (*repository).rest), nil
		},
		"GET /search/issues": func(c *call) (any, error) { return found(each(c.searchIssues(c.param("q")), restIssue)), nil },
		"GET /search/repositories": func(c *call) (any, error) {
			return found(each(c.searchRepositories(c.param("q")), (*repository).rest)), nil
		},
		"GET /search/code": (*call).searchCode,
		"GET /meta":        fixed(object{"verifiable_password_authentication": false}),
		"POST /gists":      with((*call).createGist),
	}
}

func found(items []object) object {
	return object{"total_count": len(items), "incomplete_results": false, "items": items}
}

func (u *user) rest() object {
	o := object{"login": u.Login, "id": u.DatabaseID, "node_id": u.ID, "type": "User", "html_url": u.URL}
	if strings.HasSuffix(u.Login, "[bot]") {
		o["type"] = "Bot"
	}
	return o
}

func (c *call) createGist(in struct {
	Public bool
	Files  map[string]struct{ Content string }
}) (any, error) {
	gist := Gist{Public: in.Public, Files: map[string]string{}}
	for name, file := range in.Files {
		gist.Files[name] = file.Content
	}
	c.gists = append(c.gists, gist)
	id := strconv.Itoa(len(c.gists))
	return object{"id": id, "html_url": "https://gist." + GitHubHost + "/" + id}, nil
}
