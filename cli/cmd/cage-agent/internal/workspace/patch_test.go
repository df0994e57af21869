package workspace_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/cli/cmd/cage-agent/internal/workspace"
	"cage.dev/cage/cli/internal/patch"
)

type repository struct {
	*testing.T
	dir string
}

func (r repository) sh(script, stdin string) string {
	r.Helper()
	cmd := exec.CommandContext(r.Context(), "sh", "-ec", script)
	var stderr strings.Builder
	cmd.Dir, cmd.Stdin, cmd.Stderr = r.dir, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		r.Fatalf("%s: %v\n%s%s", script, err, &stderr, stdin)
	}
	return string(out)
}

func (r repository) parse(text string) []patch.File {
	r.Helper()
	files, err := patch.Parse(text)
	if err != nil {
		r.Fatalf("%v\n%s", err, text)
	}
	return files
}

// pushed makes a repository whose branch fix has every kind of change, and returns those.
func pushed(t *testing.T) (repository, []patch.File) {
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	r := repository{t, t.TempDir()}
	return r, r.parse(r.sh(`git init -q -b main; git config user.name a; git config user.email a@example.com
		for f in edited again dropped removed retyped mode; do printf '1\n\n2\n' >$f; done; git add .; git commit -qm base; git switch -qc fix
		for f in edited again dropped scratch 'a b/c d' 'café' 'q"	q'; do mkdir -p "$(dirname "$f")"; echo pushed >>"$f"; done
		printf '\0\1' >binary; printf -- '-- a/x\n\033[2Jno end' >odd; : >empty; chmod +x mode; rm removed retyped; ln -s edited retyped
		git add -A; git commit -qm work; git diff-tree -r --binary --full-index --no-renames main fix`, ""))
}

// apply joins the workspace's account with what was pushed, and returns the patch and the tree that it makes of the base.
func (r repository) apply(pushed []patch.File) (work patch.Work, text, tree string) {
	r.Helper()
	var account, out bytes.Buffer
	if err := workspace.Diff(r.Context(), r.dir, "main", agentcmd.PatchOptions(), &account); err != nil {
		r.Fatal(err)
	}
	work = patch.Join(pushed, r.parse(account.String()))
	if err := work.WritePatch(&out); err != nil {
		r.Fatal(err)
	}
	clone := filepath.Join(r.TempDir(), "clone")
	return work, out.String(), r.sh("git clone -q -b main . "+clone+"; cd "+clone+"; git apply; git add -A; git write-tree", out.String())
}

func paths(files []patch.File) (list []string) {
	for _, f := range files {
		list = append(list, f.Path)
	}
	return list
}

func TestOnePatchHoldsPushedWorkAndTheRest(t *testing.T) {
	r, files := pushed(t)
	r.sh(`echo later >>again; rm dropped; echo new >new; printf '\0\2' >binary; git mv odd moved; git checkout -q fix -- odd
		for setting in core.quotePath=false diff.noprefix=true diff.context=0 diff.suppressBlankEmpty=true diff.renames=copies color.ui=always; do
			git config "${setting%=*}" "${setting#*=}"
		done`, "")
	work, text, tree := r.apply(files)
	if diff := cmp.Diff([]string{"again", "binary", "dropped", "moved", "new"}, paths(work.Rest)); diff != "" || work.Missing != nil {
		t.Errorf("missing: %q, the rest:\n%s", work.Missing, diff)
	}
	if want := r.sh("git add -A; git write-tree", ""); tree != want {
		t.Errorf("the patch does not make the workspace:\n%s", text)
	}
	if above, _, _ := strings.Cut(text, patch.RestHeading); strings.Count(above, "+pushed\n") != 7 || !strings.Contains(above, "\x1b[2J") {
		t.Errorf("not all pushed work shows:\n%s", text)
	}
}

func TestPushedWorkShowsWhereverHeadIs(t *testing.T) {
	r, files := pushed(t)
	r.sh("git switch -q main", "")
	if work, text, tree := r.apply(files); tree != r.sh("git rev-parse fix^{tree}", "") || !cmp.Equal(work.Missing, paths(files)) {
		t.Errorf("missing: %q, the patch:\n%s", work.Missing, text)
	}
}

func TestShow(t *testing.T) {
	_, files := pushed(t)
	for stat, wants := range map[bool][]string{
		false: {"heading\n", "+pushed\n", "Binary files differ\ndiff --git"},
		true:  {" binary  | Bin\n", " edited  | +1 -0\n", ` q"\tq `, " 13 files changed, 10 insertions(+), 6 deletions(-)\n"},
	} {
		var out strings.Builder
		err := patch.Show(&out, "heading", files, stat)
		for _, want := range wants {
			if err != nil || !strings.Contains(out.String(), want) {
				t.Errorf("%v, want %q in:\n%s", err, want, &out)
			}
		}
	}
}

func TestNoPathHidesInAPatch(t *testing.T) {
	const header, hunk = "diff --git a/x b/x\n", "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n"
	if files, err := patch.Parse(header + hunk); err != nil || len(files) != 1 {
		t.Fatalf("the control: %v, %v", files, err)
	}
	for _, text := range []string{
		hunk, "diff --git a/x b/.envrc\n" + hunk, header + "rename from x\nrename to .envrc\n", header + "--- /dev/null\n+++ b/.envrc\n@@ -0,0 +1 @@\n+a\n",
		header + hunk + "--- a/.envrc\n+++ b/.envrc\n@@ -1 +1 @@\n-a\n+b\n", header + "GIT binary patch\nliteral 0\n\n" + hunk,
		"diff --git a/.envrc\tx b/.envrc\tx\n", `diff --git "a/\x2e" "b/\x2e"` + "\n",
		header + hunk + patch.PushedHeading + "\n", header + strings.TrimSuffix(hunk, "\n"), "diff --git \n", "no newline",
	} {
		if files, err := patch.Parse(text); err == nil {
			t.Errorf("%q is read as %q", text, paths(files))
		}
	}
}
