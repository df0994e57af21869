package leftover

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func sh(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestSweepRemovesWhatBlocksAndNoWork(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	const commit = "git -C work -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a"
	sh(t, `git init -q -b main work; git init -q --bare home/bare; mkdir -p tmp/tmux-1000 tmp/full.lock home/db home/profile work/tmp/pids
		echo tmp >work/.gitignore; echo 7 | tee work/tmp/tracked.pid work/new.pid >tmp/count; git -C work add -f tmp; `+commit+`
		git -C work worktree add -q ../tmp/second; git -C work worktree lock ../tmp/second
		echo text | tee tmp/yarn.lock tmp/notes.pid tmp/full.lock/a >work/tmp/Cargo.lock; ln -s db home/lock; touch home/cache.lock`)
	const list = "find . | sort"
	before := sh(t, list)

	sh(t, `cd work/.git; touch index.lock HEAD.lock config.lock refs/heads/main.lock worktrees/second/index.lock objects/maintenance.lock gc.pid; cd ../..
		touch tmp/build.lock home/bare/packed-refs.lock home/.gitconfig.lock; mkdir -p home/.claude.json.lock work/.cage-cp-1/copy
		echo '        42' | tee tmp/.X99-lock >work/tmp/pids/server.pid
		printf '42\n/home/agent/db\n1700000000\n5432\n' | tee tmp/.s.PGSQL.5432.lock >home/db/postmaster.pid
		ln -s pod-42 home/profile/SingletonLock; ln -s 127.0.0.1:+42 home/profile/lock
		! `+commit)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: "tmp/tmux-1000/default"})
	if err != nil {
		t.Fatal(err)
	}
	listener.SetUnlinkOnClose(false)
	listener.Close()

	here := sh(t, "pwd -P")
	Sweep(t.Context(), here+"/tmp", here+"/work", here+"/home")
	if diff := cmp.Diff(before, sh(t, list)); diff != "" {
		t.Error(diff)
	}
	sh(t, commit)
}

func TestRestoreMovesAllAndReplacesNothingNewer(t *testing.T) {
	t.Chdir(t.TempDir())
	// tmp is as an interruption could leave it, and has been worked in since.
	sh(t, `mkdir -p saved/deep/closed saved/blocked tmp/deep
		for f in newer older deep/done deep/closed/tool blocked/a; do echo saved >saved/$f; done
		ln -s nowhere saved/link; mkfifo saved/pipe; chmod 755 saved/deep/closed/tool; chmod 555 saved/deep/closed
		touch -t 202001010000 saved/newer saved/deep/closed/tool; cp -p saved/deep/done tmp/deep; echo half >tmp/deep/.cage-restoring
		echo present | tee tmp/newer tmp/blocked >tmp/older; touch -t 201901010000 tmp/older`)
	if err := Restore("saved", "tmp"); err == nil || sh(t, "find saved -type f") != "saved/blocked/a" {
		t.Fatalf("with a file in a folder's way: %v", err)
	}
	sh(t, "rm tmp/blocked")
	for range 2 {
		if err := Restore("saved", "tmp"); err != nil {
			t.Fatal(err)
		}
	}
	got := sh(t, `ls; cd tmp; grep -r . | sort; readlink link; find . -perm 555; find . -type f -perm 755 -mtime +365; chmod -R u+w .`)
	const want = "tmp blocked/a:saved deep/closed/tool:saved deep/done:saved newer:present older:saved nowhere ./deep/closed ./deep/closed/tool"
	if diff := cmp.Diff(strings.Fields(want), strings.Fields(got)); diff != "" {
		t.Error(diff)
	}
}
