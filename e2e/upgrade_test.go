//go:build e2e

package e2e

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
)

// TestUpgradingTheFirstRelease makes an instance with the released programs, which "make released" builds.
func TestUpgradingTheFirstRelease(t *testing.T) {
	b := ownInstanceOf(t, "upgrade", "released/bin/cage")
	const (
		work  = "echo a >uncommitted.txt; echo b >~/notes; git commit -q --allow-empty -m unpushed"
		files = "cat uncommitted.txt ~/notes; git log -1 --format=%%s"
		kept  = "a\nb\nunpushed"
	)
	token := mark()
	b.ok(rig.Run(b.Command(b.bounded(), "auth", "set", "own", "--host", "own.example.com", "--env", "OWN"), token))
	c := b.checkout(`git: {protectedPaths: ["{ci,deploy}/**", "*.sql"]}`)
	b.ok(c.here("create", b.branch, "--yes", "--deny", "ads.example.com"))
	b.patch(`{"git":{"protectedPaths":["{ci,deploy}/**","!deploy/README.md"]}}`)
	b.do(work + "; echo c >/tmp/scratch")
	b.fails(b.sh("%s https://%s/", curl, world.PasteHost), "network.blocklist")
	stopped := b.on("stopped").create("--network", "allowlist", "--allow", world.EchoHost)
	stopped.do(work)
	b.ok(stopped.cage("stop"))
	boot, specs := b.do(bootTime), []v1alpha1.AgentSandboxSpec{b.object().Spec, stopped.object().Spec}

	b.Program = ""
	b.must(b.Up(t.Context(), t.Output()))
	b.ok(b.kubectl("wait", "agentsandbox", b.name(), "--for=condition=PendingRestart", "--timeout="+waitLimit.String()))
	b.ok(b.kubectl("wait", "agentsandbox", b.name(), "--for=condition=PolicyEnforced", "--timeout="+waitLimit.String()))
	if diff := cmp.Diff(specs, []v1alpha1.AgentSandboxSpec{b.object().Spec, stopped.object().Spec}, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("the specs have changed:\n%s", diff)
	}
	// works checks all that the running sandbox had.
	works := func(b box) {
		b.Helper()
		b.same("the files", b.do(files+"; cat /tmp/scratch"), kept+"\nc")
		sent := mark()
		b.do(`%s -d %s %s/post; %[1]s -H "Authorization: Bearer $OWN" https://own.example.com/anything/%[2]s`, curl, sent, echoURL)
		b.same("the arrivals in the mode Open", len(b.arrivals(sent)), 2)
		b.arrived(token)
		b.fails(b.sh("%s https://ads.example.com/", curl), "network.deny")
		b.contains(b.ok(b.cage("logs", "--denied")), world.PasteHost)
		b.contains(b.cage("diff").Stdout, "uncommitted.txt")
		b.commit("deploy/README.md", mark())
		b.refused("git.protected-path", "git push")
		b.do("git reset -q --hard HEAD~")
	}

	b.run("the running sandbox goes on, in its old pod", func(b box) {
		b.fails(b.cage("allow", "ads.example.com", "--for", "1h"), "nothing was changed", "restart it")
		works(b)
		b.same("its start", b.do(bootTime), boot)
	})
	b.run("a restart, a deletion and a restore lose nothing", func(b box) {
		b.ok(b.cage("stop"))
		b.ok(b.cage("start"))
		works(b)
		b.ok(b.cage("delete", "--force"))
		b.ok(b.cage("restore"))
		works(b)
		b.do("git push")
		b.same("the branch upstream", b.upstream().Tip(b.branch), b.do("git rev-parse HEAD"))
	})
	b.run("the stopped sandbox starts as it was", func(b box) {
		b = b.on("stopped")
		b.fails(b.cage("delete"), "uncommitted.txt")
		b.ok(b.cage("start"))
		b.same("the files", b.do(files), kept)
		b.same("the mode", b.object().Status.NetworkMode, v1alpha1.NetworkAllowlist)
	})
	b.run("the volumes move at the next down and up, and then have their limit", func(b box) {
		cage := func(args ...string) rig.Result { return b.Cage(b.boundedForBuild(), args...) }
		b.fails(cage("doctor"), "no size limit yet")
		b.do("fallocate -l 64M /tmp/large")
		b.ok(cage("down"))
		up := cage("up")
		b.ok(up)
		b.lacks(up.Stderr, "no size limit")
		b.same("the files", b.do(files+"; cat /tmp/scratch; stat -c %%s /tmp/large"), kept+"\nc\n67108864")
		b.same("the other sandbox's", b.on("stopped").do(files), kept)
		b.contains(b.ok(b.cage("logs", "--denied")), world.PasteHost)
		b.same("the GiB that are left", b.do("df --output=avail -BG /workspace | tr -dc 0-9"), "20")
	})
	b.run("the accepted file still applies, and a new sandbox gets the new default", func(b box) {
		b.contains(b.ok(c.here("create", "new", "--dry-run")), "*.sql")
		b.contains(b.ok(c.here("create", "new")), "Network mode: RestrictWrites")
	})
}
