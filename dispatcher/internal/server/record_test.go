package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/egress/scan"
	"cage.dev/cage/egress/scan/scantest"
)

func (s *sandbox) lastRefusal() (last audit.Record) {
	for line := range strings.Lines(s.auditText()) {
		if r, _ := audit.Parse([]byte(line)); r.Verdict == audit.Refused {
			last = r
		}
	}
	return last
}

func (s *sandbox) lastFingerprints() (list []string) {
	for _, f := range s.lastRefusal().Findings {
		list = append(list, f.Fingerprint)
	}
	return list
}

func TestEveryFindingIsAField(t *testing.T) {
	t.Parallel()
	a := start(t, func(s *sandbox) { s.policy.Branch = "it's" }).clone()
	var want []string
	for i := range 70 {
		key := scantest.GitHubToken()
		a.write(fmt.Sprintf("key%02d", i), key)
		want = append(want, policy.Fingerprint("github-token", []byte(key)))
	}
	archive := zipped("a.txt", prose(5000))
	a.commit("z (fingerprint 0123456789abcdef).zip", archive[:60]+noise(7, 100)+archive[160:])
	out, got := a.refused("secret.found"), a.lastFingerprints()
	if len(got) != 71 || !slices.Equal(got[:70], want) || got[70] == "0123456789abcdef" {
		t.Fatalf("the record has %q, want %q and the archive's", got, want)
	}
	contains(t, out, `cage allow-secret 'it'"'"'s' `+strings.Join(got, " "), `"key69"`)
	contains(t, a.lastRefusal().Findings[69].Where, `file "key69", line 1`)
	a.policy.Secrets.Waivers = got
	a.apply()
	a.lands()

	var many strings.Builder
	for range 300 {
		fmt.Fprintln(&many, scantest.GitHubToken())
	}
	a.commit(strings.Repeat("<", 250), many.String())
	before := len(a.auditText())
	contains(t, a.refused("secret.found"), "more than the 256 findings")
	if size := len(a.auditText()) - before; len(a.lastFingerprints()) != 256 || size > 256<<10 {
		t.Errorf("the record has %d findings in %d bytes", len(a.lastFingerprints()), size)
	}
}

func TestMaskMarker(t *testing.T) {
	t.Parallel()
	// masked is what a model sees of a file with a key.
	masked := func(key string) string {
		text, _, err := must(scan.New(scan.Options{})).MaskJSON("", []byte(`"token = `+key+`"`))
		check(t, err)
		return strings.Trim(string(text), `"`) + "\n"
	}
	s, key := start(t), scantest.GitHubToken()
	s.colleague("main", map[string]string{"conf.toml": "token = " + key + "\n", "old.md": masked(scantest.GitHubToken())})
	a := s.clone()
	a.commit("old.md", "A marker looks like [cage masked RULE FINGERPRINT]:\n"+a.read("old.md"))
	a.lands()

	for _, padding := range []int{0, 256<<10 - 30} { // The second lies across two reads.
		a.commit("conf.toml", strings.Repeat("\n", padding)+masked(key))
		contains(t, a.refused("git.mask-marker"), fmt.Sprintf(`"conf.toml", line %d`, padding+1), "in place of a secret", "cage allow-secret fix ")
		a.git("reset", "--soft", "HEAD^")
	}
	a.policy.Secrets.Waivers = a.lastFingerprints()
	if slices.Contains(a.policy.Secrets.Waivers, policy.Fingerprint("github-token", []byte(key))) {
		t.Error("allowing the marker would allow the secret")
	}
	a.apply()
	a.commit("notes.txt", "one\n")
	a.lands()
}

func TestRefusedReadSaysWhatWouldLiftIt(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	contains(t, a.fails("ls-remote", gitHub+forge.Other), "add https://github.com/acme/other to git.readRepos")
	if r := a.lastRefusal(); r.Needs != nil || !strings.Contains(r.Detail, "git.readRepos") {
		t.Errorf("for a private repository the record is %+v", r)
	}
	a.allowlist.Store(true)
	for want, try := range map[string]func() string{
		"github.com --method GET --path /acme/public.git": func() string { return a.fails("ls-remote", gitHub+forge.Public+".git") },
		"codeload.github.com --method GET --path /a/b":    func() string { return a.send(http.MethodGet, "https://codeload.github.com/a/b?c", "").body },
		"api.github.com --method GET --path /repos/acme/public": func() string {
			return a.send(http.MethodGet, "https://api.github.com/repos/acme/public", "").body
		},
	} {
		contains(t, try(), "cage allow fix "+want)
		if diff := cmp.Diff(strings.Fields("allow fix "+want), a.lastRefusal().AllowCommand(branch)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestWaitingToCloneIsNoRefusal(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*sandbox){
		"no history yet": func(s *sandbox) { s.policy.Repo, s.policy.Token = repo.Local("/src/app"), "" },
		"no token":       func(s *sandbox) { s.policy.Token = "" },
		"a bad token":    func(s *sandbox) { s.policy.Token = "revoked-token" },
		"no git host":    func(s *sandbox) { s.policy.Uplink.ExtraCAs = "" },
	} {
		s := start(t, change)
		answer := httptest.NewRecorder()
		s.dispatch(answer, httptest.NewRequest(http.MethodGet, s.policy.Repo.CloneURL()+"/info/refs?service=git-upload-pack", nil))
		if answer.Code == http.StatusOK || s.report().Refusals != 0 {
			t.Errorf("%s: the answer is %d, and the record:\n%s", name, answer.Code, s.auditText())
		}
	}
	a := start(t).clone()
	a.policy.Token = "revoked-token"
	a.restart()
	a.holds("git.credential", func() { a.fails("fetch") })
}
