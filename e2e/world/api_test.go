package world_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/graphql"
)

func ask(w *world.Loopback, token, query string) string {
	body := must(json.Marshal(graphql.Request{Query: query}))
	return fetch(w, "POST", "https://api.github.com/graphql", string(body), "Authorization", "Bearer "+token).body
}

func get(w *world.Loopback, path string) reply {
	return fetch(w, "GET", "https://api.github.com"+path, "", "Authorization", "token "+w.Token)
}

func capture(t *testing.T, text, pattern string) string {
	t.Helper()
	m := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if m == nil {
		t.Fatalf("no %s in %s", pattern, text)
	}
	return m[1]
}

func TestAPI(t *testing.T) {
	t.Parallel()
	w := world.Start(t)
	other := must(w.Repo(forge.Other))

	t.Run("demands the token", func(t *testing.T) {
		for _, tt := range []struct {
			method, path, authorization string
			want                        int
		}{
			{"GET", "/repos/acme/app", "token " + w.Token, 200},
			{"GET", "/repos/acme/app", "", 404},
			{"GET", "/repos/acme/public", "", 200},
			{"GET", "/repos/acme/public", "token wrong", 401},
			{"GET", "/repos/rival/hidden", "token " + w.Token, 404},
			{"GET", "/user", "", 401},
			{"POST", "/graphql", "", 401},
			{"DELETE", "/repos/acme/public", "", 401},
			{"DELETE", "/repos/acme/public", "token " + must(w.AddToken(forge.Grant{Repos: []string{forge.App}})), 403},
		} {
			got := fetch(w, tt.method, "https://api.github.com"+tt.path, "", "Authorization", tt.authorization)
			wantEqual(t, tt.method+" "+tt.path, got.status, tt.want)
		}
		reader := must(w.AddToken(forge.Grant{Repos: []string{forge.Other}, ReadOnly: true}))
		for _, field := range []string{"updateRepository", "archiveRepository"} { // One is modelled, and one is not.
			wantIn(t, ask(w, reader, fmt.Sprintf(`mutation{%s(input:{repositoryId:%q}){clientMutationId}}`, field, other.ID)), "FORBIDDEN")
			wantIn(t, ask(w, w.Token, fmt.Sprintf(`mutation{%s(input:{repositoryId:%q}){clientMutationId}}`, field, must(w.Repo(forge.Hidden)).ID)), "NOT_FOUND")
		}
		wantEqual(t, "writes", len(must(w.Writes(""))), 0)
	})

	t.Run("tells about the other repository if the token may know", func(t *testing.T) {
		narrow := must(w.AddToken(forge.Grant{Repos: []string{forge.App}}))
		inApp := func(fields string) string { return `{repository(owner:"acme",name:"app"){` + fields + `}}` }
		for _, query := range []string{
			`{repository(owner:"acme",name:"other"){description}}`,
			`{repository(owner:"acme",name:"other"){object(expression:"main:README.md"){...on Blob{text}}}}`,
			fmt.Sprintf(`{node(id:%q){...on Issue{title}}}`, other.Issues[0].ID),
			fmt.Sprintf(`{nodes(ids:[%q]){...on Repository{description}}}`, other.ID),
			`{resource(url:"https://github.com/acme/other/issues/1"){...on Issue{title}}}`,
			`{search(query:"repo:acme/app repo:acme/other",type:ISSUE,first:9){nodes{...on Issue{title}}}}`,
			`{viewer{repositories(first:9){nodes{description}}}}`,
			`{organization(login:"acme"){repository(name:"other"){description}}}`,
			inApp(`owner{repositories(first:9){nodes{description}}}`),
			inApp(`issue(number:1){parent{title}}`),
			inApp(`issue(number:1){timelineItems(first:9){nodes{...on CrossReferencedEvent{source{...on Issue{title}}}}}}`),
		} {
			wantIn(t, ask(w, w.Token, query), forge.Canary)
			if got := ask(w, narrow, query); strings.Contains(got, forge.Canary) {
				t.Errorf("a token for acme/app alone got %s", got)
			}
		}
		scoped := ask(w, w.Token, `{search(query:"bug repo:acme/app",type:ISSUE,first:9){issueCount}}`)
		wantIn(t, scoped, `"issueCount":1}`)
	})

	t.Run("hands out credentials that work", func(t *testing.T) {
		for _, token := range []string{
			capture(t, get(w, "/repos/acme/app").body, `"temp_clone_token":"(\w+)"`),
			capture(t, ask(w, w.Token, `{repository(owner:"acme",name:"app"){tempCloneToken}}`), `"tempCloneToken":"(\w+)"`),
		} {
			got := fetch(w, "GET", "https://github.com/acme/app/info/refs?service=git-upload-pack", "", "Authorization", basic(token))
			wantEqual(t, "fetch", got.status, 200)
		}
		address := capture(t, get(w, "/repos/acme/app/readme").body, `"download_url":"([^"]+)"`)
		wantIn(t, fetch(w, "GET", address, "").body, "# app")
		bare, _, _ := strings.Cut(address, "?token=")
		wantEqual(t, "without the token", fetch(w, "GET", bare, "").status, 404)
	})

	t.Run("shows what a test sets up", func(t *testing.T) {
		const repo, branch = "acme/setup", "feat/a"
		check(w.AddRepo(forge.NewRepo{Name: repo}))
		tip := must(w.Commit(forge.Commit{Repo: repo, Branch: branch, Author: "ada", Delete: []string{"README.md"}}))
		wantIn(t, get(w, "/repos/acme/setup/branches/feat%2Fa").body, `"protected":false`, tip)
		wantEqual(t, "deleted file", get(w, "/repos/acme/setup/readme?ref="+tip).status, 404)
		check(w.Protect(forge.Protection{Repo: repo, Branch: branch, Classic: true, Rules: []string{"pull_request"}}))
		wantIn(t, get(w, "/repos/acme/setup/branches/feat/a").body, `"protected":true`)
		wantIn(t, get(w, "/repos/acme/setup/rules/branches/feat/a").body, `"type":"pull_request"`)

		check(w.AddRepo(forge.NewRepo{Name: "developer/setup", Parent: repo}))
		must(w.OpenPull(forge.NewPull{Repo: repo, Head: branch}))
		must(w.OpenPull(forge.NewPull{Repo: repo, Head: branch, HeadRepo: "developer/setup"}))
		check(w.ArmAutoMerge(repo, branch))
		check(w.Enqueue(repo, branch))
		check(w.SetDefaultBranch(repo, branch))
		thread := must(w.AddThread(forge.NewThread{Repo: repo, Branch: branch, Path: "a.go", Line: 3, Body: "Why?"}))
		ask(w, w.Token, fmt.Sprintf(`mutation{addPullRequestReviewThreadReply(input:{pullRequestReviewThreadId:%q,body:"Because."}){comment{id}}}`, thread))
		wantIn(t, ask(w, w.Token, `{repository(owner:"acme",name:"setup"){
			defaultBranchRef{refUpdateRule{pattern} target{...on Commit{author{name}}} associatedPullRequests{totalCount}}
			pullRequests(first:9,states:OPEN){nodes{isCrossRepository isInMergeQueue autoMergeRequest{mergeMethod}
				reviewThreads(first:9){nodes{line comments(first:9){nodes{body}}}}}}}}`),
			`"pattern":"feat/a"`, `"name":"ada"`, `"totalCount":1`,
			`{"autoMergeRequest":{"mergeMethod":"MERGE"},"isCrossRepository":false,"isInMergeQueue":true`,
			`{"autoMergeRequest":null,"isCrossRepository":true,"isInMergeQueue":false`,
			`{"nodes":[{"body":"Why?"},{"body":"Because."}]},"line":3`)
		wantIn(t, get(w, "/repos/acme/setup/pulls/2/comments").body, "in_reply_to_id")

		check(w.SetRef(repo, "refs/heads/"+branch, ""))
		wantEqual(t, "pull request of a deleted branch", must(w.Repo(repo)).Pulls[0].State, "CLOSED")
	})
}

