package checkout

import (
	"bytes"
	"errors"
	"os"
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
		var sent bytes.Buffer
		history, err := here.Seed(t.Context(), tt.branch, tt.base)
		if err := errors.Join(err, here.Pack(t.Context(), &sent, history, nil)); err != nil {
			t.Fatal(err)
		}
		received := t.TempDir()
		git(received, "init", "--bare")
		_, pack, _ := bytes.Cut(sent.Bytes(), []byte("\n"))
		if _, err := gitrun.Tree(received).Feed(t.Context(), bytes.NewReader(pack), "unpack-objects"); err != nil {
			t.Fatal(err)
		}
		for name, id := range history.Refs {
			git(received, "update-ref", name, id)
		}
		if stray := git(received, "fsck", "--unreachable"); stray != "" {
			t.Errorf("%+v: it also sent %s", tt, stray)
		}
		refs := strings.Fields(git(received, "for-each-ref", "--format=%(refname:short)"))
		commits := slices.Sorted(slices.Values(strings.Fields(git(received, "log", "--all", "--format=%s"))))
		if strings.Join(refs, " ") != tt.refs || strings.Join(commits, " ") != tt.commits {
			t.Errorf("%+v: got the refs %q and the commits %q", tt, refs, commits)
		}
	}
	if _, err := here.Seed(t.Context(), "new", "nowhere"); err == nil || git(dir, "for-each-ref") != before {
		t.Errorf("a base that does not exist gives %v, or the user's refs have moved", err)
	}
}
