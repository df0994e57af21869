package server_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/egress/scan/scantest"
)

// noise is data that does not compress, the same in every run.
func noise(seed byte, size int) string {
	return string(must(io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{seed}), int64(size)))))
}

// prose is a text file of about that many bytes.
func prose(size int) string {
	var b strings.Builder
	for line := 1; b.Len() < size; line++ {
		fmt.Fprintf(&b, "This is line %d of a long file.\n", line)
	}
	return b.String()
}

func isPack(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/git-receive-pack") }

func TestOrdinaryPushesLand(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	a.lands() // A branch with no new commit.
	tip := a.commit("notes.txt", "one\n")
	contains(t, a.lands(), "remote: The git host took the push.")
	if last := a.report().LastPush; last == nil || last.Commit != tip || last.Time.IsZero() {
		t.Errorf("the report's last push is %+v, want %s", last, tip)
	}
	if got := a.logged(audit.Allowed, "git.own-branch"); got != 2 {
		t.Errorf("%d pushes were logged, want 2", got)
	}

	a.commit("random.bin", noise(1, 3<<20)) // git sends a probe, then chunks.
	a.lands("--atomic")
	a.commit("odd\nname \xff.txt", "a name that git's listings cut short\n")
	a.lands()

	a.colleague("main", map[string]string{"main.txt": "news\n"})
	a.git("pull", "--no-rebase", "origin", "main")
	a.lands()
	a.colleague("main", map[string]string{"main.txt": "more news\n"})
	a.git("pull", "--rebase", "origin", "main")
	a.lands("--force-with-lease")

	a.clone("--branch", branch).git("fsck", "--strict")
}

func TestThinPack(t *testing.T) {
	t.Parallel()
	s := start(t)
	text := prose(100 << 10)
	s.colleague("main", map[string]string{"long.txt": text})
	a := s.clone()
	a.commit("long.txt", strings.Replace(text, "line 1500 of", scantest.GitHubToken(), 1))
	contains(t, a.refused("secret.found", "--thin", "origin", "HEAD"), `file "long.txt", line 1500`)
	a.git("reset", "--hard", "HEAD^")
	a.commit("long.txt", strings.Replace(text, "line 1500 of", "a change to", 1))
	a.lands("--thin")
}

func TestPushFromIncompleteClones(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"--depth=1", "--depth=1 --no-single-branch", "--filter=blob:none", "--filter=tree:0", "--config=protocol.version=0"} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			s := start(t)
			s.colleague("other", map[string]string{"src/main.txt": "elsewhere\n"})
			s.colleague("main", map[string]string{"src/main.txt": "later\n"})
			a := s.clone(strings.Fields(options)...)
			if strings.Contains(options, "depth") && a.git("rev-list", "--count", "HEAD") != "1" {
				t.Fatal("the clone is not shallow")
			}
			if strings.Contains(options, "filter") && !strings.Contains(a.git("rev-list", "--objects", "--all", "--missing=print"), "?") {
				t.Fatal("the clone is not partial")
			}
			s.colleague("main", map[string]string{"src/main.txt": "unknown to the agent\n"})
			a.commit("notes.txt", "one\n")
			a.lands()
			a.commit("notes.txt", scantest.GitHubToken())
			a.refused("secret.found")
		})
	}
}

func TestOddRefsUpstream(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.colleague("topic", map[string]string{"notes.txt": "one\n"})
	a := s.clone()
	a.lands()
	a.git("tag", "--message", "A tag of a file", "file", "HEAD:README.md")
	a.git("tag", "folder", "HEAD:src")
	a.bypass("--tags", ":topic")
	a.bypass("HEAD:refs/heads/topic/now-a-folder", "HEAD:refs/heads/no\u00a0break")
	a.commit("notes.txt", scantest.GitHubToken())
	a.refused("secret.found")
	a.git("reset", "--hard", "HEAD^")
	a.commit("notes.txt", "two\n")
	a.lands()
}

func TestEmptyRepository(t *testing.T) {
	t.Parallel()
	a := prepare(t, forge.NewRepo{Name: "acme", Empty: true}).restart().clone()
	a.commit(".envrc", "true\n")
	a.refused("git.protected-path")
	a.git("rm", ".envrc")
	a.commit("README.md", "The start\n")
	a.lands()
}

