package forge

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var searchToken = regexp.MustCompile(`[()]|(?:"[^"]*"|[^\s()"])+`)

// search evaluates a query with AND, OR, parentheses and negation. Several
// repo: terms side by side widen it, as in GitHub's older syntax.
type search struct {
	tokens []string
	term   func(qualifier, value string) bool
}

func matches(query string, term func(qualifier, value string) bool) bool {
	s := search{searchToken.FindAllString(query, -1), term}
	result := s.anyOf()
	for s.take(")") { // A stray parenthesis ends nothing.
		if s.take("OR") {
			result = s.anyOf() || result
		} else {
			result = s.anyOf() && result
		}
	}
	return result
}

func (s *search) take(token string) bool {
	if len(s.tokens) == 0 || s.tokens[0] != token {
		return false
	}
	s.tokens = s.tokens[1:]
	return true
}

func (s *search) anyOf() bool {
	result := s.allOf()
	for s.take("OR") {
		result = s.allOf() || result
	}
	return result
}

func (s *search) allOf() bool {
	result := true
	var scopes []bool
	for len(s.tokens) > 0 && s.tokens[0] != "OR" && s.tokens[0] != ")" {
		token := strings.ToLower(strings.ReplaceAll(s.tokens[0], `"`, ""))
		s.tokens = s.tokens[1:]
		token, negated := strings.CutPrefix(token, "-")
		qualifier, value, ok := strings.Cut(token, ":")
		switch {
		case token == "(":
			result = s.anyOf() && result
			s.take(")")
		case token == "and":
		case !ok:
			result = s.term("", token) != negated && result
		case !negated && slices.Contains([]string{"repo", "org", "user"}, qualifier):
			scopes = append(scopes, s.term(qualifier, value))
		default:
			result = s.term(qualifier, value) != negated && result
		}
	}
	return result && (len(scopes) == 0 || slices.Contains(scopes, true))
}

// has answers the terms about a repository, and looks for plain words in text. Unknown qualifiers match.
func (r *repository) has(qualifier, value, text string) bool {
	switch qualifier {
	case "":
		return strings.Contains(strings.ToLower(text), value)
	case "repo":
		return key(r.NameWithOwner) == value
	case "org", "user":
		return strings.EqualFold(r.Owner.Login, value)
	}
	return true
}

func (s *session) searchRepositories(query string) []*repository {
	return filter(s.visible(), func(r *repository) bool {
		return matches(query, func(qualifier, value string) bool { return r.has(qualifier, value, r.NameWithOwner+" "+r.Description) })
	})
}

func (r *repository) topics() []discussed {
	return append(each(r.issues, func(i *issue) discussed { return i }), each(r.pulls, func(p *pullRequest) discussed { return p })...)
}

func (s *session) searchIssues(query string) (found []discussed) {
	for _, r := range s.visible() {
		found = append(found, filter(r.topics(), func(d discussed) bool {
			return matches(query, func(qualifier, value string) bool { return s.issueHas(d, qualifier, value) })
		})...)
	}
	return found
}

func (s *session) issueHas(d discussed, qualifier, value string) bool {
	t := d.core()
	p, isPull := d.(*pullRequest)
	if value == "@me" {
		value = s.grant.Login
	}
	switch qualifier {
	case "is", "type", "state":
		return value == strings.ToLower(t.State) || value == "closed" && t.Closed() ||
			value == "pr" && isPull || value == "issue" && !isPull || value == "draft" && isPull && p.IsDraft
	case "author":
		return t.Author.Login == value
	case "assignee":
		return slices.Contains(t.Assignees, s.users[value])
	case "label":
		return t.hasLabel(value)
	case "head":
		return isPull && strings.EqualFold(p.HeadRefName, value)
	case "base":
		return isPull && strings.EqualFold(p.BaseRefName, value)
	case "review-requested":
		return isPull && slices.Contains(p.reviewers, value)
	}
	return t.repo.has(qualifier, value, t.Title+" "+t.Body)
}

func (c *call) searchCode() (any, error) {
	if c.viewer == nil {
		return nil, errAnonymous
	}
	files := []object{}
	for _, r := range c.visible() {
		names, _ := r.git("ls-tree", "-r", "--name-only", "HEAD") // An empty repository has none.
		for name := range strings.FieldsSeq(names) {
			content, _ := r.read("HEAD", name)
			if matches(c.param("q"), func(qualifier, value string) bool { return r.has(qualifier, value, string(content)) }) {
				files = append(files, object{
					"name": path.Base(name), "path": name, "repository": r.rest(), "html_url": r.URL + "/blob/HEAD/" + name,
					"text_matches": []object{{"fragment": string(content), "matches": []object{{"indices": []int{0, 1}}}}},
				})
			}
		}
	}
	return found(files), nil
}
