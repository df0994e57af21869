package github

import (
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/gateway"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/e2e/world/forge"
)

func ruleOf(err error) string {
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return refused.Rule
	}
	return ""
}

type routeCase struct {
	request string
	want    route
	rule    string
}

func routeCases() []routeCase {
	const r = "/repos/acme/app"
	return []routeCase{
		{"GET /", route{asJSON, "/"}, ""},
		{"GET " + r, route{asJSON, r}, ""},
		{"HEAD /repos/ACME/%41pp/readme/", route{asFile, r + "/readme"}, ""},
		{"GET " + r + "/releases/tags/go%2fv1", route{asJSON, r + "/releases/tags/go%2Fv1"}, ""},
		{"GET " + r + "/actions/workflows/ci.yml/runs", route{asJSON, r + "/actions/workflows/ci.yml/runs"}, ""},
		{"GET " + r + "/pulls/7", route{asDiff, r + "/pulls/7"}, ""},
		{"GET " + r + "/actions/runs/7/attempts/2/logs", route{asLog, r + "/actions/runs/7/attempts/2/logs"}, ""},
		{"GET /repos/acme/other/readme", route{anonymously, "/repos/acme/other/readme"}, ""},
		{"GET /repos/acme/app2", route{anonymously, "/repos/acme/app2"}, ""},
		{"GET /repositories/7/issues", route{anonymously, "/repositories/7/issues"}, ""},
		{"GET " + r + "/hooks", route{}, rule.NotListed},
		{"GET " + r + "/actions/secrets", route{}, rule.NotListed},
		{"GET " + r + "/tarball/main", route{}, rule.NotListed},
		{"GET " + r + "/compare/main...mallory:main", route{}, rule.NotListed},
		{"GET " + r + "/readme%3Fx", route{}, rule.NotListed},
		{"GET /user/repos", route{}, rule.NotListed},
		{"GET /search/code", route{asSearch, "/search/code"}, ""},
		{"GET /search/users", route{}, rule.NotListed},
		{"POST " + r + "/actions/runs/7/rerun-failed-jobs", route{asRerun, r + "/actions/runs/7/rerun-failed-jobs"}, ""},
		{"POST " + r + "/actions/runs/7/rerun", route{}, rule.NotListed},
		{"POST /repos/acme/other/actions/jobs/7/rerun", route{}, rule.NotListed},
		{"GET /graphql", route{}, rule.NotListed},
		{"GET " + r + "/../other", route{}, rule.Malformed},
		{"GET " + r + "/releases/tags/..%2F..%2F..%2Fother", route{}, rule.Malformed},
		{"GET " + r + "/releases/tags/%252e%252e", route{}, rule.Malformed},
		{"GET " + r + "/releases/tags/..;x", route{}, rule.Malformed},
		{"GET " + r + "/releases/tags/..%5Cx", route{}, rule.Malformed},
		{"GET " + r + "//readme", route{}, rule.Malformed},
		{"GET " + r + "/readme%0A", route{}, rule.Malformed},
		{"GET /" + strings.Repeat("a", gateway.MaxTarget), route{}, rule.TooLarge},
		{"DELETE " + r + "/git/refs/heads%2Ffix", route{}, rule.Delete},
		{"PUT " + r + "/pulls/7/merge", route{}, rule.Merge},
		{"PUT " + r + "/pulls/7/update-branch", route{}, rule.Merge},
		{"POST " + r + "/merges", route{}, rule.Merge},
		{"POST " + r + "/pulls/7/reviews", route{}, rule.Approve},
		{"PATCH " + r, route{}, rule.NotListed},
		{"POST /repos/acme/public/issues", route{}, rule.NotListed},
	}
}

func onlyOwn(name string) string {
	if strings.EqualFold(name, forge.App) {
		return forge.App
	}
	return ""
}

func TestDecideREST(t *testing.T) {
	for _, tt := range routeCases() {
		method, target, _ := strings.Cut(tt.request, " ")
		got, err := decideREST(method, target, "acme/app", true, onlyOwn)
		if got != tt.want || ruleOf(err) != tt.rule {
			t.Errorf("%.80s = %+v, %v; want %+v, rule %q", tt.request, got, err, tt.want, tt.rule)
		}
		if got, _ := decideREST(method, target, "acme/app", false, onlyOwn); got.treatment > anonymously {
			t.Errorf("%.80s gets the token without the placeholder", tt.request)
		}
	}
}

// FuzzDecideREST checks that the token goes only to the own repository, however a server decodes the path.
func FuzzDecideREST(f *testing.F) {
	for _, tt := range routeCases() {
		method, target, _ := strings.Cut(tt.request, " ")
		f.Add(method, target)
	}
	f.Fuzz(func(t *testing.T, method, target string) {
		got, err := decideREST(method, target, "acme/app", true, onlyOwn)
		if err != nil {
			return
		}
		u, err := url.Parse("https://" + apiHost + got.path)
		if err != nil || u.Host != apiHost || u.RawQuery+u.Fragment != "" || path.Clean(u.Path) != u.Path || method != http.MethodGet && method != http.MethodHead && got.treatment != asRerun {
			t.Fatalf("%s %q goes out as %q (%v)", method, target, got.path, err)
		}
		if got.treatment != anonymously && got.treatment != asSearch && !slices.Contains([]string{"/", "/rate_limit", "/meta"}, u.Path) && !strings.HasPrefix(u.Path+"/", "/repos/acme/app/") {
			t.Fatalf("%q takes the token to %q", target, u.Path)
		}
	})
}