func TestOtherGitHost(t *testing.T) {
	t.Parallel()
	a := prepare(t, forge.NewRepo{Name: forge.PlainHost + "/team"}).restart().clone()
	a.commit("notes.txt", "one\n")
	a.lands()
	a.refused("git.other-ref", "origin", "HEAD:main")
	a.commit("notes.txt", scantest.GitHubToken())
	a.refused("secret.found")
	a.git("reset", "--hard", "HEAD^")
	a.commit("notes.txt", "two\n")
	must(world.forge.SetDefaultBranch(forge.Branch{Repo: a.name, Name: branch}))
	a.refused("git.default-branch")
	if got := a.arrivals("github.com"); len(got) > 0 {
		t.Errorf("GitHub got %s %s", got[0].Method, got[0].URL)
	}
}

func TestOnlyTheOwnBranchMoves(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	a.commit("notes.txt", "one\n")
	a.lands()
	a.commit("big.bin", noise(2, 2<<20)) // The reason must get through while git is still sending.
	for _, ref := range []string{"refs/heads/main", "refs/heads/fix-2", "refs/heads/FIX", "refs/heads/x/fix", "refs/tags/fix", "refs/notes/commits", "refs/pull/1/head", "refs/for/main"} {
		contains(t, a.refused("git.other-ref", "origin", "HEAD:"+ref), fmt.Sprintf("refused push to %q", ref), "[remote rejected]")
	}
	a.refused("git.other-ref", "origin", ":refs/tags/v1.0.0")
	a.refused("git.delete-ref", "origin", "--delete", branch)
	contains(t, a.refused("git.other-ref", "origin", "HEAD", "HEAD:main"),
		"HEAD -> main (cage: refused by rule git.other-ref)", "HEAD -> fix (cage: refused by rule git.all-or-nothing)")

	var tags strings.Builder
	for i := range 40 {
		fmt.Fprintf(&tags, "create refs/tags/t%d HEAD\n", i)
	}
	a.pipe(tags.String(), "update-ref", "--stdin")
	if got := strings.Count(a.refused("git.other-ref", "origin", "--tags"), "refused by rule git.other-ref"); got != 40 {
		t.Errorf("%d tags got a reason, want 40", got)
	}

	a.refused("git.other-repo", "https://github.com/"+forge.Other, "HEAD")
	if len(a.arrivals(forge.Other)) > 0 {
		t.Error("the other repository got a request")
	}
	contains(t, a.refused("git.malformed", "--push-option=merge_request.create", "origin", "HEAD"), "does not support push options")
	a.lands()
}

func TestReadOnlyIsLive(t *testing.T) {
	t.Parallel()
	a := start(t, func(s *sandbox) { s.policy.Push = false }).clone()
	a.commit("notes.txt", "one\n")
	a.refused("git.read-only")
	a.holds("git.read-only", func() { a.post(a.head(), a.pack("HEAD")) })
	a.policy.Push = true
	a.apply()
	a.lands()
}

func TestPushThatWouldMerge(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		rule   string
		change func(*sandbox)
	}{
		"default": {"git.default-branch", func(s *sandbox) { must(world.forge.SetDefaultBranch(forge.Branch{Repo: s.name, Name: branch})) }},
		"protected": {"git.protected-branch", func(s *sandbox) {
			must(world.forge.Protect(forge.Protection{Repo: s.name, Branch: branch, Classic: true}))
		}},
		"auto-merge": {"git.auto-merge", func(s *sandbox) {
			must(world.forge.OpenPull(forge.NewPull{Repo: s.name, Head: branch}))
			must(world.forge.ArmAutoMerge(forge.Branch{Repo: s.name, Name: branch}))
		}},
		"API down": {"git.branch-unknown", func(s *sandbox) {
			must(world.forge.SetFault(forge.Fault{Repo: s.name, On: forge.OnAPI, Status: http.StatusBadGateway}))
		}},
		"policy changes midway": {"git.policy-changed", func(s *sandbox) {
			s.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
				if strings.Contains(r.URL.Path, "/rules/branches/") {
					s.apply()
				}
				return false
			})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := start(t).clone()
			a.commit("notes.txt", "one\n")
			a.lands()
			tt.change(a.sandbox)
			a.commit("notes.txt", "two\n")
			a.refused(tt.rule)
		})
	}
}

