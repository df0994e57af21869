package checkout

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/cli/internal/gitrun"
)

func TestASeedHoldsOnlyTheBaseAndTheBranch(t *testing.T) {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	git := func(dir string, args ...string) string {
		t.Helper()
		out, err := gitrun.Tree(dir).Run(t.Context(), append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	dir := t.TempDir()
	git(dir, "init", "-b", "main")
	git(dir, "commit", "--allow-empty", "-m", "first")
	git(dir, "tag", "-a", "v1", "-m", "v1")
	first := git(dir, "rev-parse", "--short", "HEAD")
	for _, branch := range []string{"fix", "private", "develop"} {
		git(dir, "switch", "-c", branch, "main")
		git(dir, "commit", "--allow-empty", "-m", branch)
		git(dir, "tag", "on-"+branch)
	}
	git(dir, "update-ref", "refs/remotes/up/develop", "develop")
	git(dir, "switch", "main")
	git(dir, "commit", "--allow-empty", "-m", "second")
	before := git(dir, "for-each-ref")
	here, _ := Find(t.Context(), dir)
	for _, tt := range []struct{ branch, base, refs, commits string }{
		{"new", "", "main", "first second"},
		{"fix", "", "fix main", "first fix second"},
		{"new", "develop", "develop", "develop first"},
		{"new", "v1", "main v1", "first"},
		{"new", first, "main", "first"},
		{"new", "up/develop", "main up/develop", "develop first"},
	} {
		path, received := filepath.Join(t.TempDir(), "seed"), t.TempDir()
		head, err := here.StandInDefault(t.Context(), tt.branch, tt.base)
		if err := errors.Join(err, here.Bundle(t.Context(), path, head, tt.branch, tt.base)); err != nil {
			t.Fatal(err)
		}
		git(received, "init", "--bare")
		git(received, "fetch", path, "refs/*:refs/*")
		refs := strings.Fields(git(received, "for-each-ref", "--format=%(refname:short)"))
		commits := slices.Sorted(slices.Values(strings.Fields(git(received, "log", "--all", "--format=%s"))))
		if strings.Join(refs, " ") != tt.refs || strings.Join(commits, " ") != tt.commits {
			t.Errorf("%+v: got the refs %q and the commits %q", tt, refs, commits)
		}
	}
	if err := here.Bundle(t.Context(), filepath.Join(t.TempDir(), "seed"), "main", "new", "nowhere"); err == nil || git(dir, "for-each-ref") != before {
		t.Errorf("a base that does not exist gives %v, or the user's refs have moved", err)
	}
}
