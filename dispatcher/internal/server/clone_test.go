package server_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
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
