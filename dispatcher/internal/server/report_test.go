package server_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	"cage.dev/cage/api/audit/audittest"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/server"
	"cage.dev/cage/e2e/world/forge"
)

func (s *sandbox) probed() report.Repository {
	await(s.t, "a probe", func() bool { return s.report().Repository.Access != "" })
	return s.report().Repository
}

func TestReportSaysWhyTheRepositoryCannotBeUsed(t *testing.T) {
	t.Parallel()
	s := start(t)
	good := s.policy
	answer := func(status int, header, value, body string) func() {
		return func() {
			s.intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				w.Header().Set(header, value)
				w.WriteHeader(status)
				_, _ = w.Write([]byte(body))
				return true
			})
		}
	}
	for _, tt := range []struct {
		access  report.Access
		message string
		change  func()
	}{
		{report.Reachable, "", func() {}},
		{report.Reachable, "", func() { s.policy.Token, s.policy.Repo.Path = "", forge.Public }},
		{report.CredentialMissing, "this sandbox has none", func() { s.policy.Token = "" }},
		{report.CredentialRejected, "rejected the token", func() { s.policy.Token = "revoked-token" }},
		{report.RepositoryNotFound, "no repository rival/hidden", func() { s.policy.Repo.Path = forge.Hidden }},
		{report.RepositoryNotFound, "as a git repository", answer(http.StatusOK, "Content-Type", "text/html", "<p>Sign in")},
		{report.DefaultBranch, `"main" is the repository's default branch`, func() { s.policy.Branch = "main" }},
		{report.DefaultBranch, "default branch", func() { s.policy.Branch, s.policy.Repo.Path = "main", forge.Empty }},
		{report.DefaultBranch, "default branch", func() {
			s.policy.Branch = "main"
			s.intercept(func(_ http.ResponseWriter, r *http.Request) bool { r.Header.Del("Git-Protocol"); return false })
		}},
		{report.ForgeUnreachable, "certificate", func() { s.policy.Uplink.ExtraCAs = "" }},
		{report.ForgeUnreachable, "fewer requests", answer(http.StatusForbidden, "Retry-After", "30", "")},
		{report.ForgeUnreachable, `HTTP 503: Down for [token] \x1b`, answer(http.StatusServiceUnavailable, "Content-Type", "text/plain", "Down\nfor "+good.Token+"\n\x1b")},
	} {
		s.policy = good
		s.intercept(nil)
		tt.change()
		s.apply()
		if got := s.probed(); got.Access != tt.access || !strings.Contains(got.Message, tt.message) || tt.access == report.Reachable && got.DefaultBranch != "main" {
			t.Errorf("got %+v, want %s with %q", got, tt.access, tt.message)
		}
		if got, want := s.report().PolicyDigest, policy.Digest(must(json.Marshal(s.policy))); got != want {
			t.Errorf("the digest is %s, want %s", got, want)
		}
	}
}

func TestReportAnswersWhileTheForgeHangs(t *testing.T) {
	t.Parallel()
	asked, release := make(chan struct{}, 100), make(chan struct{})
	s := start(t, func(s *sandbox) {
		s.colleague(branch, map[string]string{"notes.txt": "one\n"})
		s.intercept(func(http.ResponseWriter, *http.Request) bool {
			asked <- struct{}{}
			<-release
			return false
		})
	})
	pull := must(world.forge.OpenPull(forge.NewPull{Repo: s.name, Head: branch}))
	<-asked
	if got := s.report(); got.Repository.Access != "" || got.PolicyDigest == "" {
		t.Errorf("before any answer the report is %+v", got)
	}
	close(release)
	await(t, "the pull request", func() bool { return s.report().PullRequest != nil })
	if got := *s.report().PullRequest; got != (report.PullRequest{Number: pull.Number, URL: pull.URL, State: report.PullRequestOpen}) {
		t.Errorf("the pull request is %+v, want number %d", got, pull.Number)
	}
}

func TestBadPolicyRefusesEverything(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	a.commit("notes.txt", "one\n")
	good := string(must(json.Marshal(a.policy)))
	for cause, document := range map[string]string{
		"unknown field":    strings.Replace(good, "{", `{"newRestriction":true,`, 1),
		"not a valid glob": strings.Replace(good, ".envrc", "[", 1),
		"broken":           strings.Replace(good, "{", `{"secrets":{"patterns":[{"name":"broken","regex":"("}]},`, 1),
		"version":          "",
	} {
		if err := server.Check([]byte(document)); err == nil {
			t.Errorf("%s: the dispatcher would start", cause)
		}
		a.server.Load().Apply([]byte(document), nil)
		contains(t, a.report().PolicyError, cause)
		a.refused("forge.bad-policy")
		a.turnsAway("forge.bad-policy", http.MethodGet, "https://api.github.com/user", "")
	}
	a.server.Load().Apply(nil, os.ErrPermission)
	contains(t, a.fails("fetch"), "forge.bad-policy")
	a.apply()
	a.lands()
	if got := a.report(); got.PolicyError != "" || got.Refusals != 9 {
		t.Errorf("the report is %+v, want no error and 9 refusals", got.Sidecar)
	}
}

// fullDisk cannot write the lines that hold its text.
type fullDisk string

func (f fullDisk) Write(line []byte) (int, error) {
	if strings.Contains(string(line), string(f)) {
		return 0, errors.New("no space left")
	}
	return len(line), nil
}

func TestWhatCannotBeLoggedIsRefused(t *testing.T) {
	t.Parallel()
	a := start(t, func(s *sandbox) { s.config.Audit = audittest.To(fullDisk("git.own-branch")) }).clone()
	a.commit("notes.txt", "one\n")
	must(world.forge.SetRef(forge.Ref{Repo: a.name, Name: ownRef, Revision: "main"}))
	contains(t, a.fails("push", "origin", "HEAD"), "forge.audit-failed")
	must(world.forge.SetRef(forge.Ref{Repo: a.name, Name: ownRef}))
	a.config.Audit = audittest.To(fullDisk("git.new-branch"))
	a.restart()
	contains(t, a.fails("push", "origin", "HEAD"), "forge.audit-failed")
	a.config.Audit = audittest.To(fullDisk(""))
	a.restart()
	contains(t, a.fails("ls-remote", gitHub+forge.Public), "forge.audit-failed")
	if len(a.arrivals("/git-receive-pack"))+len(a.arrivals(forge.Public)) > 0 {
		t.Error("a request went on unrecorded")
	}
}
