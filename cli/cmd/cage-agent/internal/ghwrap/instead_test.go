package ghwrap

import (
	"strings"
	"testing"
)

func TestInstead(t *testing.T) {
	for args, want := range map[string]string{
		"repos/acme/app/pulls/7/comments --paginate":   "use gh pr threads",
		"-X POST repos/a/b/pulls/7/comments/9/replies": "gh pr threads reply",
		"/repos/{owner}/{repo}/pulls/7/reviews":        "gh pr view 7 --json reviews",
		"repos/a/b/issues/7/comments":                  "gh issue view 7 --comments",
		"repos/a/b/actions/jobs/12/logs":               "gh run view --job 12 --log-failed",
		"repos/a/b/commits/abc/check-runs":             "gh pr checks",
		"repos/a/b/contents/src/main.go?ref=v1":        "gh repo read-file src/main.go",
		"search/code -f q=x":                           "gh search code",
		"orgs/acme/teams":                              `"gh pr", "gh issue"`,
	} {
		if got := instead(strings.Fields(args)); !strings.Contains(got, want) {
			t.Errorf("gh api %s: %q, want %q", args, got, want)
		}
	}
}
