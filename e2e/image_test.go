//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"cage.dev/cage/e2e/rig"
)

func TestAPlainImage(t *testing.T) {
	b := newRepo(t)
	// These are only unpacked: the image has nothing that Debian calls essential.
	b = b.create("--image", b.loadedImage("extract", "dash", "git"), "--agent", "none")
	sh := func(b box, script string) string { return b.ok(b.cage("exec", "--", "sh", "-ec", script)) }

	b.run("it has a shell and git, and little else", func(b box) {
		b.same("what it has", sh(b, `for p in sh git bash tmux ls cat env sleep sed curl; do command -v $p >/dev/null && echo $p; done
			for f in /etc/passwd /usr/share/ca-certificates; do test ! -s $f || echo $f; done`), "sh\ngit")
	})

	b.run("it commits and pushes", func(b box) {
		tip := sh(b, "echo a >a.txt; git add a.txt; git commit -qm 'Add a file'; git push -q; git rev-parse HEAD")
		b.same("the git host's tip", b.upstream().Tip(b.branch), tip)
		b.contains(b.ok(b.cage("diff")), "+a")
		b.fails(b.cage("exec", "--", "git", "push", "origin", "HEAD:main"), "git.other-ref")
	})

	b.run("shell works, and attach and gh say what they lack", func(b box) {
		term := b.terminal(b.command("shell"))
		term.send("echo in-$PWD; exit 3\r")
		term.expect("in-/workspace")
		if _ = term.cmd.Wait(); term.cmd.ProcessState.ExitCode() != 3 {
			b.Errorf("shell ended with %v", term.cmd.ProcessState)
		}
		term = b.terminal(b.command("attach"))
		term.expect("this image has no tmux")
		if term.cmd.Wait() == nil {
			b.Error("attach succeeded")
		}
		b.fails(b.cage("exec", "--", "gh", "repo", "view"), "no gh")
	})
}

func TestLoadingAnImage(t *testing.T) {
	b := newRepo(t)
	image := func(args ...string) rig.Result { return b.Cage(b.bounded(), append([]string{"image"}, args...)...) }
	dir := b.TempDir()
	layer, archive, short := filepath.Join(dir, "layer.tar"), filepath.Join(dir, "image.tar"), mark()+":1"
	b.must(os.WriteFile(filepath.Join(dir, "file"), []byte(short), 0o644))
	b.ok(rig.Run(exec.Command("tar", "-C", dir, "-cf", layer, "file"), ""))

	b.fails(image("load", layer), "no image archive")
	b.must(writeDockerArchive(archive, "cage.local/"+short, layer))
	b.fails(image("load", archive), "kept for cage's own")
	b.lacks(b.ok(image("list")), short)

	b.must(writeDockerArchive(archive, short, layer))
	b.ok(rig.Run(exec.Command("gzip", archive), ""))
	b.same("its name", b.ok(image("load", archive+".gz")), "docker.io/library/"+short)
	b.contains(b.ok(image("list")), "docker.io/library/"+short)
	b.ok(image("remove", short))
	b.lacks(b.ok(image("list")), short)
	b.fails(image("remove", short), "has no image")
}
