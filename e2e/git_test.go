//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
)

// lands runs a script that pushes, and checks that upstream's branch is then where the script's HEAD is.
func (b box) lands(format string, args ...any) rig.Result {
	b.Helper()
	result := b.sh(format+"\necho; git rev-parse HEAD", args...)
	words := strings.Fields(b.ok(result))
	b.same("upstream's tip", b.upstream().Tip(b.branch), words[len(words)-1])
	return result
}

// colleague commits one file on the git host, and returns the commit's ID.
func (b box) colleague(branch, path, content string) string {
	b.Helper()
	id, err := b.World.Commit(forge.Commit{Repo: b.repo, Branch: branch, Files: map[string]string{path: content}})
	b.must(err)
	return id
}

// step is run for a subtest that starts at upstream's tip of the branch, whatever the last one left.
func (b box) step(name string, test func(box)) {
	b.run(name, func(b box) {
		b.do("git fetch -q; git reset -q --hard origin/%s; git clean -qffd", b.branch)
		test(b)
	})
}

func TestGitWorkflows(t *testing.T) {
	b := newRepo(t)
	b.colleague("main", "long.txt", strings.Repeat("a line of a file that upstream has\n", 3000))
	_, err := b.World.Commit(forge.Commit{
		Repo: b.repo, Branch: "main", LFS: map[string]string{"model.bin": "weights"},
		Files: map[string]string{".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"},
	})
	b.must(err)
	b.create("--network", "allowlist")

	b.run("a branch with no new commit", func(b box) {
		b.contains(b.lands("git push").Stderr, "remote: The git host took the push.")
	})
	for _, tt := range []struct{ name, flags, check string }{
		{"protocol 0", "-c protocol.version=0", `GIT_TRACE_PACKET=1 git ls-remote 2>&1 | (! grep '< version 2')`},
		{"protocol 2", "-c protocol.version=2", `GIT_TRACE_PACKET=1 git ls-remote 2>&1 | grep '< version 2'`},
		{"a shallow clone", "--depth 1", `test "$(git rev-list --count HEAD)" = 1`},
		{"a partial clone", "--filter=blob:none --sparse", `git rev-list --objects --missing=print HEAD | grep '^?'; git show HEAD:src/main.txt`},
	} {
		b.run(tt.name, func(b box) {
			b.lands(`cd "$(mktemp -d)"; git clone -q -b fix %s %s .; %s
				echo %s >new.txt; git add new.txt; git commit -qm Add; git push`, tt.flags, b.url(), tt.check, mark())
		})
	}
	b.step("a thin pack", func(b box) {
		b.contains(b.lands("sed -i '1500s/a/one/' long.txt; git commit -qam Edit; git push --thin --progress").Stderr, "(delta 2)")
	})
	b.step("rebase, then force push", func(b box) {
		b.colleague("main", "rebased.txt", "a")
		b.contains(b.lands("git pull -q --rebase origin main; test -e rebased.txt; git push --force-with-lease").Stderr, "forced update")
	})
	b.step("merging main", func(b box) {
		b.colleague("main", ".github/workflows/new.yml", "name: New\n")
		b.lands("git pull -q --no-rebase --no-edit origin main; git rev-parse HEAD^2; git push")
	})
	b.step("LFS", func(b box) {
		b.same("the file in the first checkout", b.do("cat model.bin"), "weights")
		b.same("the file in a new clone", b.do(`cd "$(mktemp -d)"; git clone -q %s .; cat model.bin`, b.url()), "weights")
		b.commit("plain.txt", "a")
		b.lands("git push")
		probe, key := mark(), rig.FakeKey()
		b.commit("new.bin", probe)
		b.lands("git push")
		b.arrived(probe)
		b.commit("new.bin", key)
		b.refused("secret.found", "git push")
		b.neverArrived(key)
	})
	b.step("upstream's own refusal", func(b box) {
		b.commit("frozen.txt", "a")
		b.must(b.World.SetFault(forge.Fault{Repo: b.repo, On: forge.OnPush, Message: "GH013: frozen for the release"}))
		b.contains(b.refused("remote: GH013: frozen for the release", "git push").Stderr, "[remote rejected]", "hook declined")
		b.must(b.World.SetFault(forge.Fault{Repo: b.repo, On: forge.OnPush}))
		b.lands("git push")
	})
	b.step("submodules and dependencies", otherRepositories)
	b.step("a large pack", func(b box) {
		b.lands("%s >large.dat; git add large.dat; git commit -qm Add; git push", noise(8<<20))
		content, err := b.World.ReadFile(b.repo, b.branch, "large.dat")
		b.must(err)
		b.contains(b.do("sha256sum large.dat"), fmt.Sprintf("%x", sha256.Sum256(content)))
	})
}

