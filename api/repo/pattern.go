package repo

import (
	"fmt"
	"strings"
)

// Pattern is a set of repositories in canonical form: "*", "host/owner/*" or "host/owner/name".
type Pattern string

const Everything Pattern = "*"

// ParsePattern reads "*", a repository's URL, or a path with or without its host,
// which may end in "/*". A path alone is on defaultHost.
func ParsePattern(text, defaultHost string) (Pattern, error) {
	text = strings.TrimSpace(text)
	if text == string(Everything) {
		return Everything, nil
	}
	address, wild := strings.CutSuffix(text, "/*")
	if !strings.Contains(address, "://") && !strings.Contains(address, "@") {
		if first, _, _ := strings.Cut(address, "/"); !strings.ContainsAny(first, ".:") {
			address = defaultHost + "/" + address
		}
		address = "https://" + address
	}
	if wild {
		address += "/x" // Stands in for any name.
	}
	r, err := Parse(address)
	if err != nil {
		return "", fmt.Errorf("expected OWNER/NAME or OWNER/*: %w", err)
	}
	if wild {
		return Pattern(strings.TrimSuffix(r.String(), "x") + "*"), nil
	}
	return Pattern(r.String()), nil
}

// Covers reports whether p has every repository that other has.
func (p Pattern) Covers(other Pattern) bool {
	host, path, _ := strings.Cut(string(other), "/")
	return p == Everything || p.Fit(Repo{Host: host, Path: path}) > 0
}

// Fit says how closely p covers r: 0 for not at all, and more for a narrower pattern.
// Letter case does not count: git hosts ignore it, so another form must not escape to a wider pattern.
func (p Pattern) Fit(r Repo) int {
	prefix, wild := strings.CutSuffix(strings.ToLower(string(p)), "*")
	name := strings.ToLower(r.String())
	switch {
	case !wild && prefix == name:
		return len(p) + 2
	case wild && strings.HasPrefix(name, prefix):
		return len(p)
	}
	return 0
}
