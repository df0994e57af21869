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

func TestRestoreMovesAllAndFinishesAnInterruptedMove(t *testing.T) {
	t.Chdir(t.TempDir())
	sh(t, `mkdir -p saved/deep/closed tmp/deep; echo tool >saved/deep/closed/tool; echo whole >saved/deep/cut; echo wh >tmp/deep/cut; echo own >tmp/own
		ln -s nowhere saved/link; chmod 755 saved/deep/closed/tool; touch -t 202001010000 saved/deep/closed/tool; chmod 555 saved/deep/closed`)
	for range 2 {
		if err := Restore(t.Context(), "saved", "tmp"); err != nil {
			t.Fatal(err)
		}
	}
	got := sh(t, `ls; cd tmp; cat deep/cut own; readlink link; find . -perm 555; find . -type f -perm 755 -mtime +365; chmod -R u+w .`)
	if want := "tmp\nwhole\nown\nnowhere\n./deep/closed\n./deep/closed/tool"; got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestWhatCannotBeRestoredIsKeptAndNotTriedAgain(t *testing.T) {
	t.Chdir(t.TempDir())
	sh(t, `mkdir -p saved/blocked tmp; echo work >saved/blocked/a; echo newer >tmp/blocked`)
	if err := Restore(t.Context(), "saved", "tmp"); err == nil {
		t.Error("a file in the way is no error")
	}
	if got := sh(t, `test ! -e saved; cat saved.*/blocked/a tmp/blocked`); got != "work\nnewer" {
		t.Errorf("got %q", got)
	}
}
