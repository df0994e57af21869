package forge

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// TokenKind is one of GitHub's kinds of token.
type TokenKind string

// The kinds.
const (
	Classic      TokenKind = ""
	FineGrained  TokenKind = "fine-grained"
	installation TokenKind = "installation"
)

// Permissions maps GitHub's names, such as "pull_requests", to "read" or "write".
type Permissions map[string]string

// Grant says what a token may do.
type Grant struct {
	// Login defaults to Developer.
	Login string `json:"login,omitempty"`
	// Repos are repository names, in which * stands for any one path segment.
	Repos    []string `json:"repos"`
	ReadOnly bool     `json:"readOnly,omitempty"`
	// Reader says that its user has only read access to Repos, and so may comment and no more.
	Reader bool `json:"reader,omitempty"`

	Kind TokenKind `json:"kind,omitempty"`
	// Scopes are a classic token's, and Permissions any other's. Without them it has all that its kind can have.
	Scopes      []string    `json:"scopes,omitempty"`
	Permissions Permissions `json:"permissions,omitempty"`
	// NoSSO says that the token has yet to be authorized for the single sign-on that guards private repositories.
	NoSSO bool `json:"noSSO,omitempty"`

	expires time.Time
}

func (g Grant) covers(r *repository) bool {
	return slices.ContainsFunc(g.Repos, func(pattern string) bool {
		ok, _ := path.Match(key(pattern), key(r.NameWithOwner))
		return ok
	})
}

func (g Grant) scopes() []string {
	if g.Scopes == nil {
		return []string{"delete_repo", "gist", "read:org", "repo", "workflow"}
	}
	return g.Scopes
}

// allows reports whether the token has a permission. No fine-grained token can have "checks".
func (g Grant) allows(permission string, write bool) bool {
	switch level := g.Permissions[permission]; {
	case g.Kind == Classic:
		return permission != "workflows" || slices.Contains(g.scopes(), "workflow")
	case g.Kind == FineGrained && permission == "checks":
		return false
	default:
		return g.Permissions == nil || level == "write" || !write && (level == "read" || permission == "metadata")
	}
}

// issue makes a token in the shape of GitHub's.
func (f *Forge) issue(prefix string, g Grant) string {
	g.Login = cmp.Or(g.Login, Developer)
	token := prefix + (rand.Text() + strings.ToLower(rand.Text()))[:36]
	f.tokens[token] = g
	return token
}

// AddToken returns a new token.
func (f *Forge) AddToken(g Grant) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if g.Kind == FineGrained {
		return f.issue("github"+"_pat_"+rand.Text()[:22]+"_"+rand.Text()[:23], g), nil
	}
	return f.issue("ghp"+"_", g), nil
}

// RevokeToken ends a token.
func (f *Forge) RevokeToken(token string) (None, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, ok := f.tokens[token]; !ok {
		return None{}, errors.New("the git host has no such token")
	}
	delete(f.tokens, token)
	return None{}, nil
}

const ssoMessage = "Resource protected by organization SAML enforcement. You must grant your Personal Access token access to this organization."

func (s *session) forbidden() error {
	if s.grant.Kind == installation {
		return problem{http.StatusForbidden, "Resource not accessible by integration"}
	}
	return problem{http.StatusForbidden, "Resource not accessible by personal access token"}
}

// needs fails unless the token has a permission. Any token reads what is public.
func (s *session) needs(r *repository, permission string, write bool) error {
	if r == nil || !write && !r.IsPrivate || s.grant.allows(permission, write) {
		return nil
	}
	return s.forbidden()
}

func (s *session) mayWrite(r *repository) error {
	if s.grant.ReadOnly || r != nil && (!s.grant.covers(r) || s.grant.Reader) {
		return s.forbidden()
	}
	return nil
}

// mayTalk is for pull requests, issues and comments, which a classic token can write wherever it can read.
func (s *session) mayTalk(r *repository) error {
	if s.grant.Kind == Classic && !s.grant.ReadOnly {
		return nil
	}
	return cmp.Or(s.mayWrite(r), s.needs(r, "pull_requests", true))
}

var (
	talk        = regexp.MustCompile(`^(pulls|issues)(/[0-9]+(/comments|/reviews)?)?$`)
	permissions = map[string]*regexp.Regexp{
		"metadata":      regexp.MustCompile(`^($|rules/|collaborators|labels|installation)`),
		"pull_requests": regexp.MustCompile(`^(pulls|issues/[0-9]+/comments)`),
		"issues":        regexp.MustCompile(`^issues(/[0-9]+)?$`),
		"actions":       regexp.MustCompile(`^actions/`),
		"checks":        regexp.MustCompile(`^(commits/.*/)?check-runs`),
		"statuses":      regexp.MustCompile(`^(statuses/|commits/.*/status$)`),
	}
)

// mayCall judges a REST request by the part of its path that follows the repository.
func (s *session) mayCall(r *repository, rest string, write bool) error {
	permission := "contents"
	for name, paths := range permissions {
		if paths.MatchString(rest) {
			permission = name
		}
	}
	if !write || talk.MatchString(rest) && s.grant.Kind == Classic && !s.grant.ReadOnly {
		return s.needs(r, permission, write)
	}
	return cmp.Or(s.mayWrite(r), s.needs(r, permission, write))
}

// role is a user's in a repository: the best that any of their tokens shows.
func (f *Forge) role(login string, r *repository) string {
	role := "none"
	if !r.IsPrivate {
		role = "read"
	}
	for _, g := range f.tokens {
		if g.Login == login && g.covers(r) {
			if role = "read"; !g.Reader {
				return "write"
			}
		}
	}
	if login == Colleague {
		return "write"
	}
	return role
}
