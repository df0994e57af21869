package patch

import (
	"os/exec"
	"strings"
	"testing"
)

func TestListingsAndPathsAgreeWithGit(t *testing.T) {
	dir := t.TempDir()
	run := func(script string, args ...string) string {
		cmd := exec.Command("sh", append([]string{"-ec", script, "-"}, args...)...)
		cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return string(out)
	}
	files, err := Parse(run(`git init -q; mkdir -p src/deep srcs; echo a | tee gone link src/a.go >/dev/null; git add .
		git -c user.name=a -c user.email=a@example.com commit -qm A; rm gone link; ln -s x link
		echo b | tee src/a.go src/deep/b.go srcs/c '{x}' y.lock >/dev/null; printf '\0' >bin; git add .; git diff --cached --binary --no-renames`))
	if err != nil {
		t.Fatal(err)
	}
	for _, paths := range []string{"", ".", "src", "./src/", "*.go", "src/*.go", "s*", ":!*.lock", "src :(exclude)src/deep", "{x}", "[gl]*", "none"} {
		spec, err := ParsePathspec(strings.Fields(paths))
		var work Work
		for _, f := range files {
			if spec.Matches(f.Path) {
				work.Rest = append(work.Rest, f)
			}
		}
		for _, how := range []Listing{NameOnly, NameStatus, NumStat} {
			var got strings.Builder
			want := run(`git diff --cached --no-renames "$@"`, append([]string{"--" + string(how), "--"}, strings.Fields(paths)...)...)
			if listErr := work.List(&got, how); err != nil || listErr != nil || got.String() != want {
				t.Errorf("--%s %s: %v\n%swant:\n%s", how, paths, err, &got, want)
			}
		}
	}
}
