//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
)

// checkout is a clone of the box's repository on the user's machine.
type checkout struct {
	box
	dir string
}

// checkout makes an empty one, with that .cage.yaml.
func (b box) checkout(settings string) checkout {
	b.Helper()
	c := checkout{b, b.TempDir()}
	c.ok(rig.Run(c.inside(exec.Command("sh", "-ec", `git init -q; git remote add origin "$0"`, b.url())), ""))
	c.write(settings)
	return c
}

func (c checkout) write(settings string) {
	c.must(os.WriteFile(filepath.Join(c.dir, ".cage.yaml"), []byte(settings), 0o644))
}

func (c checkout) inside(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = c.dir
	return cmd
}

// here runs cage in the checkout.
func (c checkout) here(args ...string) rig.Result {
	return rig.Run(c.inside(c.Command(c.bounded(), args...)), "")
}

func (b box) awaitSetup(want report.SetupState) {
	b.Helper()
	b.eventually(func() error {
		if c := meta.FindStatusCondition(b.object().Status.Conditions, v1alpha1.ConditionSetUp); c == nil || c.Reason != string(want) {
			return fmt.Errorf("the condition is %+v, want %s", c, want)
		}
		return nil
	})
}

func TestTheProjectsFile(t *testing.T) {
	const locked = `network: {mode: allowlist}
env: {GREETING: "hello $(HOME)"}
setup: |
  echo "$GREETING from $(id -u) in $PWD" | tee -a ~/setups
  printf '\033]0;title\a\n'
  test -e fixed
`
	b := newRepo(t)
	_, err := b.World.Commit(forge.Commit{Repo: b.repo, Branch: "main", Files: map[string]string{".cage.yaml": locked}})
	b.must(err)
	c := b.checkout(locked)
	b.removeLater()
	post := func(b box, text string) rig.Result { return b.sh("%s %s/anything/%s", curl, echoURL, text) }

	b.run("nothing is made from a file that is not accepted, or that names another's credential", func(b box) {
		b.fails(c.here("create", b.branch), "+ network.mode: Allowlist", "no terminal to ask on", "--yes")
		name := mark()
		b.ok(rig.Run(b.Command(b.bounded(), "auth", "set", name, "--host", name+".example.com", "--env", "TOKEN", "--repo", "acme/other"), mark()))
		defer b.Cage(b.bounded(), "auth", "remove", name)
		c.write(locked + "credentials:\n  - " + name)
		b.fails(c.here("create", b.branch, "--yes"), fmt.Sprintf(".cage.yaml:8: no credential %q is granted", name))
		if left := b.leftovers(); left != "" {
			b.Errorf("it made:\n%s", left)
		}
	})

	b.run("a setup that fails is shown, and the sandbox can be entered", func(b box) {
		c.write(locked)
		created := c.here("create", b.branch, "--yes")
		b.fails(created, "Network mode: Allowlist", "hello $(HOME) from 1000 in /workspace", `\x1b]0;title`, "the setup script failed: exit status 1", "--again")
		b.awaitSetup(report.SetupFailed)
		b.contains(b.ok(b.Cage(b.bounded(), "list", "--repo", b.url())), "Ready (setup failed)")
		b.contains(b.ok(b.cage("describe")), "the setup script failed")
		b.do("touch fixed")
		b.fails(b.cage("setup"), "from 1000", "exit status 1")
		b.ok(b.cage("setup", "--again"))
		b.awaitSetup(report.SetupSucceeded)
	})

	b.run("the agent's edit changes nothing until it is accepted", func(b box) {
		loose := strings.Replace(locked, "allowlist", "open", 1)
		b.commit(".cage.yaml", loose)
		b.refused("git.protected-path", "git push -q")
		c.write(loose) // The user copies it out.
		b.ok(c.here("allow", b.branch, "mine.example.com"))
		b.ok(c.here("stop", b.branch))
		b.ok(c.here("start", b.branch))
		b.fails(c.here("config", "apply", b.branch), "- network.mode: Allowlist", "+ network.mode: Open", "not accepted")
		b.fails(c.here("create", "other"), "not accepted")

		term := b.terminal(c.inside(b.Command(b.bounded(), "config", "apply", b.branch)))
		term.expect("Accept it? [y/N]")
		term.send("\n")
		if term.cmd.Wait() == nil {
			b.Error("an empty answer accepted the file")
		}
		probe := mark()
		b.fails(post(b, probe), "network.not-allowed")
		b.neverArrived(probe)
		if runs := b.do("wc -l <~/setups"); runs != "2" {
			b.Errorf("after a restart, the setup has run %s times", runs)
		}

		b.contains(c.here("config", "apply", b.branch, "--yes").Output(), "stays Allowlist", "keeps the rule that allows mine.example.com")
		b.fails(post(b, probe), "network.not-allowed")

		term = b.terminal(c.inside(b.Command(b.bounded(), "config", "apply", b.branch, "--network", "open")))
		term.expect("Apply it? [y/N]")
		term.send("y\n")
		term.expect("It is in force")
		b.must(term.cmd.Wait())
		control := mark()
		b.ok(post(b, control))
		b.arrived(control)
		b.contains(c.here("config", "apply", b.branch).Output(), "has these settings already")
	})
}

func TestTheBasesFileIsNeverPassedOver(t *testing.T) {
	b := newRepo(t)
	_, err := b.World.Commit(forge.Commit{Repo: b.repo, Branch: "main", Files: map[string]string{".cage.yaml": "network: {mode: allowlist}"}})
	b.must(err)
	b.removeLater()
	b.fails(b.cage("run", "a task"), "+ network.mode: Allowlist", "not accepted")
	if left := b.leftovers(); left != "" {
		t.Errorf("it left:\n%s", left)
	}
	b.contains(b.ok(b.cage("create", "--yes")), "Network mode: Allowlist")

	older := b.checkout("")
	b.must(os.Remove(filepath.Join(older.dir, ".cage.yaml")))
	b.on("older").removeLater()
	b.contains(b.ok(older.here("create", "older")), "Network mode: Allowlist")
}
