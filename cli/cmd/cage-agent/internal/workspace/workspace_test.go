package workspace

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// forge is an upstream with main, a branch "old", and a tag "v1" behind main.
type forge struct {
	*testing.T
	url, dir string
}

func newForge(t *testing.T) forge {
	root := t.TempDir()
	config := filepath.Join(root, "config")
	t.Setenv("GIT_CONFIG_GLOBAL", config)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	f := forge{t, filepath.Join(root, "upstream"), root}
	f.sh(`printf '[user]\nname=a\nemail=a@example.com\n[protocol "file"]\nallow=always\n' >config
		mkdir workspace; git init -q -b main upstream; cd upstream
		echo 1 >a; git add a; git commit -qm first; git tag v1
		git switch -qc old; git commit -q --allow-empty -m old; git switch -q main
		echo 2 >a; git commit -qam second`)
	f.dir = filepath.Join(root, "workspace")
	return f
}

func (f forge) sh(script string) string {
	f.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = f.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (f forge) clone(branch, base string) error {
	return Clone(f.Context(), f.dir, Source{URL: f.url, Branch: branch, Base: base})
}

func (f forge) mustClone() {
	f.Helper()
	if err := f.clone("fix", ""); err != nil {
		f.Fatal(err)
	}
}

func TestCloneStartsTheBranchAtTheRightCommit(t *testing.T) {
	for _, tt := range []struct{ branch, base, want string }{
		{"fix", "", "## fix\nsecond"},
		{"fix", "old", "## fix\nold"},
		{"fix", "origin/old", "## fix\nold"},
		{"fix", "v1", "## fix\nfirst"},
		{"fix", "COMMIT", "## fix\nfirst"},
		{"old", "v1", "## old...origin/old\nold"},
	} {
		f := newForge(t)
		if tt.base == "COMMIT" {
			tt.base = f.sh("git -C ../upstream rev-parse --short v1")
		}
		if err := f.clone(tt.branch, tt.base); err != nil {
			t.Fatal(err)
		}
		if got := f.sh("git status --short --branch; git log -1 --format=%s"); got != tt.want {
			t.Errorf("branch %q on base %q gives %q, want %q", tt.branch, tt.base, got, tt.want)
		}
	}
}

func TestCloneOfAnEmptyRepository(t *testing.T) {
	f := newForge(t)
	f.sh("rm -rf ../upstream; git init -q --bare ../upstream")
	f.mustClone()
	if got := f.sh("git branch --show-current"); got != "fix" {
		t.Errorf("the branch is %q", got)
	}
}

func TestAnInterruptedCloneIsFinishedByTheNext(t *testing.T) {
	f := newForge(t)
	f.sh("mv ../upstream ../away")
	if err := f.clone("fix", ""); !errors.Is(err, ErrFetch) {
		t.Fatalf("got %v, want ErrFetch", err)
	}
	f.sh("mv ../away ../upstream; touch .git/index.lock .git/config.lock; echo half >a")
	if done, _ := Cloned(f.dir); done {
		t.Error("an unfinished clone counts as done")
	}
	f.mustClone()
	if got := f.sh("cat a; git status --short"); got != "2" {
		t.Errorf("the workspace has %q", got)
	}
}

func TestCloneNeverTouchesWork(t *testing.T) {
	f := newForge(t)
	f.mustClone()
	for _, script := range []string{"echo mine >a", "rm -rf .git"} {
		f.sh(script)
		f.mustClone()
		if got := f.sh("cat a"); got != "mine" {
			t.Errorf("after %q the file holds %q", script, got)
		}
	}
}
