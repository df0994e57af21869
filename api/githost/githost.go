// Package githost says what cage knows of a git host: which API it has, and where.
package githost

import (
	"strings"

	"cage.dev/cage/api/repo"
)

// Kind is a family of git hosts with one API.
type Kind string

// The kinds.
const (
	// Plain is a host whose API cage does not know. A sandbox gets git there, and nothing else.
	Plain Kind = ""
	// GitHub is also GitHub Enterprise.
	GitHub Kind = "GitHub"
	// Gitea is also Forgejo and Codeberg.
	Gitea Kind = "Gitea"
)

// Known reports whether k is one of the kinds.
func (k Kind) Known() bool { return k == Plain || k == GitHub || k == Gitea }

// Host is a git host, by the name that repo.Repo has for it.
type Host struct {
	Name string
	Kind Kind
}

// Of describes a host. declared is the kind that its credential gives, which counts where the name does not tell.
func Of(name string, declared Kind) Host {
	h := Host{name, declared}
	switch {
	case h.hosted():
		h.Kind = GitHub
	case name == "codeberg.org" || name == "gitea.com":
		h.Kind = Gitea
	}
	return h
}

// hosted reports whether GitHub runs the host, and so serves the API under another name.
func (h Host) hosted() bool { return h.Name == repo.GitHub || strings.HasSuffix(h.Name, ".ghe.com") }

// API returns the host of the REST API, and the path that its routes start with.
func (h Host) API() (host, prefix string) {
	switch {
	case h.hosted():
		return "api." + h.Name, ""
	case h.Kind == Gitea:
		return h.Name, "/api/v1"
	}
	return h.Name, "/api/v3"
}

// URL returns the address of a REST route, such as "/user".
func (h Host) URL(route string) string {
	host, prefix := h.API()
	return "https://" + host + prefix + route
}

// GraphQL returns the address of GitHub's other API.
func (h Host) GraphQL() string { return strings.TrimSuffix(h.URL(""), "/v3") + "/graphql" }

// Siblings returns the other names under which the host takes API calls.
func (h Host) Siblings() []string {
	if !h.hosted() {
		return nil
	}
	return []string{"api." + h.Name, "uploads." + h.Name}
}

// Program is the command that speaks to the host from a sandbox, or "".
func (h Host) Program() string { return map[Kind]string{GitHub: "gh", Gitea: "tea"}[h.Kind] }
