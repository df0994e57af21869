package credential

import (
	"encoding/json"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/repo"
)

// Unreadable is what can be told of a Secret that FromSecret refuses. It grants
// nothing, and still takes the place of the wider credentials that it would have.
type Unreadable struct {
	Secret string `json:"-"`
	// Each of these is empty where it could not be read.
	Name  string   `json:"name"`
	Kind  Kind     `json:"kind"`
	Repos []string `json:"repos"`
	Hosts []string `json:"hosts"`
}

// Salvage reads what it can of such a Secret.
func Salvage(secret *corev1.Secret) Unreadable {
	u := Unreadable{Secret: secret.Name}
	_ = json.Unmarshal(secret.Data[ScopeKey], &u) // A field of the wrong type stays empty.
	if !validName.MatchString(u.Name) {
		u.Name = ""
	}
	if !slices.Contains([]Kind{Forge, Model, Header, MCP}, u.Kind) {
		u.Kind = ""
	}
	return u
}

// Fit is Scope.Fit. Repositories that cannot be read may be any, and the narrowest.
func (u Unreadable) Fit(r repo.Repo) int {
	elsewhere := func(text string) bool {
		host, err := repo.CanonicalHost(text)
		return err == nil && host != r.Host
	}
	if u.Kind == Forge && len(u.Hosts) == 1 && elsewhere(u.Hosts[0]) {
		return 0
	}
	if len(u.Repos) == 0 {
		return math.MaxInt
	}
	best := 0
	for _, text := range u.Repos {
		pattern, err := repo.ParsePattern(text, r.Host)
		if err != nil {
			return math.MaxInt
		}
		best = max(best, pattern.Fit(r))
	}
	return best
}

// Displaces reports whether u may be the credential that a sandbox of r should hold in place of c.
// A sandbox holds one git token whatever its name, and one of each name of the other kinds.
func (u Unreadable) Displaces(c Scope, r repo.Repo) bool {
	rivals := u.Kind != Forge && (u.Name == "" || u.Name == c.Name)
	if c.Kind == Forge {
		rivals = u.Kind == Forge || u.Kind == ""
	}
	return rivals && u.Fit(r) > 0 && u.Fit(r) >= c.Fit(r)
}
