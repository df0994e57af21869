package github

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/e2e/world/forge"
)

func TestGhReadsWhatIsPublicOrGranted(t *testing.T) {
	a := newAgent(t)
	const library = "acme/library"
	must(a.AddRepo(forge.NewRepo{Name: library}))
	a.configure(func(p *policy.Dispatcher) { p.ReadRepos = []repo.Repo{{Host: repo.GitHub, Path: library}} })
	a.public.Store(true)
	a.env = append(a.env, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.http://github.com/.insteadOf", "GIT_CONFIG_VALUE_0=https://github.com/")
	for _, name := range []string{library, forge.Public, forge.Other} {
		must(a.Commit(forge.Commit{Repo: name, Branch: "work", Files: map[string]string{"a.txt": "new\n"}}))
		must(a.OpenPull(forge.NewPull{Repo: name, Head: "work"}))
	}
	reads := func(name string) map[string]string {
		return map[string]string{
			"repo view " + name: "The " + path.Base(name), "repo clone " + name + " " + t.TempDir(): "Cloning",
			"repo read-file README.md -R " + name: "The " + path.Base(name), "repo read-dir -R " + name: "README.md",
			"issue list -R " + name: "A bug in", "issue view 1 --comments -R " + name: "It still breaks.", "issue list --search bug -R " + name: "A bug in",
			"pr list -R " + name: "Work on work", "pr view 2 -R " + name: "Work on work", "pr diff 2 -R " + name: "+new", "pr checks 2 -R " + name: "pass",
			"run list -R " + name: "Test main", "release list -R " + name: "v1.0.0",
			"search issues bug --repo " + name: "A bug in", "search prs work --repo " + name: "Work on work", "search code three --repo " + name: "src/main.txt",
		}
	}
	defer a.unchanged(t)()
	for _, name := range []string{library, forge.Public} {
		for line, want := range reads(name) {
			a.works(line, want)
		}
		a.refused("pr comment 2 --body Hello -R "+name, rule.OtherRepository)
	}
	for _, read := range []string{"read-file README.md", "read-dir"} {
		tip := must(a.Repo(library)).Tip("work")
		a.works("repo " + read + " -R " + library + " --ref " + tip)
		a.refused("repo "+read+" -R "+library+" --ref "+tip[:7], rule.Malformed)
	}
	a.works("search issues bug", "A bug in the public")
	a.works("search repos repository", forge.Public)
	for line, shown := range reads(forge.Other) {
		if out, _ := a.gh(line); strings.Contains(out, forge.Canary) || strings.Contains(out, shown) {
			t.Errorf("gh %s shows:\n%s", line, out)
		}
	}
}

func TestGhWithAFineGrainedToken(t *testing.T) {
	a := newAgent(t)
	tip := must(a.Commit(forge.Commit{Repo: forge.App, Branch: branch, Files: map[string]string{forge.FailFile: "broken"}}))
	a.openPull(branch)
	a.direct(request("POST /repos/acme/app/statuses/"+tip, `{"context": "lint", "state": "success"}`))
	token := must(a.AddToken(forge.Grant{Repos: []string{forge.App}, Kind: forge.FineGrained}))
	control, r := httptest.NewRecorder(), graphQL(`{ repository(owner: "acme", name: "app") { pullRequest(number: 2) { statusCheckRollup { contexts(first: 9) { nodes { __typename } } } } } }`)
	r.Header.Set("Authorization", "token "+token)
	if a.Hosts()[apiHost].ServeHTTP(control, r); !strings.Contains(control.Body.String(), "FORBIDDEN") {
		t.Fatalf("the git host shows that token the checks: %s", control.Body)
	}
	a.configure(func(p *policy.Dispatcher) { p.Token = token })
	a.works("pr view", "Work on "+branch)
	a.works("pr status", "Work on "+branch, "1/2 checks failing")
	a.works("pr list --json statusCheckRollup", `"conclusion":"FAILURE"`)
	if out, _ := a.gh("pr checks"); !strings.Contains(out, "test\tfail") || !strings.Contains(out, "lint\tpass") {
		t.Errorf("gh pr checks:\n%s", out)
	}
}

func TestGhRerunsOnlyItsOwnFailures(t *testing.T) {
	a := newAgent(t)
	runOf := func(head, outcome string) (run, commit string) {
		commit = must(a.Commit(forge.Commit{Repo: forge.App, Branch: head, Files: map[string]string{forge.FailFile: outcome}}))
		if _, ok := must(a.Repo(forge.App)).PullOf(head); !ok {
			a.openPull(head)
		}
		runs := must(a.Repo(forge.App)).Runs
		return fmt.Sprint(runs[len(runs)-1]), commit
	}
	theirs, _ := runOf("theirs", "broken")
	colleagues, _ := runOf(branch, "by a colleague")
	broken, first := runOf(branch, "one is not two")
	flaky, second := runOf(branch, forge.Flaky)
	a.memory.Pushed = func(commit string) bool { return commit == first || commit == second }
	a.configure(func(*policy.Dispatcher) {})

	a.works("run view --log-failed "+broken, "one is not two")
	a.works("run rerun --job " + strings.TrimSpace(a.works("run view --json jobs --jq .jobs[0].databaseId "+broken)))
	a.works("run rerun --failed " + flaky)
	a.works("pr checks", "pass")
	for _, run := range []string{flaky, theirs, colleagues} {
		a.refused("run rerun --failed "+run, rule.OtherRun)
	}
}

func TestGhAfterARename(t *testing.T) {
	a := newAgent(t)
	a.direct(request("PATCH /repos/acme/app", `{"name": "renamed"}`))
	a.checkPush(t, "")
	a.works("pr create --title First --body Why", "/pull/2")
	a.works("pr diff", "+work on")
	a.works("run list", "Test main")
	a.works("issue view 1 -R acme/renamed", "It breaks.")

	// An issue that has been transferred leads to another repository.
	var other struct{ ID int }
	must(0, json.Unmarshal([]byte(a.direct(request("GET /repos/acme/other", ""))), &other))
	a.stub(apiHost+"/repos/acme/app/issues/1", redirect(http.StatusMovedPermanently, fmt.Sprintf("https://%s/repositories/%d/issues/1", apiHost, other.ID)))
	if o := a.do(t, request("GET /repos/acme/app/issues/1", "")); o.status != http.StatusBadGateway {
		t.Errorf("got %d %s", o.status, o.body)
	}
}

func TestGhWritesForATask(t *testing.T) {
	a := newAgent(t)
	a.configure(func(p *policy.Dispatcher) { p.Issue, p.Sign = 1, true })
	a.works("pr create --title First --body Why")
	a.works("pr comment --body Note")
	a.works("pr review --comment --body Remark")
	if p := a.ownPull(); p.Body != "Closes #1\n\nWhy" || p.Comments[0].Body != "Note"+policy.Signature || p.Reviews[0].Body != "Remark"+policy.Signature {
		t.Errorf("got %+v", p)
	}
	a.works("pr edit --body Fixes~#1")
	if body := a.ownPull().Body; body != "Fixes #1" {
		t.Errorf("a body that has the link became %q", body)
	}
}