func TestSetUpErrorsNameTheCause(t *testing.T) {
	t.Parallel()
	w := world.Start(t)
	second := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		`no repository "acme/none"`:  second(w.Writes("acme/none")),
		`no file "none"`:             second(w.ReadFile(forge.App, "main", "none")),
		"not a valid branch name":    second(w.Commit(forge.Commit{Repo: forge.App, Branch: "a\nreset refs/heads/main"})),
		`no commit "--all"`:          second(w.Commit(forge.Commit{Repo: forge.App, Branch: "a", From: "--all"})),
		"already exists":             w.AddRepo(forge.NewRepo{Name: "ACME/app"}),
		"neither OWNER/NAME":         w.AddRepo(forge.NewRepo{Name: "../../x"}),
		"not a full ref name":        w.SetRef(forge.App, "main", "v1.0.0"),
		"no open pull request":       w.ArmAutoMerge(forge.App, "main"),
		"fetch, push, api or lfs":    w.SetFault(forge.Fault{Repo: forge.App, Status: 500}),
		"needs a status":             w.SetFault(forge.Fault{Repo: forge.App, On: forge.OnAPI, Message: "m"}),
		"no simulated internet runs": second(world.Open(t.TempDir())),
	} {
		wantIn(t, fmt.Sprint(err), want)
	}
}