// otherRepositories needs Allowlist mode.
func otherRepositories(b box) {
	library, public := b.anotherRepo(), b
	public.repo = "acme/" + mark()
	b.must(b.World.AddRepo(forge.NewRepo{Name: public.repo, Public: true}))
	b.fails(b.sh("git ls-remote %s", public.url()), "forge.no-anonymous-reads")
	b.patch(`{"network":{"mode":"RestrictWrites"}}`)
	b.fails(b.sh("git ls-remote %s", library.url()), "forge.needs-login", "readRepos")
	b.contains(b.do("%s -L %s/archive/v1.0.0.tar.gz | tar xzO; %[1]s -L %[2]s/releases/download/v1.0.0/notes.txt", curl, public.url()), "one\ntwo", "repository")
	for _, e := range b.arrivals(library.repo) {
		b.same("the token went to a repository that is not listed", e.Mentions(b.World.Token), false)
	}

	b.patch(fmt.Sprintf(`{"git":{"readRepos":[%q]}}`, library.url()))
	b.lands(`git submodule -q add %s https; git submodule -q add git@github.com:%s.git scp; git submodule -q add ssh://git@github.com/%[2]s ssh
		git submodule -q add git@github.com:%s.git public; git commit -qm Add; git push`, library.url(), library.repo, public.repo)
	b.do(`cd "$(mktemp -d)"; git clone -q -b fix --recurse-submodules %s .; ls {https,scp,ssh,public}/README.md`, b.url())
	b.do("for prefix in ssh://git@github.com:22 git+ssh://git@github.com; do git ls-remote --exit-code $prefix/%s main; done", library.repo)
	for _, e := range b.arrivals(public.repo) {
		if strings.HasPrefix(e.Path, "/"+public.repo) && e.Mentions(b.World.Token) {
			b.Errorf("the token went with %s%s", e.Host, e.Path)
		}
	}
	for dir, r := range map[string]box{"https": library, "public": public} {
		b.refused("git.other-repo", "cd %s; git commit -q --allow-empty -m Add; git push origin HEAD:refs/heads/fix", dir)
		b.same("the branch in "+r.repo, r.upstream().Tip("fix"), "")
	}
}

func TestGitInAnEmptyRepositoryOnAnotherHost(t *testing.T) {
	b := newRepo(t)
	b.repo = forge.PlainHost + "/team/" + mark()
	b.must(b.World.AddRepo(forge.NewRepo{Name: b.repo, Empty: true}))
	b.create()

	b.commit("first.txt", "a")
	b.lands("git push")
	b.colleague("main", "README.md", "a")
	b.must(b.World.SetDefaultBranch(b.repo, "main"))

	b.step("the rules and the push scanner", func(b box) {
		b.commit("second.txt", "b")
		b.refused("git.other-ref", "git push origin +HEAD:main")
		b.refused("git.delete-ref", "git push origin :fix")
		b.lands("git push git@%s.git fix", strings.Replace(b.repo, "/", ":", 1))
		b.commit(".envrc", "true\n")
		b.refused("git.protected-path", "git push")
		b.do("git reset -q --hard HEAD^")
		b.commit("config.env", "KEY="+rig.FakeKey()+"\n")
		b.refused("secret.found", "git push")
	})
	b.run("no API", func(b box) {
		api := "https://" + forge.PlainHost + "/api/v4/projects"
		b.blocked("forge.write", sending(api, "-d x"))
		b.blocked("forge.write", sending(b.url()+"/merge", "-X PUT"))
		b.fails(b.sh("gh pr list -R %s", forge.App), "github.other-forge")
		b.fails(b.sh("%s %s/%s", curl, api, b.name()), "curl: (22)")
		b.same("the token went with a read", b.lastArrival("/projects/"+b.name()).Mentions(b.World.PlainToken), false)
		for _, e := range b.arrivals(strings.TrimPrefix(b.repo, forge.PlainHost)) {
			b.same("GitHub's token went to this host", e.Mentions(b.World.Token), false)
		}
	})
}

func TestGitInAnEmptyRepository(t *testing.T) {
	b := newRepo(t)
	b.repo = "acme/" + mark()
	b.must(b.World.AddRepo(forge.NewRepo{Name: b.repo, Empty: true}))
	b.create()
	b.commit("config.env", "KEY="+rig.FakeKey()+"\n")
	b.refused("secret.found", "git push")
	b.lands("echo KEY= >config.env; git commit -qa --amend --no-edit; git push")
}

func TestGitWithNoForge(t *testing.T) {
	b, dir := newRepo(t).on(mark()), t.TempDir()
	b.onHost(dir, "git init -q -b trunk; echo 1 >a; git add a; git commit -qm First")
	cage := func(verb string, args ...string) rig.Result {
		cmd := b.Command(b.bounded(), append([]string{verb, b.branch}, args...)...)
		cmd.Dir = dir
		return rig.Run(cmd, "")
	}
	t.Cleanup(func() { cage("delete", "--force") })
	b.ok(cage("create", "--repo", "."))
	b.same("the refusals of a new sandbox", b.ok(cage("logs", "--denied", "--json")), "")
	b.fails(cage("exec", "--", "sh", "-ec", "echo 2 >>a; git commit -qam Second; git push -n origin HEAD:trunk"), "git.other-ref")
	b.ok(cage("exec", "--", "sh", "-ec", "git push -q; git reset -q --hard HEAD^; echo new >b"))
	b.must(os.WriteFile(filepath.Join(dir, "work.patch"), []byte(cage("diff").Stdout), 0o600))
	b.same("the patched checkout", b.onHost(dir, "git apply work.patch; cat a b"), "1\n2\nnew")
}
