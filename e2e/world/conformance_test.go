package world_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"

	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/tools"
)

// shape is a schema of GitHub's OpenAPI description, or the form of a recorded reply.
type shape struct {
	Ref                 string `json:"$ref"`
	Type                string
	Nullable            bool
	Enum                []any
	Properties          map[string]*shape
	Additional          any `json:"additionalProperties"`
	Items               *shape
	AllOf, AnyOf, OneOf []*shape
}

type reference struct {
	Paths map[string]map[string]struct {
		Responses map[string]struct {
			Ref     string `json:"$ref"`
			Content map[string]struct{ Schema *shape }
		}
	}
	Components struct{ Schemas map[string]*shape }
}

func typeOf(value any) string {
	return map[reflect.Kind]string{
		reflect.Map: "object", reflect.Slice: "array", reflect.String: "string", reflect.Float64: "number", reflect.Bool: "boolean",
	}[reflect.ValueOf(value).Kind()]
}

// differences lists what a value has that its shape does not allow. The simulated GitHub leaves out fields that nothing here reads.
func (r reference) differences(at string, value any, s *shape) (found []string) {
	if s.Ref != "" {
		return r.differences(at, value, r.Components.Schemas[path.Base(s.Ref)])
	}
	if choices := slices.Concat(s.AllOf, s.AnyOf, s.OneOf); len(choices) > 0 && value != nil {
		for _, choice := range choices {
			if found = r.differences(at, value, choice); found == nil {
				break
			}
		}
		return found
	}
	switch want := strings.Replace(s.Type, "integer", "number", 1); {
	case want == "" || value == nil && s.Nullable:
		return nil
	case typeOf(value) != want || s.Enum != nil && !slices.Contains(s.Enum, value):
		return []string{fmt.Sprintf("%s is %v, want %s %v", at, value, want, s.Enum)}
	}
	items, _ := value.([]any)
	for _, item := range items {
		found = append(found, r.differences(at+"[]", item, s.Items)...)
	}
	fields, _ := value.(map[string]any)
	for name, field := range fields {
		if known := s.Properties[name]; known != nil {
			found = append(found, r.differences(at+"."+name, field, known)...)
		} else if s.Additional == nil || s.Additional == false {
			found = append(found, at+"."+name+" is not GitHub's")
		}
	}
	return found
}

func readJSON[T any](name string) (value T) {
	check(json.Unmarshal(must(os.ReadFile(tools.Path(name))), &value))
	return value
}

func TestGitHubAnswersAsItsDescriptionSays(t *testing.T) {
	t.Parallel()
	w, described := world.Start(t), readJSON[reference]("github-openapi.json")
	tip := must(w.Commit(forge.Commit{Repo: forge.App, Branch: "fix", Files: map[string]string{forge.FailFile: "broken"}}))
	check(w.Protect(forge.Protection{Repo: forge.App, Branch: "fix", Rules: []string{"deletion"}}))
	run := must(w.Repo(forge.App)).Runs[0]
	app := must(w.AddApp(forge.NewApp{Repos: []string{forge.App}, Permissions: forge.Permissions{"contents": "write"}}))
	signed := must(jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{Issuer: fmt.Sprint(app.ID), ExpiresAt: jwt.NewNumericDate(time.Now().Add(9 * time.Minute))}).
		SignedString(must(jwt.ParseRSAPrivateKeyFromPEM([]byte(app.PEM)))))
	fill := strings.NewReplacer("{owner}/{repo}", forge.App, "{pull_number}", "2", "{issue_number}", "2", "{ref}", tip, "{sha}", tip, "{branch}", "fix",
		"{run_id}", fmt.Sprint(run), "{job_id}", fmt.Sprint(run+1), "{username}", forge.Colleague, "{path}", "README.md", "{installation_id}", fmt.Sprint(app.ID))
	for line := range strings.Lines(`POST R/pulls {"head": "fix", "base": "main", "title": "t"}
		POST R/pulls {}
		POST R/statuses/{sha} {"state": "failure"}
		POST R/issues/{issue_number}/comments {"body": "b"}
		POST R/pulls/{pull_number}/comments {"body": "b", "path": "a", "line": 1}
		POST R/issues {"title": "t"}
		POST R/actions/jobs/{job_id}/rerun {}
		POST R/actions/runs/{run_id}/rerun-failed-jobs {}
		POST R/pulls/{pull_number}/reviews {"event": "REQUEST_CHANGES", "body": "b"}
		POST /app/installations/{installation_id}/access_tokens {}
		GET /app; R/installation; /user; /meta; /search/issues?q=bug; /search/code?q=three; /search/repositories?q=app
		GET R; R/branches/{branch}; R/rules/branches/{branch}; R/collaborators/{username}/permission; R/labels; R/releases; R/readme; R/contents/{path}
		GET R/issues; R/issues/{issue_number}; R/issues/{issue_number}/comments
		GET R/pulls; R/pulls/{pull_number}; R/pulls/{pull_number}/reviews; R/pulls/{pull_number}/comments; R/pulls/{pull_number}/files; R/pulls/{pull_number}/commits
		GET R/commits/{ref}/status; R/commits/{ref}/check-runs; R/actions/workflows; R/actions/runs; R/actions/runs/{run_id}
		GET R/actions/runs/{run_id}/jobs; R/actions/jobs/{job_id}; R/actions/jobs/{job_id}/logs; R/actions/runs/{run_id}/logs`) {
		method, routes, _ := strings.Cut(strings.TrimSpace(line), " ")
		for route := range strings.SplitSeq(routes, "; ") {
			route, body, _ := strings.Cut(regexp.MustCompile(`^R`).ReplaceAllString(route, "/repos/{owner}/{repo}"), " ")
			token := w.Token
			if strings.HasPrefix(route, "/app") || strings.HasSuffix(route, "/installation") {
				token = signed
			}
			got := fetch(w, method, "https://"+forge.APIHost+fill.Replace(route), body, "Authorization", "Bearer "+token)
			route, _, _ = strings.Cut(route, "?")
			response, ok := described.Paths[route][strings.ToLower(method)].Responses[fmt.Sprint(got.status)]
			if !ok || got.status >= 400 != (body == "{}" && strings.HasSuffix(route, "/pulls")) {
				t.Errorf("%s %s answers %d", method, route, got.status)
			} else if schema := response.Content["application/json"].Schema; schema != nil {
				var value any
				check(json.Unmarshal([]byte(got.body), &value))
				for _, difference := range slices.Compact(slices.Sorted(slices.Values(described.differences("", value, schema)))) {
					t.Errorf("%s %s: %s", method, route, difference)
				}
			}
		}
	}
}