func TestForcePush(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	setting := func(force policy.ForcePush) {
		a.policy.ForcePush = force
		a.apply()
	}
	force := []string{"--force", "origin", "HEAD"}
	a.commit("notes.txt", "one\n")
	a.lands()

	a.restart()
	if a.report().LastPush == nil {
		t.Error("a restart lost the last push")
	}
	a.git("commit", "--amend", "--message", "Reworded")
	setting(policy.ForceNever)
	a.refused("git.force-push", force...)
	setting(policy.ForceOwn)
	a.lands("--force")

	// Undoing a merge drops commits that the sandbox did not write, but did bring to the branch.
	for _, other := range []string{"main", "topic"} {
		a.colleague(other, map[string]string{other + ".txt": "news\n"})
		a.git("pull", "--no-rebase", "origin", other)
		a.lands()
		a.git("reset", "--hard", "HEAD^")
		a.lands("--force")
	}

	// Pushing on top of a colleague's commit does not make it the sandbox's own, nor does a copy elsewhere.
	theirs := a.colleague(branch, map[string]string{"review.txt": "a fix\n"})
	must(world.forge.SetRef(forge.Ref{Repo: a.name, Name: "refs/heads/copy", Revision: theirs}))
	contains(t, a.refused("git.force-push", force...), theirs[:12])
	a.git("pull", "origin", branch)
	a.commit("notes.txt", "two\n")
	setting(policy.ForceNever)
	a.lands()
	setting(policy.ForceOwn)
	a.git("reset", "--hard", "HEAD~2")
	contains(t, a.refused("git.force-push", force...), theirs[:12])
	a.policy.Base = branch
	a.apply()
	a.refused("git.force-push", force...)
	setting(policy.ForceAlways)
	a.lands("--force")
}

func TestUpstreamHasTheLastWord(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	before := a.commit("notes.txt", "one\n")
	a.lands()
	a.commit("notes.txt", "two\n")
	failsWith := func(tip string, parts ...string) {
		t.Helper()
		out := a.fails("push", "origin", "HEAD")
		contains(t, out, append(parts, "(rule git.upstream)")...)
		a.keepsQuiet(out, a.policy.Token)
		if got, last := a.upstream().Tip(branch), a.report().LastPush.Commit; got != tip || last != before {
			t.Errorf("upstream is at %s and the last push is %s, want %s and %s", got, last, tip, before)
		}
	}

	must(world.forge.SetFault(forge.Fault{Repo: a.name, On: forge.OnPush, Message: "Sign your commits, " + a.policy.Token}))
	failsWith(before, "remote: Sign your commits", "hook declined")
	must(world.forge.SetFault(forge.Fault{Repo: a.name, On: forge.OnPush, Status: http.StatusInternalServerError, Message: "Out of order"}))
	failsWith(before, "HTTP 500", "Out of order")
	must(world.forge.SetFault(forge.Fault{Repo: a.name, On: forge.OnPush}))

	a.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
		return isPack(r) // 200, and no report.
	})
	failsWith(before, "status report")

	// The branch moves back while the push is scanned. Only the lease can stop what is still a fast-forward.
	a.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if isPack(r) {
			must(world.forge.SetRef(forge.Ref{Repo: a.name, Name: ownRef, Revision: before + "^"}))
		}
		return false
	})
	failsWith(a.git("rev-parse", before+"^"), "github.com refused it")
	a.intercept(nil)
	a.lands()
}

func TestLostReplyStillCountsAsOwn(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	a.lands()
	a.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if isPack(r) {
			world.forge.Hosts()[r.Host].ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		return false
	})
	tip := a.commit("notes.txt", "one\n")
	a.fails("push", "origin", "HEAD")
	if a.upstream().Tip(branch) != tip {
		t.Fatal("the git host did not take the push")
	}
	a.intercept(nil)
	a.restart()
	a.git("commit", "--amend", "--message", "Reworded")
	a.lands("--force")
}
