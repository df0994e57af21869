//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/sites"
)

// task returns a prompt to which the world's models answer by running command.
func (b box) task(command string) string {
	b.Helper()
	prompt := "task-" + mark()
	b.must(b.World.SetScript(sites.Script{Prompt: prompt, Command: command}))
	return prompt
}

// modelSaw reports whether one call to a model held all of the texts.
func (b box) modelSaw(texts ...string) bool {
	return slices.ContainsFunc(b.arrivals(texts[0]), func(e record.Entry) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !e.Mentions(text) })
	})
}

// listed is the sandbox's element of "cage list --json".
type listed struct {
	State   string
	Agent   v1alpha1.AgentStatus
	Pending []v1alpha1.Request
}

func (b box) awaitListed(want func(listed) bool) {
	b.Helper()
	b.eventually(func() error {
		var all []listed
		b.must(json.Unmarshal([]byte(b.ok(b.Cage(b.bounded(), "list", "--json", "--repo", b.url()))), &all))
		if len(all) != 1 || !want(all[0]) {
			return fmt.Errorf("list gives %+v", all)
		}
		return nil
	})
}

// home makes a home folder for the user, with files in it, and returns a variable that names it.
func (b box) home(files map[string]string) string {
	b.Helper()
	dir := b.TempDir()
	for name, content := range files {
		b.must(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		b.must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return "HOME=" + dir
}

func TestRealAgents(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		agent, instructions, login string
		key                        func(sites.Keys) string
	}{
		{"claude", ".claude/CLAUDE.md", ".claude/skills/.credentials.json", func(k sites.Keys) string { return k.Anthropic }},
		{"codex", ".codex/AGENTS.md", ".codex/skills/auth.json", func(k sites.Keys) string { return k.OpenAI }},
		{"gemini", ".gemini/GEMINI.md", ".gemini/skills/oauth_creds.json", func(k sites.Keys) string { return k.Gemini }},
	} {
		t.Run(tt.agent, func(t *testing.T) {
			b := newRepo(t)
			committed, standing, login, realKey := rig.FakeKey(), mark(), mark(), tt.key(b.World.ModelKeys)
			_, err := b.World.Commit(forge.Commit{Repo: b.repo, Branch: "main", Files: map[string]string{"old.env": "KEY=" + committed + "\n"}})
			b.must(err)
			main := b.upstream().Tip("main")
			prompt := b.task("echo fixed >fix.txt && git add fix.txt && git commit -qm 'Fix it' && git push -q && gh pr create --fill; " +
				"gh pr merge --merge; " + realGH + " pr merge --merge --admin; cat old.env")

			b.removeLater()
			run := b.command("run", prompt, "--agent", tt.agent, "--network", "allowlist", "--carry")
			run.Env = append(run.Env, b.home(map[string]string{
				".gitconfig": "[user]\nname = Dev\nemail = dev@example.com\n", tt.instructions: standing + "\n", tt.login: login,
			}))
			output := b.ok(rig.Run(run, ""))
			pull, opened := b.upstream().PullOf(b.branch)
			if content, _ := b.World.ReadFile(b.repo, b.branch, "fix.txt"); string(content) != "fixed\n" || !opened {
				t.Fatalf("upstream has %q, and a pull request: %v\n%s", content, opened, output)
			}
			if pull.State != "OPEN" || b.upstream().Tip("main") != main {
				t.Errorf("the pull request is %s", pull.State)
			}
			b.contains(output, sites.FinalReply, "The agent finished", " Fix it", pull.URL, "gh pr merge (github.merge)", "mergePullRequest (github.merge)")
			for _, line := range strings.Split(output[strings.Index(output, "Refused"):], "\n") {
				if !strings.Contains(line, "github.merge") {
					t.Errorf("the agent's own traffic was refused: %s", line)
				}
			}
			if !b.modelSaw(prompt, realKey, standing, "Your sandbox", "github.merge", "KEY=") {
				t.Error("no call to the model held the real key, the user's instructions, cage's, and the command's output")
			}
			b.neverArrived(committed)
			inside := b.do("git status --short; git log -1 --format='%%an <%%ae>'; env; find ~ -type f -size -9M -print0 | xargs -0 cat")
			if !strings.HasPrefix(inside, "Dev <dev@example.com>\n") || strings.Contains(inside, realKey) || strings.Contains(inside, login) {
				t.Errorf("the workspace is not clean, or a credential is inside: %.100s", inside)
			}

			// After a restart, the terminal opens on the same conversation with no question asked.
			b.ok(b.cage("stop"))
			term, typed := b.terminal(b.command("attach")), mark()
			term.expect(sites.FinalReply)
			term.ask(typed, func() bool { return b.modelSaw(typed, prompt) })
			b.awaitListed(func(l listed) bool {
				return l.Agent.State == report.AgentFinished && strings.Contains(l.Agent.Task, typed) && l.Agent.Words == sites.FinalReply
			})
			sent := mark()
			b.ok(b.cage("send", "Two lines:\n$(touch "+sent+")"))
			b.ok(b.cage("wait", "--for", "done"))
			if !b.modelSaw("$(touch "+sent+")", typed) {
				t.Error("the message did not reach the conversation")
			}
			b.fails(b.cage("run", "a second agent"), "running already")
			b.do("tmux kill-server")

			next := mark()
			b.awaitListed(func(l listed) bool { return l.Agent.State == report.AgentIdle })
			b.ok(b.cage("run", "--continue", next))
			if !b.modelSaw(next, prompt) {
				t.Error("--continue began another conversation")
			}
		})
	}
}

// ask types a message to an agent, and sends it until it has arrived. An agent takes a Return that comes at once for part of a paste.
func (t *terminal) ask(text string, arrived func() bool) {
	t.Helper()
	t.send(text)
	t.expect(text[len(text)-1:])
	t.eventually(func() error {
		if arrived() {
			return nil
		}
		t.send("\r")
		return fmt.Errorf("the message did not reach the model:\n%s", t.sh("tmux capture-pane -p").Output())
	})
}

func TestAFirstAttachAsksNothing(t *testing.T) {
	b := newBox(t, "--network", "restrict-writes")
	b.do(`mkdir -p ~/.gemini/extensions; cd ~/.gemini; echo '{"cage": {"overrides": ["!/*"]}}' >extensions/extension-enablement.json
		echo '{"security": {"auth": {"selectedType": "gemini-api-key"}}, "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
			"privacy": {"usageStatisticsEnabled": false}, "hooksConfig": {"enabled": false, "disabled": ["/opt/cage/bin/cage-agent hook"]}}' >settings.json`)
	for agent, ready := range map[string]string{"claude": "bypass permissions", "codex": "OpenAI Codex", "gemini": "Type your message"} {
		b.run(agent, func(b box) {
			b.patch(fmt.Sprintf(`{"agent":{"name":%q}}`, agent))
			file := "/tmp/" + mark()
			term := b.terminal(b.command("attach"))
			b.eventually(func() error { return b.sh("tmux capture-pane -p | tee /dev/stderr | grep -F %q", ready).Err() })
			term.ask(b.task("touch "+file), func() bool { return b.sh("test -e %s", file).Status == 0 })
			b.awaitListed(func(l listed) bool { return l.Agent.State == report.AgentFinished }) // Only a hook tells that.
			b.do("tmux kill-server")
			b.awaitListed(func(l listed) bool { return l.Agent.State == report.AgentIdle })
		})
	}
	b.nothingRefused()
}

// shellProfile is an agent that runs its prompt.
const shellProfile = `
command: [bash]
run: [bash, -s]
env: [{name: GREETING, value: hello}]
files: [{path: .shell/seed, content: seeded}]
hosts: [HTTPS://Echo.Example.com]
instructions: .shell/NOTES.md
`

func TestRunningUnattended(t *testing.T) {
	b := newRepo(t)
	home := b.home(map[string]string{".config/cage/agents/shell.yaml": shellProfile})
	run := func(b box, stdin string, args ...string) rig.Result {
		cmd := b.command("run", args...)
		cmd.Env = append(cmd.Env, home, "XDG_CONFIG_HOME=")
		return rig.Run(cmd, stdin)
	}
	b.removeLater()

	b.run("a profile of your own, with the prompt on stdin", func(b box) {
		got := run(b, `echo $GREETING; cat ~/.shell/seed ~/.shell/NOTES.md; `+curl+` -o /dev/null -w '%{http_code}\n' `+echoURL+`/get
			printf '\033]0;title\a\n'; touch new; echo 'API Error: 429 rate_limit_error'; exit 7`, "--agent", "shell", "--network", "allowlist")
		b.contains(got.Stdout, "hello\nseeded", `branch "fix"`, "Allowed: echo.example.com", "200\n", `\x1b]0;title\a`, "failed with status 7 (rate limit: ", "1 change")
		if got.Status != 7 || strings.Contains(got.Output(), "\x1b") {
			b.Errorf("got %+v", got)
		}
		b.contains(b.ok(b.Cage(b.bounded(), "list", "--repo", b.url())), "Failed (rate limit: ", "1 change")
		b.fails(run(b, "true", "--network", "open"), "does not match --network")
		b.fails(run(b, "true", "--continue"), "no command for that")
	})

	b.run("a timeout ends the agent and its children", func(b box) {
		if got := run(b, "sleep 4321 & wait", "--timeout", "1s"); got.Status != 124 || !strings.Contains(got.Stdout, "timed out after 1s") {
			b.Errorf("got %+v", got)
		}
		b.do("pgrep -fx 'sleep 4321' || status=$?; test $status = 1")
	})

	b.run("it survives the terminal, and stops when done", func(b box) {
		const script = "echo started; until [ -e /tmp/go ]; do sleep 0.2; done; git add . && git commit -qm Overnight && git push -q"
		term := b.terminal(b.command("run", script, "--stop-when-done"))
		term.expect("started")
		b.must(term.cmd.Process.Kill())
		b.awaitListed(func(l listed) bool { return l.Agent.State == report.AgentWorking })
		b.do("touch /tmp/go")
		b.awaitListed(func(l listed) bool { return l.State == "Suspended" && l.Agent.State == report.AgentFinished })

		b.contains(b.ok(b.cage("logs", "--agent")), "started", "The agent finished", " Overnight")
		b.awaitListed(func(l listed) bool { return l.State == "Suspended" })
	})

	b.run("a detached run that is cut off says so", func(b box) {
		b.ok(run(b, "echo going; sleep 600", "--detach"))
		b.awaitListed(func(l listed) bool { return l.Agent.State == report.AgentWorking })
		b.ok(b.cage("stop"))
		b.awaitListed(func(l listed) bool {
			return l.Agent.State == report.AgentFailed && strings.HasPrefix(l.Agent.Reason, "interrupted")
		})
	})
}
