//go:build e2e

package e2e

import (
	"path/filepath"
	"strconv"
	"testing"

	"cage.dev/cage/e2e/rig"
)

func TestWorkFlowsBothWaysWithNoGitHost(t *testing.T) {
	for name, clone := range map[string]string{
		"a linked worktree": "git clone -q origin main; git -C main switch -q --detach; git -C main worktree add -q ../mine main",
		"a shallow clone":   "git clone -q --depth 1 file://$PWD/origin mine; ln -s mine main",
	} {
		t.Run(name, func(t *testing.T) {
			b, top := newRepo(t), t.TempDir()
			b.branch = mark()
			b.onHost(top, `git init -q -b main origin; cd origin; git commit -q --allow-empty -m Zeroth
				head -c 2000000 /dev/urandom >data; git add data; git commit -qm First; cd ..; `+clone)
			c := checkout{b, filepath.Join(top, "mine")}
			cage := func(verb string, args ...string) rig.Result {
				return c.here(append([]string{verb, b.branch}, args...)...)
			}
			sh := func(script string) string { return b.ok(cage("exec", "--", "sh", "-ec", script)) }
			size := func() int {
				kibibytes, err := strconv.Atoi(b.onHost(c.dir, `du -sk "$(git rev-parse --git-common-dir)" | cut -f1`))
				b.must(err)
				return kibibytes
			}
			t.Cleanup(func() { cage("delete", "--force", "--purge") })
			b.ok(cage("create", "--repo", "."))

			before := size()
			sh("echo 1 >agent; git add agent; git commit -qm Agent; git push -q; git commit -q --allow-empty -m Later")
			b.onHost(c.dir, "echo 2 >newer; git add newer; git commit -qm Newer")
			b.contains(cage("pull").Stderr, "also has 1 unpushed commit", b.branch+" is at")
			b.ok(checkout{b, filepath.Join(top, "main")}.here("pull", b.branch))

			b.onHost(c.dir, "git switch -q "+b.branch+"; echo 3 >user; git add user; git commit -qm User")
			b.ok(cage("push"))
			b.same("the files", sh("git pull -q --rebase; git merge -q --no-edit origin/main; git push -q; cat agent newer user"), "1\n2\n3")

			b.ok(cage("push")) // The user is only behind.
			b.onHost(c.dir, "git commit -q --allow-empty -m Apart")
			b.fails(cage("push"), "pull and merge")
			b.ok(cage("pull"))
			b.same("what was pulled", b.onHost(c.dir, "git rev-parse cage/"+b.branch), sh("git rev-parse HEAD"))
			if grown := size() - before; grown > 1000 {
				t.Errorf("the repository has grown by %d KiB", grown)
			}
		})
	}
}
