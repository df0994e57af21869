package graph

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

// The types of search that find issues and pull requests. Only the second knows parentheses.
const (
	plainSearch    = "ISSUE"
	advancedSearch = "ISSUE_ADVANCED"
)

const maxSearch = 1024

var (
	// GitHub joins these qualifiers with OR, so any of them would widen ours.
	widening = regexp.MustCompile(`(?i)\b(repo|org|user|owner)\s*:`)
	grouping = regexp.MustCompile(`(?i)[()]|\bor\b`)
)

// Search is a search that can be bound to one repository. Filtering results would
// not do: their count alone answers questions about a private repository.
type Search struct {
	// Repo is the one that it names, or "".
	Repo string
	rest string
}

// ReadSearch reads one for the sandbox on own. GitHub does not publish its grammar, so text is accepted
// only if it stays inside our parentheses whether or not its quotes hide anything.
func ReadSearch(query, own string) (s Search, err error) {
	if len(query) > maxSearch {
		return s, rule.RefuseTooLarge(fmt.Sprintf("its search is longer than %d bytes", maxSearch))
	}
	var rest []string
	for word := range strings.FieldsSeq(query) {
		name, names := strings.CutPrefix(strings.ToLower(word), "repo:")
		if names && repositoryName.MatchString(name) && cmp.Or(s.Repo, name) == name {
			s.Repo = name
		} else {
			rest = append(rest, word)
		}
	}
	switch s.rest = strings.Join(rest, " "); {
	case widening.MatchString(s.rest):
		return Search{}, rule.RefuseOtherRepository("a search that names an owner, or several repositories", own)
	case strings.ContainsFunc(s.rest, func(r rune) bool { return r == '\\' || unicode.IsControl(r) }):
		return s, rule.RefuseMalformed("its search holds a backslash or a control character")
	case !balanced(s.rest):
		return s, rule.RefuseMalformed("the quotes or parentheses in its search do not pair up")
	}
	return s, nil
}

// Text returns a search of issues that cannot match outside Repo. grouped says that it relies on parentheses.
func (s Search) Text() (text string, grouped bool) {
	if grouping.MatchString(s.rest) {
		return "repo:" + s.Repo + " ( " + s.rest + " )", true
	}
	return strings.TrimSpace("repo:" + s.Repo + " " + s.rest), false
}

// Words is Text for the other kinds of search, which know no parentheses. In lower case, no word is an operator.
func (s Search) Words() string {
	return strings.TrimSpace("repo:" + s.Repo + " " + grouping.ReplaceAllStringFunc(s.rest, strings.ToLower))
}

// balanced reports whether quotes pair up, and parentheses do so both within
// each quoted phrase and outside them all.
func balanced(text string) bool {
	var depth [2]int // Outside quotes, and inside.
	quoted := 0
	for _, r := range text {
		switch r {
		case '"':
			if depth[1] != 0 {
				return false
			}
			quoted = 1 - quoted
		case '(':
			depth[quoted]++
		case ')':
			if depth[quoted]--; depth[quoted] < 0 {
				return false
			}
		}
	}
	return quoted == 0 && depth[0] == 0
}
