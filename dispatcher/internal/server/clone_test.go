package server_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/push"
)

func TestAWorkspaceStartsFromTheMirror(t *testing.T) {
	t.Parallel()
	s := start(t)
	tip := s.colleague("main", map[string]string{"a.txt": "new\n"})
	a := s.agent()
	a.git("init")
	untar := exec.Command("tar", "-x", "-C", a.dir+"/.git")
	untar.Stdin = strings.NewReader(s.send(http.MethodGet, s.policy.Repo.CloneURL()+policy.CloneEndpoint, "").body)
	check(t, untar.Run())
	check(t, exec.Command("chmod", "-R", "u+r", a.dir).Run())
	if a.git("fsck", "--full"); a.git("rev-parse", "origin/main") != tip || a.git("symbolic-ref", "refs/remotes/origin/HEAD") != "refs/remotes/origin/main" {
		t.Errorf("the refs are:\n%s", a.git("for-each-ref"))
	}

	// The mirror is full, as one that came from another sandbox is.
	s.policy.Token = "another-token"
	s.apply()
	if got := s.send(http.MethodGet, s.policy.Repo.CloneURL()+policy.CloneEndpoint, ""); got.status != http.StatusNoContent || got.body != "" {
		t.Errorf("a token that cannot read the repository got %d and %d bytes", got.status, len(got.body))
	}
}

func TestAMirrorThatTheNodeIsCopyingIsAwaitedAndThenFetched(t *testing.T) {
	t.Parallel()
	s := start(t)
	clone, mirror := s.policy.Repo.CloneURL()+policy.CloneEndpoint, filepath.Join(s.config.StateDir, layout.MirrorName)
	s.send(http.MethodGet, clone, "")
	s.stop()
	draft, folder := filepath.Join(t.TempDir(), "draft"), must(os.Open(s.config.StateDir))
	check(t, errors.Join(os.Rename(mirror, draft), syscall.Flock(int(folder.Fd()), syscall.LOCK_EX)))
	tip := s.colleague("main", map[string]string{"a.txt": "new\n"})
	s.restart()
	copied := make(chan error)
	time.AfterFunc(time.Second, func() { // That is time enough for a download, which would be in the way.
		copied <- errors.Join(os.Rename(draft, mirror), syscall.Flock(int(folder.Fd()), syscall.LOCK_UN), folder.Close())
	})
	got := s.send(http.MethodGet, clone, "")
	check(t, <-copied)
	if !strings.Contains(got.body, tip+" refs/remotes/origin/main\n") {
		t.Errorf("status %d, and the workspace would lack the newest commit", got.status)
	}
}

func TestAPushSendsNoHistoryOnceTheBaseHasMoved(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.send(http.MethodGet, s.policy.Repo.CloneURL()+policy.CloneEndpoint, "")
	a := s.clone()
	for ref := range s.upstream().Refs {
		if name, isBranch := strings.CutPrefix(ref, "refs/heads/"); isBranch {
			s.colleague(name, map[string]string{"moved.txt": name})
		} else {
			a.bypass(":" + ref)
		}
	}
	a.commit("notes.txt", "one\n")
	contains(t, a.lands("--progress"), "Total 3 ")
}

func TestALongScanShowsItsProgress(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	for i := range 297 {
		a.write(fmt.Sprint(i, ".txt"), fmt.Sprintln(i))
	}
	a.commit("notes.txt", "one\n")
	contains(t, a.lands(), "remote: cage: scanning for secrets: 100% (300/300), done.")
}

// countingGate counts how often it is told to start.
type countingGate struct {
	push.Gate
	starts atomic.Int64
}

func (g *countingGate) Warm() { g.starts.Add(1) }

func TestOnlyAPushThatCanComeStartsThePushScanner(t *testing.T) {
	t.Parallel()
	var counter countingGate
	s := start(t, func(s *sandbox) { s.config.Gate, s.policy.Push = &counter, false })
	s.send(http.MethodGet, s.policy.Repo.CloneURL()+policy.PushSoonEndpoint, "")
	s.policy.Push = true
	s.apply()
	s.send(http.MethodGet, gitHub+"acme/public.git"+policy.PushSoonEndpoint, "")
	if counter.starts.Load() != 0 {
		t.Error("it started for a read-only sandbox, or for another repository")
	}
	got := s.send(http.MethodGet, s.policy.Repo.CloneURL()+policy.PushSoonEndpoint, "")
	if sent := s.arrivals(s.name + ".git" + policy.PushSoonEndpoint); got.status != http.StatusNoContent || counter.starts.Load() != 1 || len(sent) > 0 {
		t.Errorf("status %d, %d starts, and %d requests to the git host", got.status, counter.starts.Load(), len(sent))
	}
}

func TestOnlyASHA1MirrorStartsAWorkspace(t *testing.T) {
	t.Parallel()
	for format, want := range map[string]int{"sha1": http.StatusOK, "sha256": http.StatusNoContent} {
		s := start(t, func(s *sandbox) {
			a := s.agent()
			a.git("init", "--object-format="+format, s.name+".git")
			a.git("-C", s.name+".git", "commit", "--allow-empty", "-m", "Start")
			host := cgi.Handler{Path: must(exec.LookPath("git")), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + a.dir, "GIT_HTTP_EXPORT_ALL=1"}, Stderr: io.Discard}
			s.intercept(func(w http.ResponseWriter, r *http.Request) bool {
				host.ServeHTTP(w, r)
				return true
			})
		})
		if got := s.send(http.MethodGet, s.policy.Repo.CloneURL()+policy.CloneEndpoint, ""); got.status != want {
			t.Errorf("%s: status %d, want %d", format, got.status, want)
		}
	}
}
