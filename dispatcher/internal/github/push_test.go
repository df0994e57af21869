package github

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/internal/hostapi"
)

// unknown stands for an error that is not a refusal.
const unknown = "unknown"

func (w *world) checkPush(t *testing.T, want string) {
	t.Helper()
	err := w.gateway.CheckPush(t.Context(), nil)
	got := ruleOf(err)
	if err != nil && got == "" {
		got = unknown
	}
	if got != want {
		t.Errorf("CheckPush = %v, want %q", err, want)
	}
}

func TestCheckPush(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.checkPush(t, "")

	must(w.Protect(forge.Protection{Repo: forge.App, Branch: branch, Classic: true}))
	w.checkPush(t, rule.ProtectedBranch)
	must(w.Protect(forge.Protection{Repo: forge.App, Branch: branch, Rules: []string{"pull_request"}}))
	w.checkPush(t, rule.ProtectedBranch)
	must(w.Protect(forge.Protection{Repo: forge.App, Branch: branch}))

	// Auto-merge on other pull requests, even from a branch of the same name, is no obstacle.
	for _, other := range []forge.Pull{w.openForkPull(), w.openPull("theirs")} {
		w.direct(mutation("enablePullRequestAutoMerge", `pullRequestId: %q`, other.ID))
	}
	if pulls := must(w.Repo(forge.App)).Pulls; !pulls[0].AutoMerge || !pulls[1].AutoMerge {
		t.Fatalf("auto-merge is not on: %+v", pulls)
	}
	w.openPull(branch)
	w.checkPush(t, "")
	must(w.ArmAutoMerge(forge.Branch{Repo: forge.App, Name: branch}))
	w.checkPush(t, rule.AutoMerge)

	must(w.SetDefaultBranch(forge.Branch{Repo: forge.App, Name: branch}))
	w.checkPush(t, rule.DefaultBranch)

	// The fork's branch would merge into its parent.
	w.configure(func(p *policy.Dispatcher) { p.Repo.Path = forge.Developer + "/secret-fork" })
	w.checkPush(t, rule.AutoMerge)

	w.configure(func(p *policy.Dispatcher) { p.Branch = "not/yet#there" })
	w.checkPush(t, "")
	w.configure(func(p *policy.Dispatcher) { p.Repo.Path = forge.Empty })
	w.checkPush(t, "")
	w.configure(func(p *policy.Dispatcher) { p.Repo.Path = forge.Hidden })
	w.checkPush(t, unknown)
	w.configure(func(p *policy.Dispatcher) { p.Token = "revoked" })
	w.checkPush(t, unknown)
}

func TestCheckPushReadsProtection(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var (
		open    = answer(http.StatusOK, `{"protected": false, "protection": {"enabled": false}}`)
		ruled   = answer(http.StatusOK, `{"protected": true, "protection": {"enabled": false}}`)
		classic = answer(http.StatusOK, `{"protected": true, "protection": {"enabled": true}}`)
		absent  = answer(http.StatusNotFound, `{"message": "Branch not found"}`)
		denied  = answer(http.StatusForbidden, `{"message": "Resource not accessible by personal access token"}`)
		free    = answer(http.StatusForbidden, `{"message": "Upgrade to GitHub Pro or make this repository public to enable this feature."}`)
	)
	rules := func(kinds string) http.HandlerFunc {
		var list []string
		for kind := range strings.FieldsSeq(kinds) {
			list = append(list, `{"type": "`+kind+`"}`)
		}
		return answer(http.StatusOK, "["+strings.Join(list, ",")+"]")
	}
	twoPages := func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("page") == "1" {
			rules(strings.Repeat("deletion ", 100))(rw, r)
		} else {
			rules("update")(rw, r)
		}
	}
	for _, tt := range []struct {
		name          string
		branch, rules http.HandlerFunc
		want          string
	}{
		{"rules that only shape commits", ruled, rules("required_signatures non_fast_forward commit_message_pattern"), ""},
		{"an enterprise's policies for repositories", open, rules("repository_create repository_delete repository_name repository_transfer repository_visibility"), ""},
		{"the same beside a classic rule", classic, rules("required_signatures"), rule.ProtectedBranch},
		{"a pull request is required", ruled, rules("required_signatures pull_request"), rule.ProtectedBranch},
		{"the same before the branch exists", absent, rules("pull_request"), rule.ProtectedBranch},
		{"a rule that we do not know", ruled, rules("invented_later"), rule.ProtectedBranch},
		{"a guard on the second page", ruled, twoPages, rule.ProtectedBranch},
		{"protected for no visible reason", ruled, rules(""), rule.ProtectedBranch},
		{"creation is restricted", absent, rules("creation"), rule.ProtectedBranch},
		{"the same once it exists", ruled, rules("creation"), ""},
		{"a plan without rulesets", open, free, ""},
		{"rules cannot be read", open, denied, unknown},
		{"the branch cannot be read", denied, rules(""), unknown},
		{"rules are not found", open, absent, unknown},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w.stub(apiHost+"/repos/acme/app/branches/"+branch, tt.branch)
			w.stub(apiHost+"/repos/acme/app/rules/branches/"+branch, tt.rules)
			w.checkPush(t, tt.want)
		})
	}
}

func TestAnUnknownRuleHasAWayForward(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	must(w.Protect(forge.Protection{Repo: forge.App, Branch: branch, Rules: []string{"invented_later"}}))
	if err := w.gateway.CheckPush(t.Context(), nil); !strings.Contains(fmt.Sprint(err), `add "invented_later" to forge.ignoredRules`) {
		t.Errorf("got %v", err)
	}
	w.configure(func(p *policy.Dispatcher) { p.IgnoredRules = []string{"invented_later", "pull_request"} })
	w.checkPush(t, "")
	must(w.Protect(forge.Protection{Repo: forge.App, Branch: branch, Rules: []string{"pull_request"}}))
	w.checkPush(t, rule.ProtectedBranch)
}

func TestCheckPushWithGraphQLSpent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.openPull(branch)
	must(w.Exhaust(forge.Shortage{Budget: forge.Budget{Login: forge.Developer, GraphQL: true}, For: 30 * time.Minute}))
	w.checkPush(t, "")

	// Only GraphQL could tell whether it is in the queue.
	must(w.Protect(forge.Protection{Repo: forge.App, Branch: "main", Rules: []string{"merge_queue"}}))
	if until := time.Until(hostapi.LimitedUntil(w.gateway.CheckPush(t.Context(), nil))); until < 20*time.Minute || until > 30*time.Minute {
		t.Errorf("the limit is said to end in %s", until)
	}
	must(w.ArmAutoMerge(forge.Branch{Repo: forge.App, Name: branch}))
	w.checkPush(t, rule.AutoMerge)
}

func TestCheckPushSeesTheMergeQueue(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.openPull(branch)
	w.checkPush(t, "")
	must(w.Enqueue(forge.Branch{Repo: forge.App, Name: branch}))
	w.checkPush(t, rule.AutoMerge)
	w.drain()
	w.configure(func(p *policy.Dispatcher) { p.Repo.Host = forge.PlainHost })
	w.checkPush(t, rule.OtherForge)
	if _, arrivals := w.drain(); len(arrivals) > 0 {
		t.Errorf("another git host's sandbox sent %+v", arrivals)
	}
}
