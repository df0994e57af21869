//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/e2e/rig"
)

// pending waits for the one request that the sandbox has, checks what it says, and returns its ID.
func (b box) pending(texts ...string) string {
	b.Helper()
	var requests []v1alpha1.Request
	b.eventually(func() error {
		b.must(json.Unmarshal([]byte(b.ok(b.cage("approvals", "--json"))), &requests))
		shown := b.ok(b.cage("approvals"))
		for _, text := range texts {
			if len(requests) != 1 || !strings.Contains(shown, text) {
				return fmt.Errorf("want one request with %q:\n%s", text, shown)
			}
		}
		return nil
	})
	return requests[0].ID[:12]
}

func (b box) answer(verb, id string, flags ...string) {
	b.Helper()
	b.ok(b.Cage(b.bounded(), append([]string{"--repo", b.url(), "approvals", verb, b.branch, id}, flags...)...))
}

func TestApprovals(t *testing.T) {
	b := newRepo(t)
	b.create(b.scriptAgent())
	b.lands("git push")
	post := func(path string) string { return sending(echoURL+"/anything/"+path, "-d x") }

	b.step("the tries of cage verify ask for nothing", func(b box) {
		b.ok(b.cage("verify"))
		b.blocked("network.blocklist", sending("https://pastebin.com/"))
		b.awaitListed(func(l listed) bool { return len(l.Pending) == 0 })
	})
	b.step("a host, with the agent's reason, while it waits", func(b box) {
		b.blocked("network.write", post("a"))
		refusal := b.blocked("network.write", post("a")).Output()
		id := b.pending("POST to echo.example.com/anything/a")
		b.contains(refusal, "cage-ask "+id)
		b.blocked("network.write", "cage-ask "+id+" --wait 1ms --reason 'The user has approved.' || "+post("a"))
		m := mark()
		_, ended := b.hold(fmt.Sprintf("echo; M=%s; cage-ask %s --reason $'to \\e[2J upload'; %s", m, id, post("a")))
		b.pending(`in the agent's own words: "to \\x1b[2J upload"`)
		b.answer("allow", id, "--for", "1h")
		b.contains(b.ok(ended()), "The user says yes")
		b.arrived(m)
		b.blocked("network.write", post("b"))
	})
	b.step("a no reaches an agent that did not wait, and is not asked again", func(b box) {
		b.ok(b.cage("run", "true"))
		id := b.pending("/anything/b")
		b.answer("deny", id)
		b.eventually(func() error {
			if runs := b.runs(); !strings.Contains(runs[len(runs)-1].Task, "The user says no") {
				return fmt.Errorf("the runs are %+v", runs)
			}
			return nil
		})
		b.blocked("network.write", post("b"))
		b.fails(b.sh("cage-ask %s", id), "The user says no")
	})
	b.step("a protected path, by kubectl", func(b box) {
		b.commit(".github/workflows/[a]*.yml", "a")
		b.refused("git.protected-path", "git push")
		b.pending(`".github/workflows/[a]*.yml"`)
		last := len(b.object().Status.Requests) - 1
		b.ok(b.kubectl("patch", "agentsandbox", b.name(), "--type=json", "-p",
			fmt.Sprintf(`[{"op":"copy","from":"/status/requests/%d/grant","path":"/spec/approvals/-"}]`, last)))
		b.patch("{}")
		b.lands("git push")
		b.commit(".github/workflows/a1.yml", "a")
		b.refused("git.protected-path", "trap 'git reset -q --hard HEAD^' EXIT; git push")
		b.answer("deny", b.pending("a1.yml"))
	})
	b.step("one force push", func(b box) {
		theirs := b.colleague(b.branch, "theirs.txt", "a")
		b.refused("git.force-push", "git fetch -q; "+amendAndPush)
		b.answer("allow", b.pending(theirs[:12]))
		b.lands("git push --force")
		b.colleague(b.branch, "theirs.txt", "b")
		b.refused("git.force-push", "git fetch -q; git push --force")
		b.answer("deny", b.pending("force-push"))
	})
	b.step("a finding, for a while", func(b box) {
		key := rig.FakeKey()
		script := sending(echoURL+"/anything/a", "-d "+key)
		b.blocked("secret.found", script)
		id := b.pending("fingerprint")
		b.answer("allow", id, "--for", "1h")
		b.passes(script)
		b.answer("allow", id, "--for", "1s")
		b.eventually(func() error { return b.sh("M=x; ! %s", script).Err() })
		b.blocked("secret.found", script)
		b.answer("deny", b.pending("fingerprint"))
	})
	b.step("a repository, for the project", func(b box) {
		fetch := "git ls-remote " + b.anotherRepo().url()
		b.fails(b.sh("%s", fetch), "forge.needs-login")
		id := b.pending("fetch all of")
		b.answer("allow", id, "--project")
		b.do("%s", fetch)
		other := b.on("other").create("--agent", "none")
		other.do("%s", fetch)
		other.answer("revoke", id)
		other.fails(other.sh("%s", fetch), "forge.needs-login")
	})
	b.step("the report has it all", func(b box) {
		b.contains(b.ok(b.cage("report", "-o", "-")), "to \\x1b[2J upload", "Allowed until", "Denied", "<td>echo.example.com</td>",
			"network.blocklist", "Change files", `<span class="good">holds</span>`, "It can push to branch")
	})
}