// shapeOf allows null anywhere, and anything in place of a null or in an empty list.
func shapeOf(value any) *shape {
	s := &shape{Type: typeOf(value), Nullable: true, Properties: map[string]*shape{}, Items: &shape{}}
	if items, _ := value.([]any); len(items) > 0 {
		s.Items = shapeOf(items[0])
	}
	fields, _ := value.(map[string]any)
	for name, field := range fields {
		s.Properties[name] = shapeOf(field)
	}
	return s
}

func TestGitHubAnswersAsWasRecorded(t *testing.T) {
	t.Parallel()
	w := world.Start(t)
	const owner = "octokit-fixture-org"
	token := must(w.AddToken(forge.Grant{Repos: []string{owner + "/*"}}))
	for scenario, steps := range map[string][]int{
		"get-repository": {0}, "create-status": {0, 1, 3}, "paginate-issues": {0, 1, 2, 3, 4}, "rename-repository": {0, 1, 2, 3, 4},
		"labels": {0}, "search-issues": {0}, "git-refs": {1, 2, 4}, "get-archive": {0},
	} {
		recorded := readJSON[[]struct {
			Method, Path   string
			Status         int
			Body, Response any
			Headers        map[string]any
		}]("github-recordings/" + scenario + "/normalized-fixture.json")
		name := owner + "/" + strings.Replace(scenario, "get-repository", "hello-world", 1)
		check(w.AddRepo(forge.NewRepo{Name: name, Public: true}))
		ask := func(method, route, body string) reply {
			return fetch(w, method, "https://"+forge.APIHost+route, body, "Authorization", "token "+token)
		}
		for range 12 {
			ask("POST", "/repos/"+name+"/issues", `{"title": "sesame"}`)
		}
		var r struct{ ID int }
		check(json.Unmarshal([]byte(ask("GET", "/repos/"+name, "").body), &r))
		fill := func(text string) string {
			text = strings.ReplaceAll(text, "/repositories/1000", fmt.Sprint("/repositories/", r.ID))
			return regexp.MustCompile(`0{39}[12]`).ReplaceAllString(text, must(w.Repo(name)).Tip("main"))
		}
		for _, i := range steps {
			want := recorded[i]
			got := ask(strings.ToUpper(want.Method), fill(want.Path), strings.TrimPrefix(fill(string(must(json.Marshal(want.Body)))), `""`))
			at := fmt.Sprint(scenario, " ", i, ": ")
			wantEqual(t, at+"the status", got.status, want.Status)
			if link, _ := want.Headers["link"].(string); link != "" {
				wantEqual(t, at+"the links", got.header.Get("Link"), regexp.MustCompile(`(per_page=3)&(page=[0-9])`).ReplaceAllString(fill(link), "$2&$1"))
			}
			if location, _ := want.Headers["location"].(string); want.Status/100 == 3 && want.Status != http.StatusFound {
				wantEqual(t, at+"the location", got.header.Get("Location"), fill(location))
			}
			for header := range got.header {
				if strings.HasPrefix(header, "X-") && want.Headers[strings.ToLower(header)] == nil {
					t.Errorf("%sthe header %s is not GitHub's", at, header)
				}
			}
			var value any
			if json.Unmarshal([]byte(got.body), &value) == nil {
				for _, difference := range (reference{}).differences("", value, shapeOf(want.Response)) {
					t.Error(at + difference)
				}
			}
		}
	}
}
