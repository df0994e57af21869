//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/sites"
)

// onHost runs a script on this machine, in dir, with a git that has no configuration but a name.
func (b box) onHost(dir, script string) string {
	b.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), b.home(map[string]string{".gitconfig": "[user]\nname = Dev\nemail = dev@example.com\n"})}
	return b.ok(rig.Run(cmd, ""))
}

// replacePod deletes the pod, and waits for the next.
func (b box) replacePod() {
	b.Helper()
	b.do("touch /dev/shm/old-pod")
	b.ok(b.kubectl("delete", "pod", b.name(), "--wait=false"))
	b.eventually(func() error { return b.sh("test ! -e /dev/shm/old-pod").Err() })
}

func TestSeeingAndFetchingWork(t *testing.T) {
	b := newBox(t, "--network", "restrict-writes", "--deny", "*.ads.example.com")
	b.commit("done.txt", "committed\x1b[2J\n")
	b.do(`echo edited >>README.md; mkdir -p out/sub; printf '\0\1' >out/sub/data; ln -s sub/data out/near; ln -s /etc/passwd out/far`)

	b.run("describe and list", func(b box) {
		b.contains(b.ok(b.cage("describe")), "Policy, in force:", `It can push to branch "fix"`, "send only to allowed ones", "Denied, with the names below them: *.ads.example.com", "anthropic for api.anthropic.com")
		watch := b.start(b.Command(b.bounded(), "list", "--watch", "--repo", b.url()))
		for line := ""; !strings.Contains(line, "1 commit, 2 changes"); {
			line = b.readLine(watch)
		}
		b.contains(b.ok(b.Cage(b.bounded(), "__complete", "--repo", b.url(), "attach", "f")), "fix\tgithub.com/"+b.repo)
		b.fails(b.on("fxi").cage("describe"), `did you mean "fix"?`)
	})

	b.run("logs --denied gives the line that allows it", func(b box) {
		post := fmt.Sprintf("%s -d x %s/post", curl, echoURL)
		b.fails(b.sh("%[1]s || %[1]s || %s 'https://%s/%%1b[2J' -g", post, curl, world.PasteHost))
		denied := b.ok(b.cage("logs", "--denied"))
		b.contains(denied, "2 refused echo.example.com (network.write)", "1 refused pastebin.com")
		_, remedy, _ := strings.Cut(denied, "to allow it: cage ")
		if strings.Contains(remedy, "to allow it") {
			b.Errorf("it offers to allow the paste site:\n%s", denied)
		}
		remedy, _, _ = strings.Cut(remedy, "\n")
		b.ok(b.Cage(b.bounded(), append(strings.Fields(remedy), "--repo", b.url())...))
		b.do("%s", post)
	})

	b.run("diff is a patch in a pipe, and inert on a terminal", func(b box) {
		before := b.do("git status --short")
		patch := b.cage("diff")
		b.contains(b.ok(patch), "+committed\x1b[2J", "+edited", "GIT binary patch")
		for noColour, want := range map[string]string{"": "\x1b[32m+committed\\x1b[2J\x1b[0m", "1": "\n+committed\\x1b[2J\r"} {
			cmd := b.command("diff")
			cmd.Env = append(cmd.Env, "TERM=xterm", "NO_COLOR="+noColour)
			b.terminal(cmd).expect(want)
			b.must(cmd.Wait())
		}
		if after := b.do("git status --short"); after != before {
			b.Errorf("the status changed to:\n%s", after)
		}
	})

	b.run("cp both ways", func(b box) {
		dir := b.TempDir()
		cp := func(args ...string) rig.Result {
			return b.Cage(b.bounded(), append([]string{"--repo", b.url(), "cp"}, args...)...)
		}
		b.contains(cp("fix:out", dir).Output(), "left out the link far")
		if got := b.onHost(dir, "od -An -tx1 out/near; ls out"); got != "00 01\nnear\nsub" {
			b.Errorf("the copy is %q", got)
		}
		b.ok(cp(filepath.Join(dir, "out"), "fix:~/back"))
		b.ok(cp(filepath.Join(dir, "out/sub/data"), "fix:"))
		b.do("cmp ~/back/near out/sub/data; cmp data out/sub/data")
		b.fails(cp("fix:missing", dir), "no such file")

		mine := b.TempDir()
		b.onHost(mine, "git init -q; echo mine >README.md; echo mine >.git/hooks/pre-push")
		b.do("touch .git/hooks/post-checkout .envrc")
		b.fails(cp("fix:", mine), `"README.md"`, "--force", b.repo)
		b.fails(cp(mine+"/.", "fix:"), `"README.md"`, "--force")
		b.fails(cp("fix:.envrc", mine+"/.git/hooks/post-checkout"), "git's own")
		b.same("the checkout", b.onHost(mine, "ls -A; cat README.md"), ".git\nREADME.md\nmine")
		b.do("grep edited README.md")

		b.ok(cp("--force", mine+"/.", "fix:"))
		b.do("grep mine README.md; test ! -e .git/hooks/pre-push; echo again >README.md")
		b.contains(cp("--force", "fix:", mine).Output(), "left out git's own .git", ".envrc is a protected path", "Copied")
		b.onHost(mine, "grep again README.md; test ! -e .git/hooks/post-checkout")
	})

	b.run("installs, /tmp, the record and a forwarded port outlast the pod, and locks do not", func(b box) {
		b.do(`npm install --global --silent --registry https://%s %s; pip install --quiet --index-url https://%s/simple/ %s
			cd /tmp; echo 'int main(void) { return 0; }' >a.c; cc -o ~/a a.c; echo '"x"' | jq . | rg x; test "$GOBIN" = ~/.local/bin`,
			sites.NPMHost, sites.NPMPackage, sites.PyPIHost, sites.PyPIPackage)
		address := strings.Fields(b.readLine(b.start(b.command("port-forward", "0:8000"))))[1]
		b.do(`touch .git/index.lock; echo 1 >/tmp/.X99-lock; mkdir -p ~/.cage/tmp-to-restore/old; echo saved >~/.cage/tmp-to-restore/old/file`)
		b.replacePod()
		b.same("/tmp", b.do("git add done.txt; test ! -e /tmp/.X99-lock; test -e /tmp/a.c; stat -c %%a /tmp; cat /tmp/old/file"), "1777\nsaved")
		b.do("npm ls --global %s; pip show %s; ~/a; test ! -e %s", sites.NPMPackage, sites.PyPIPackage, layout.StateDir)
		b.contains(b.ok(b.cage("logs", "--denied")), "2 refused echo.example.com")
		b.do("setsid -f python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1")
		b.eventually(func() error {
			resp, err := http.Get("http://" + address + "/done.txt")
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			body, err := io.ReadAll(resp.Body)
			b.contains(string(body), "committed")
			return err
		})
	})

	b.run("a workspace that kubectl left can be listed and removed", func(b box) {
		workspaces := func(args ...string) rig.Result {
			return b.Cage(b.bounded(), append([]string{"--repo", b.url(), "workspaces"}, args...)...)
		}
		b.fails(workspaces("remove", "fix", "--force"), "is without its sandbox")
		b.ok(b.kubectl("delete", "agentsandbox", b.name()))
		b.contains(b.ok(workspaces()), b.name())
		b.fails(workspaces("remove", "fix"), "--force")
		b.ok(workspaces("remove", "fix", "--force"))
		if left := b.leftovers(); left != "" {
			b.Errorf("it left:\n%s", left)
		}
	})
}

