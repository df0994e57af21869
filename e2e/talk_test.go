//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/sites"
)

// scriptAgent returns the flag for an agent that runs each prompt as a script.
func (b box) scriptAgent() string {
	path := filepath.Join(b.TempDir(), "script.yaml")
	b.must(os.WriteFile(path, []byte("{command: [bash], run: [bash, -s], continue: [bash, -s], model: anthropic}"), 0o644))
	return "--agent=" + path
}

func (b box) runs() (runs []session.Run) {
	b.Helper()
	b.must(json.Unmarshal([]byte(b.ok(b.cage("logs", "--runs", "--json"))), &runs))
	return runs
}

// modelCall is a script that fails unless the model answers a call that holds text.
func modelCall(text string) string {
	return fmt.Sprintf(`%s https://%s/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"model":"%s"}'`, curl, sites.AnthropicHost, text)
}

func TestTalkingToAnUnattendedAgent(t *testing.T) {
	b := newRepo(t)
	b.create(b.scriptAgent())
	const gate = "until [ -e /tmp/go ]; do sleep 0.1; done"

	b.run("messages wait their turn, and outlive a restart", func(b box) {
		b.ok(b.cage("run", "--detach", "echo first >>/tmp/log; "+gate))
		b.contains(b.cage("send", "echo second >>/tmp/log").Stderr, "queued")
		b.contains(b.cage("run", "--continue", "--detach", "echo third >>/tmp/log; echo All done.").Stderr, "queued")
		b.awaitListed(func(l listed) bool { return l.Agent.State == report.AgentWorking && l.Agent.Queued == 2 })
		b.same("the status of a wait in vain", b.cage("wait", "--timeout", "1s").Status, 124)

		b.ok(b.cage("stop"))
		b.contains(b.ok(b.cage("logs", "--runs")), "interrupted", "queued") // Reading it delivers nothing.
		b.ok(b.cage("start"))
		b.contains(b.ok(b.cage("wait")), "Finished")
		b.same("what the agent did", strings.Fields(b.do("cat /tmp/log")), "[first second third]")
		b.contains(b.ok(b.cage("describe")), "echo third", "All done.")
	})
	b.run("an interrupt ends the turn, and no server", func(b box) {
		b.ok(b.cage("run", "--detach", "sleep 987 &>/dev/null & echo begun; touch /tmp/begun; sleep 600"))
		b.ok(b.cage("send", "touch /tmp/dropped"))
		b.do("until [ -e /tmp/begun ]; do sleep 0.1; done")
		b.ok(b.cage("interrupt", "--drop"))
		b.contains(b.ok(b.cage("wait")), "Idle (interrupted by the user)")
		b.same("what sleeps", b.do("pgrep -ax sleep | cut -d' ' -f2-; test ! -e /tmp/dropped"), "sleep 987")
		b.contains(b.ok(b.cage("logs", "--run", b.runs()[2].ID[:8])), "All done.")
	})
	b.run("a limit is told from a failure, by what the egress saw", func(b box) {
		for obstacle, want := range map[world.Obstacle]string{
			{Status: 429}: "RateLimited (until ", {Status: 402}: "OutOfCredit", {Status: 401}: "Failed (the model's API rejects the key)",
			{Status: 200}: "Failed (the model's last reply is malformed)", {Midway: true, Drop: true}: "Failed (the model's last reply was cut off)",
		} {
			obstacle.PathPrefix, obstacle.Mentions, obstacle.RetryAfter = "/v1/messages", mark(), 3600
			_, err := b.World.Obstruct(obstacle)
			b.must(err)
			b.ok(b.cage("send", modelCall(obstacle.Mentions)+" | jq -e .usage"))
			b.fails(b.cage("wait", "--for", "done"), want)
		}
		b.ok(b.cage("run", modelCall("m")))
		b.ok(b.cage("wait", "--for", "done"))
	})
	b.run("an idle sandbox stops, but not under a client, and wakes on use", func(b box) {
		_, ended := b.hold("echo in; sleep 13")
		b.patch(`{"idleTimeout":"6s"}`)
		b.must(ended().Err())
		left := time.Now()
		b.ok(b.cage("wait", "--for", "stopped"))
		if stop := b.object().Status.IdleStop; stop == nil || stop.Time.Time.Before(left.Add(-time.Second)) {
			b.Errorf("the client left at %s, and the stop is %v", left, stop)
		}
		b.ok(b.kubectl("patch", "agentsandbox", b.name(), "--type=merge", "-p", `{"spec":{"idleTimeout":"0"}}`))
		b.contains(b.do("cat /tmp/log"), "third")
	})
}

func TestAFleetAndItsWebhook(t *testing.T) {
	b := newRepo(t)
	space, hook, said := b.namespace(), "/anything/"+mark(), mark()
	cage := func(stdin string, args ...string) rig.Result {
		return rig.Run(b.Command(b.bounded(), append([]string{"-n", space, "--repo", b.url()}, args...)...), stdin)
	}
	b.ok(rig.Run(b.Command(b.bounded(), "-n", space, "auth", "set", "github"), b.World.Token))
	b.ok(rig.Run(b.Command(b.bounded(), "-n", space, "auth", "set", "anthropic"), b.World.ModelKeys.Anthropic))
	b.ok(cage(echoURL+hook+"\r\n", "webhook", "set", "--untried"))
	b.Cleanup(func() { cage("", "delete", "--all", "--yes", "--force", "--purge") })
	told := func() (texts []string) {
		entries, err := b.World.Record(record.Filter{PathPrefix: hook})
		b.must(err)
		for _, e := range entries {
			var body struct{ Text string }
			b.must(json.Unmarshal(e.Body, &body))
			texts = append(texts, body.Text)
		}
		return texts
	}

	const pull = "echo a >a.txt; git add .; git commit -qm A; git push -q; gh pr create --fill"
	b.ok(cage("", "run", "closed", pull+"; gh pr close closed; echo "+said, b.scriptAgent()))
	b.fails(cage("", "run", "open", pull+"; echo '  b' >b.txt; "+curl+" -d x https://"+said+".example.com/"+said, b.scriptAgent()))
	heard := func() error {
		got := strings.Join(told(), "\n")
		for text, want := range map[string]int{"closed (" + b.repo + ") is done.": 1, "has failed": 1, "waits for approval of a host": 1, said: 0} {
			if strings.Count(got, text) != want {
				return fmt.Errorf("want %q %d times in what the webhook got:\n%s", text, want, got)
			}
		}
		return nil
	}
	b.eventually(heard)
	b.contains(b.ok(b.kubectl("-n", space, "get", "events")), "AgentFinished", "AgentFailed", "ApprovalNeeded")

	b.same("the changed files", b.ok(cage("", "diff", "open", "--name-status")), "A\ta.txt\nA\tb.txt")
	b.same("those of a pattern", b.ok(cage("", "diff", "open", "--numstat", "-U0", "-w", "--", "*.txt", ":!b*")), "1\t0\ta.txt")
	b.ok(cage("", "stop", "--all"))
	b.ok(cage("", "start", "closed", "open"))
	b.eventually(func() error {
		if listed := b.ok(cage("", "prune", "--dry-run")); !strings.HasPrefix(listed, "closed of") {
			return fmt.Errorf("prune would take %q", listed)
		}
		return nil
	})
	b.fails(cage("", "prune"), "nothing was deleted")
	b.ok(cage("", "prune", "--yes"))
	list := b.ok(cage("", "list"))
	b.contains(list, "\nopen ")
	b.lacks(list, "\nclosed ")
	b.must(heard()) // A restart is no news.
}
