//go:build release

// Package release tests an archive and an installation whose checkout is gone.
// Run it with "make test-release".
package release

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
)

var made = flag.String("made", "", "the `folder` that hack/test-release.sh has filled")

// user has one copy of cage, and an instance made with it.
type user struct {
	*testing.T
	*rig.Rig
}

func (u user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u user) ok(r rig.Result) string {
	u.Helper()
	u.must(r.Err())
	return strings.TrimSpace(r.Stdout)
}

func (u user) sh(dir, script string) string {
	u.Helper()
	cmd := exec.CommandContext(u.Context(), "bash", "-ec", script)
	cmd.Dir = dir
	return u.ok(rig.Run(cmd, ""))
}

func (u user) cage(args ...string) rig.Result { return u.Cage(u.Context(), args...) }

func (u user) contains(got string, texts ...string) {
	u.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			u.Errorf("want %q in:\n%s", text, got)
		}
	}
}

func newUser(t *testing.T) user {
	u := user{T: t}
	if *made == "" {
		t.Fatal(`run this with "make test-release"`)
	}
	// Only the world comes from this checkout. PATH has none of its tools.
	bin, err := filepath.Abs("../../bin")
	u.must(err)
	t.Setenv("PATH", strings.ReplaceAll(os.Getenv("PATH"), filepath.Join(bin, "tools"), "/nonexistent"))
	dir, err := os.MkdirTemp("/var/lib", "cage-release-") // The temporary folder may not hold containers.
	u.must(err)
	u.Rig = &rig.Rig{Bin: bin, Instance: "release", Home: filepath.Join(dir, "home"), WorldDir: filepath.Join(dir, "world")}
	t.Cleanup(func() {
		u.must(u.Down(context.Background()))
		u.must(os.RemoveAll(dir))
	})
	return u
}

// start does what the README tells the owner of these programs to do.
func (u user) start(cage, programs string) {
	u.Helper()
	u.Program = cage
	u.Cleanup(func() { u.must(os.RemoveAll(filepath.Join(programs, "tools"))) }) // Root's, in the user's folder.
	u.must(u.Up(u.Context(), u.Output()))
}

// pushFromASandbox uses every program in the images.
func (u user) pushFromASandbox(name string) {
	u.Helper()
	u.must(u.World.AddRepo(forge.NewRepo{Name: name}))
	url := "https://github.com/" + name
	u.ok(u.cage("--repo", url, "create", "fix"))
	tip := u.ok(u.cage("--repo", url, "exec", "fix", "--", "sh", "-ec", "echo a >a; git add a; git commit -qm A; git push -q; gh repo view >/dev/null; git rev-parse HEAD"))
	if upstream, err := u.World.Repo(name); err != nil || upstream.Tip("fix") != tip {
		u.Errorf("the git host has %q, want %q: %v", upstream.Tip("fix"), tip, err)
	}
}

func TestAnArchiveAPackageAndMakeInstall(t *testing.T) {
	empty := t.TempDir()
	u := newUser(t)
	dist := filepath.Join(*made, "dist")
	u.contains(u.sh(dist, "sha256sum --check SHA256SUMS"), ".tar.gz: OK", ".deb: OK")
	u.sh(dist, "tar -xzf cage-*.tar.gz -C "+empty)
	programs := u.sh(empty, "realpath cage-*")
	u.contains(u.sh(programs, "cat LICENSE LICENSE.cage-gate NOTICE THIRD-PARTY"),
		"Apache License", "GNU AFFERO GENERAL PUBLIC LICENSE", "-source.tar.gz", "======== github.com/trufflesecurity/trufflehog/v3@", "======== k8s.io/client-go@")
	// The package has the archive's files, so one run serves both. "make test-fresh" installs it with apt.
	u.sh(dist, "dpkg-deb --extract cage_*.deb "+empty+"/root; diff -r "+programs+" "+empty+"/root/usr/lib/cage")
	u.contains(u.sh(dist, "dpkg-deb --field cage_*.deb Package; "+empty+"/root/usr/bin/cage --version"), "cage\ncage ")
	// So has what "make install" left.
	u.contains(u.sh(programs, "for program in cage*; do cmp $program "+*made+"/prefix/lib/cage/$program; done; "+*made+"/prefix/bin/cage --version"), "cage ")

	u.start(filepath.Join(empty, "root/usr/bin/cage"), filepath.Join(empty, "root/usr/lib/cage"))
	u.contains(u.ok(u.cage("doctor")), "ok    host", "ok    cluster", "ok    operator", "the node has cage's", "github")
	t.Run("the promises borrow an instance only if it is spare", func(t *testing.T) { testBorrowing(user{t, u.Rig}) })
	u.pushFromASandbox("acme/archive")
	t.Run("the VM driver on a real cluster", func(t *testing.T) { testVMDriver(user{t, u.Rig}) })
}

func testBorrowing(u user) {
	promise := func() rig.Result {
		cmd := exec.CommandContext(u.Context(), filepath.Join(*made, "e2e.test"), "-test.v", "-test.run", "^TestPromise3", "-instance", u.Instance, "-world", u.WorldDir)
		cmd.Dir, cmd.Env = "..", append(os.Environ(), "CAGE_HOME="+u.Home)
		return rig.Run(cmd, "")
	}
	u.contains(promise().Stderr, "need a spare one")
	u.must(u.GiveBack(u.Context()))
	u.contains(u.ok(promise()), "--- PASS: TestPromise3")
	u.contains(u.ok(u.cage("doctor")), "none, so no sandbox can push")
	u.must(u.Borrow(u.Context())) // Which sets the credentials again.
}