func TestARepositoryWithNoForge(t *testing.T) {
	b := newRepo(t)
	dir, key := t.TempDir(), rig.FakeKey()
	b.branch = mark()
	b.onHost(dir, "git init -q -b trunk; echo 1 >a; git add a; git commit -qm First; git tag v1; echo mine >a")
	cage := func(verb string, args ...string) rig.Result {
		cmd := b.Command(b.bounded(), append([]string{verb, b.branch}, args...)...)
		cmd.Dir = dir
		return rig.Run(cmd, "")
	}
	sh := func(script string) rig.Result { return cage("exec", "--", "sh", "-ec", script) }
	t.Cleanup(func() { cage("delete", "--force") })

	b.fails(cage("create"), "--repo .")
	b.ok(cage("create", "--repo", ".", "--network", "allowlist"))
	b.contains(b.ok(sh("cat a; git tag; git branch --show-current")), "1\n"+b.branch)
	b.fails(cage("pull"), "has pushed nothing")

	tip := b.ok(sh("echo 2 >b; git add b; git commit -qm Second; git push -q; git rev-parse HEAD"))
	b.fails(sh("git push origin HEAD:trunk"), "git.other-ref")
	b.fails(sh("echo "+key+" >c; git add c; git commit -qm Third; git push"), "secret.found")
	b.contains(b.ok(sh("git reset -q --hard HEAD~; git ls-remote origin trunk "+b.branch)), tip, b.onHost(dir, "git rev-parse trunk"))
	b.ok(cage("verify"))
	b.fails(cage("delete"), "not pulled", "cage -I "+b.Instance+" pull")

	b.ok(cage("pull"))
	if got, want := b.onHost(dir, "git rev-parse "+b.branch+"; git branch --show-current; cat a; ls"), tip+"\ntrunk\nmine\na"; got != want {
		t.Errorf("the checkout has:\n%s\nwant:\n%s", got, want)
	}
	b.ok(cage("delete"))
}
