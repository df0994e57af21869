//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/e2e/world"
)

func TestDeleteRefusesToLoseWork(t *testing.T) {
	b := newBox(t)
	for _, tt := range []struct{ make, listed, undo string }{
		{`touch "$(printf 'new\033[2J.txt')"`, "uncommitted: ?? \"new", "git clean -fq"},
		{"echo a >>README.md; git stash -q", "stash: stash@{0}", "git stash drop"},
		{`git switch -qc side; git commit -q --allow-empty -m "$(printf 'Aside\033[2J')"; git switch -q fix`, `(refs/heads/side) Aside\x1b[2J`, "git branch -D side"},
	} {
		b.do("%s", tt.make)
		result := b.cage("delete")
		if b.fails(result, tt.listed, "--force"); strings.Contains(result.Output(), "\x1b") {
			t.Errorf("an escape reached the terminal: %q", result.Output())
		}
		b.do("%s", tt.undo) // So the sandbox is still there.
	}
	tip := b.commit("a.txt", "a")
	b.do("git push; git worktree add -q /tmp/wt -b wt; echo work >/tmp/wt/new")
	b.ok(b.cage("stop"))
	b.fails(b.cage("delete", "--purge"), "/tmp/wt", "exists nowhere else")
	b.ok(b.kubectl("wait", "--for=jsonpath={.status.phase}=Suspended", "--timeout="+waitLimit.String(), "agentsandbox", b.name()))
	b.ok(b.cage("start"))
	b.do("rm /tmp/wt/new")
	b.ok(b.cage("delete", "--purge"))
	if left := b.leftovers(); left != "" {
		t.Errorf("it left:\n%s", left)
	}
	b.fails(b.cage("exec", "--", "true"), `no sandbox named "fix"`, "hint")
	b.fails(b.cage("restore"), "no deleted sandbox")

	b.ok(b.cage("create"))
	if got := b.do("git rev-parse HEAD @{upstream} | uniq"); got != tip {
		t.Errorf("a new sandbox is at %q, want the pushed branch at %q", got, tip)
	}
}

// deletedVolumes lists the volumes of the repository's deleted sandboxes, the last one first.
func (b box) deletedVolumes() (names []string) {
	b.Helper()
	var kept []struct {
		Name    string
		Expires time.Time
	}
	b.must(json.Unmarshal([]byte(b.ok(b.Cage(b.bounded(), "--repo", b.url(), "workspaces", "--deleted", "--json"))), &kept))
	for _, w := range kept {
		if left := time.Until(w.Expires); left < 167*time.Hour || left > 168*time.Hour {
			b.Errorf("%s is kept for %s", w.Name, left)
		}
		names = append(names, w.Name)
	}
	return names
}

func TestDeletingCanBeUndone(t *testing.T) {
	const files = "cat ignored.log ~/notes /tmp/scratch"
	b := newRepo(t).create("--network", "allowlist", "--deny", "ads.example.com")
	b.ok(b.cage("allow", world.EchoHost, "--method", "GET"))
	b.do("echo ignored.log >>.git/info/exclude; echo a >ignored.log; echo b >~/notes; echo c >/tmp/scratch")
	b.fails(b.sh("%s https://%s/", curl, world.PasteHost), "network.blocklist")
	before := b.object().Spec
	b.contains(b.cage("delete").Output(), "is deleted", "restore fix")
	b.lacks(b.leftovers(), "pod/")

	b.run("create starts fresh, and keeps the old copy", func(b box) {
		b.contains(b.cage("create").Output(), "RestrictWrites", "still kept")
		b.do("test ! -e ignored.log -a ! -e ~/notes -a ! -e /tmp/scratch; echo second >~/notes")
		b.fails(b.cage("restore"), "has a sandbox", "--volume "+b.name())
		b.ok(b.cage("delete"))
		if diff := cmp.Diff([]string{b.name() + "-2", b.name()}, b.deletedVolumes()); diff != "" {
			b.Fatal(diff)
		}
	})

	b.run("restore brings back the files, the rules and the log", func(b box) {
		b.ok(b.cage("restore", "--volume", b.name()))
		if diff := cmp.Diff(before, b.object().Spec); diff != "" || b.do(files) != "a\nb\nc" {
			b.Errorf("the files hold %q, and the spec differs by:\n%s", b.do(files), diff)
		}
		read, sent := mark(), mark()
		b.do("%s %s/anything/%s", curl, echoURL, read)
		b.fails(b.sh("%s -d %s %s/post", curl, sent, echoURL), "network.not-allowed")
		b.arrived(read)
		b.neverArrived(sent)
		b.contains(b.ok(b.cage("logs", "--denied")), world.PasteHost)
	})

	b.run("the operator removes a copy when its time is up, and no other volume", func(b box) {
		copied := b.name() + "-2"
		b.ok(b.kubectl("annotate", "--overwrite", "pvc", copied+v1alpha1.StateSuffix, copied, v1alpha1.ExpiresAnnotation+"=2020-01-01T00:00:00Z"))
		b.eventually(func() error {
			if left := b.leftovers(); strings.Contains(left, copied) {
				return errors.New("there is still:\n" + left)
			}
			return nil
		})
		b.do(files)
	})

	b.run("a deleted sandbox can be purged", func(b box) {
		b.ok(b.cage("delete"))
		b.fails(b.cage("delete"), "no sandbox")
		b.contains(b.cage("delete", "--purge").Output(), "gone for good")
		if left := b.leftovers(); left != "" {
			b.Errorf("it left:\n%s", left)
		}
	})
}

func TestAReaderNeverStopsASandboxThatSomeoneStarted(t *testing.T) {
	b := newBox(t)
	b.do("seq 300000 >numbers")
	b.ok(b.cage("stop"))
	diff := b.command("diff")
	pager, err := diff.StdoutPipe()
	b.must(errors.Join(err, diff.Start()))
	_, err = pager.Read(make([]byte, 1)) // The reader is now held up, with the pod running.
	b.must(err)
	b.ok(b.cage("start"))
	boot := b.do(bootTime)
	_, err = io.Copy(io.Discard, pager)
	b.must(errors.Join(err, diff.Wait()))
	if sb := b.object(); sb.Spec.Suspended || len(sb.Spec.Leases) > 0 || b.do(bootTime) != boot {
		t.Errorf("after the reader, the sandbox has restarted, or has the spec %+v", sb.Spec)
	}
}
