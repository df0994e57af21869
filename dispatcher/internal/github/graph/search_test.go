package graph

import (
	"cmp"
	"strings"
	"testing"

	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

func searchCases() []struct{ query, want, rule string } {
	return []struct{ query, want, rule string }{
		{"", "repo:acme/app", ""},
		{"crash", "repo:acme/app crash", ""},
		{"repo:Acme/App state:open author:@me", "repo:acme/app state:open author:@me", ""},
		{"user-review-requested:@me", "repo:acme/app user-review-requested:@me", ""},
		{"( crash ) repo:acme/app type:issue", "repo:acme/app ( ( crash ) type:issue )", ""},
		{"( foo) OR (bar ) repo:acme/app", "repo:acme/app ( ( foo) OR (bar ) )", ""},
		{"repo:acme/app OR password", "repo:acme/app ( OR password )", ""},
		{`"fix(api)"`, `repo:acme/app ( "fix(api)" )`, ""},
		{"( foo) OR (repo:acme/other ) repo:acme/app", "", rule.OtherRepository},
		{"repo:acme/app REPO:acme/other", "", rule.OtherRepository},
		{"repo:acme/app,acme/other", "", rule.OtherRepository},
		{"repo:acme/app2", "", rule.OtherRepository},
		{"-repo:acme/app", "", rule.OtherRepository},
		{"org:acme", "", rule.OtherRepository},
		{"user:acme", "", rule.OtherRepository},
		{`"x"owner:acme`, "", rule.OtherRepository},
		{"a ) OR ( b", "", rule.Malformed},
		{`"(" ) OR ( ")"`, "", rule.Malformed},
		{`( ")" OR "(" )`, "", rule.Malformed},
		{`"a`, "", rule.Malformed},
		{`"a\" b"`, "", rule.Malformed},
		{strings.Repeat("a", maxSearch+1), "", rule.TooLarge},
	}
}

// scopeSearch is what goes out for a sandbox that may read only its own repository.
func scopeSearch(query, own string) (text string, grouped bool, err error) {
	s, err := ReadSearch(query, own)
	if s.Repo = cmp.Or(s.Repo, own); err == nil && s.Repo != own {
		err = rule.RefuseOtherRepository("a search", own)
	}
	if err == nil {
		text, grouped = s.Text()
	}
	return text, grouped, err
}

func TestScopeSearch(t *testing.T) {
	for _, tt := range searchCases() {
		got, grouped, err := scopeSearch(tt.query, "acme/app")
		if got != tt.want || ruleOf(t, err) != tt.rule || grouped != strings.Contains(tt.want, "(") {
			t.Errorf("scopeSearch(%.60q) = %q, %v, %v; want %q, rule %q", tt.query, got, grouped, err, tt.want, tt.rule)
		}
	}
}

func FuzzScopeSearch(f *testing.F) {
	for _, tt := range searchCases() {
		f.Add(tt.query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		got, _, err := scopeSearch(query, "acme/app")
		if err != nil {
			return
		}
		rest, ok := strings.CutPrefix(got+" ", "repo:acme/app ")
		if !ok {
			t.Fatalf("%q does not start with the repository", got)
		}
		depth := 0
		for _, word := range strings.Fields(strings.NewReplacer("(", " ( ", ")", " ) ", `"`, " ").Replace(strings.ToLower(rest))) {
			depth += strings.Count(word, "(") - strings.Count(word, ")")
			if depth < 0 || depth == 0 && word == "or" || strings.HasPrefix(word, "repo:") || strings.HasPrefix(word, "org:") {
				t.Fatalf("%q can leave the repository at %q", got, word)
			}
		}
	})
}
