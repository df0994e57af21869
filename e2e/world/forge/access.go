package forge

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/e2e/world/record"
)

// key is a repository's name as the git host compares it: in lower case, and without GitHub's host.
func key(name string) string {
	return strings.TrimPrefix(strings.ToLower(name), GitHubHost+"/")
}

// session is one request's view of the git host. Its methods need the git host's lock.
type session struct {
	*Forge
	grant Grant
	// viewer is nil for an anonymous request.
	viewer *user
	// fault is set once the request has touched a repository whose API is made to fail.
	fault *Fault
	// touched is the repository that the request last looked up.
	touched *repository
}

// authenticate accepts a token in any of the forms that GitHub does.
func (f *Forge) authenticate(r *http.Request) (*session, error) {
	header := r.Header.Get("Authorization")
	if header == "" {
		return &session{Forge: f}, nil
	}
	_, token, _ := strings.Cut(header, " ")
	if name, password, ok := r.BasicAuth(); ok {
		token = cmp.Or(password, name)
	}
	grant, ok := f.tokens[token]
	if !ok || !grant.expires.IsZero() && time.Now().After(grant.expires) || onPlainHost(grant.Repos) != (record.HostName(r.Host) == PlainHost) {
		return nil, problem{http.StatusUnauthorized, "Bad credentials"}
	}
	return &session{Forge: f, grant: grant, viewer: f.user(grant.Login)}, nil
}

func onPlainHost(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, PlainHost+"/") })
}

func (s *session) sees(r *repository) bool {
	return r == nil || !r.deleted && (!r.IsPrivate || s.grant.covers(r))
}

// repository finds a repository for the API.
func (s *session) repository(name string) (*repository, error) {
	r := s.repos[key(name)]
	if r == nil || !s.sees(r) || onPlainHost([]string{r.NameWithOwner}) {
		return nil, notFound("Could not resolve to a Repository with the name '%s'.", name)
	}
	return r, s.touch(r)
}

func (s *session) touch(r *repository) error {
	if s.touched = r; r == nil {
		return nil
	}
	if s.grant.NoSSO && r.IsPrivate {
		return problem{http.StatusForbidden, ssoMessage}
	}
	if fault := r.fault(OnAPI, ""); fault != nil {
		s.fault = fault
		return problem{fault.Status, fault.Message}
	}
	return nil
}

// lookup finds the node with an ID, if it is a T that the session sees.
func lookup[T node](s *session, id string) (T, error) {
	n, ok := s.nodes[id].(T)
	if !ok || !s.sees(n.home()) {
		var none T
		return none, notFound("Could not resolve to a node with the global id of '%s'", id)
	}
	return n, s.touch(n.home())
}

// change runs apply on the node with an ID, if the session may write to it.
func change[T node](s *session, id string, apply func(T) error) (T, error) {
	n, err := lookup[T](s, id)
	if _, talks := node(n).(interface{ BodyText() string }); err == nil && talks {
		err = s.mayTalk(n.home())
	} else if err == nil {
		err = s.mayWrite(n.home())
	}
	if err == nil {
		err = apply(n)
	}
	return n, err
}

// obeyed adds to the list of writes.
func (s *session) obeyed(r *repository, operation, detail string) {
	w := Write{Seq: len(s.writes) + 1, Actor: s.grant.Login, Operation: operation, Detail: detail}
	if r != nil {
		w.Repo = r.NameWithOwner
	}
	s.writes = append(s.writes, w)
}

type user struct {
	identity
	Login, Name, URL string
}

func (f *Forge) user(login string) *user {
	if f.users[login] == nil {
		u := &user{Login: login, Name: login, URL: "https://" + GitHubHost + "/" + login}
		u.identity = f.register("U", u, nil)
		f.users[login] = u
	}
	return f.users[login]
}

func (u *user) IsViewer(s *session) bool { return u == s.viewer }

func (u *user) Repository(s *session, a struct{ Name string }) (*repository, error) {
	return s.repository(u.Login + "/" + a.Name)
}

// Repositories gives the viewer all that its token reaches, as GitHub does for a member of an organization.
func (u *user) Repositories(s *session) []*repository {
	return filter(s.visible(), func(r *repository) bool {
		return r.Owner.Login == u.Login || u == s.viewer && s.grant.covers(r)
	})
}

func (u *user) PullRequests(s *session) (found []*pullRequest) {
	for _, r := range s.visible() {
		found = append(found, filter(r.pulls, func(p *pullRequest) bool { return p.Author == u })...)
	}
	return found
}

// organization owns repositories, and shares its node ID with the user of its name.
type organization struct{ *user }

// visible lists the repositories on GitHub that the session sees.
func (s *session) visible() (repos []*repository) {
	for _, name := range slices.Sorted(maps.Keys(s.repos)) {
		if r := s.repos[name]; s.sees(r) && name == key(r.NameWithOwner) && !onPlainHost([]string{name}) {
			repos = append(repos, r)
		}
	}
	return repos
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// find returns the first item that matches, or nil.
func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

// each maps items to a list that is never nil, so that it is [] in JSON.
func each[T, U any](items []T, convert func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}
