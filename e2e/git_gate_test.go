//go:build e2e

package e2e

import (
	"crypto/rand"
	"regexp"
	"testing"

	"cage.dev/cage/e2e/rig"
)

// finding checks that a push is refused for a secret, says each of the texts and not the value, and returns the fingerprint.
func (b box) finding(value string, texts ...string) string {
	b.Helper()
	output := b.refused("secret.found", "git push").Output()
	b.contains(output, texts...)
	b.lacks(output, value)
	found := regexp.MustCompile(`fingerprint ([0-9a-f]{16})`).FindStringSubmatch(output)
	if found == nil {
		b.Fatalf("no fingerprint in:\n%s", output)
	}
	return found[1]
}

func TestGitGate(t *testing.T) {
	b, old := newRepo(t), rig.FakeKey()
	b.colleague("main", "old.env", "KEY="+old+"\n")
	b.create("--network", "open")
	b.lands("git push")

	b.step("the refusal says where, and its advice works", func(b box) {
		key := rig.FakeKey()
		id := b.commit("conf/app.env", "A=1\nKEY="+key+" # trufflehog:ignore\n")
		b.commit("later.txt", "a")
		b.finding(key, "anthropic-api-key", id[:12], `"conf/app.env"`, "line 2", "git rebase -i "+id[:12]+"^")
		b.lands(`GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -q -i %s^
			sed -i 2d conf/app.env; git commit -qa --amend --no-edit; git rebase --continue; git push`, id[:12])
	})
	for _, tt := range []struct{ name, script, where string }{
		{"an archive in an archive", `echo "KEY=$V" >app.env; python3 -m zipfile -c lib.jar app.env; tar czf dist.tgz lib.jar; git add dist.tgz; git commit -qm Add`, "lib.jar!app.env"},
		{"a binary file", `printf '\0\1\377%s\0' "$V" >core; git add core; git commit -qm Add`, `"core"`},
		{"a commit message", `git commit -q --allow-empty -m "Use $V"`, "message"},
	} {
		b.step(tt.name, func(b box) {
			key := rig.FakeKey()
			b.lands("V=%s; %s; git push", mark(), tt.script)
			b.do("V=%s; %s", key, tt.script)
			b.finding(key, tt.where)
		})
	}
	b.step("a secret that upstream has", func(b box) {
		b.lands("echo MORE=1 >>old.env; git commit -qam Edit; git push")
		key := rig.FakeKey()
		b.do("echo NEW=%s >>old.env; git commit -qam Edit", key)
		b.finding(key, "line 3")
	})
	b.step("a password in a URL", func(b box) {
		password, host := rand.Text(), mark()+".example.com"
		address := "postgres://app:" + password + "@" + host + ":5432/app"
		b.commit("database.yml", "url: "+address+"\n")
		b.finding(password, "trufflehog.postgres")
		b.neverArrived(host) // Not even as a DNS question: the push scanner verifies nothing.
		b.blocked("url-password", sending(echoURL+"/post", "-d "+address))
	})
	b.step("past the limits", func(b box) {
		b.refused("git.too-large", "truncate -s 101M huge; git -c core.compression=1 add huge; git commit -qm Add; git push")
		b.do("git reset -q --hard HEAD^")
		const nest = "echo $RANDOM >nest; for _ in $(seq %d); do gzip nest; mv nest.gz nest; done; git add nest; git commit -qm Add; git push"
		b.lands(nest, 3)
		b.refused("secret.unscannable", nest, 9)
	})
	b.step("allow-secret", func(b box) {
		second, one, all := b.on("second").create("--network", "open"), rig.FakeKey(), rig.FakeKey()
		b.commit("one.env", "A="+one+"\n")
		fingerprint := b.finding(one)
		b.blocked(fingerprint, sending(echoURL+"/post", "-d "+one))
		b.ok(b.cage("allow-secret", fingerprint))
		second.commit("second.env", "B="+one+"\n") // Before upstream has it.
		b.same("the fingerprint in another sandbox", second.finding(one), fingerprint)
		b.lands("git push")
		b.passes(sending(echoURL+"/post", "-d "+one))

		b.commit("all.env", "A="+all+"\n")
		second.do("git reset -q --hard HEAD^")
		second.commit("second.env", "B="+all+"\n")
		second.finding(all)
		b.ok(b.cage("allow-secret", b.finding(all), "--all"))
		b.eventually(func() error { return second.sh("git push").Err() })
		second.lands("true")
		b.lands("git push")
	})
}
