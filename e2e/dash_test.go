//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/sites"
)

// dashboard is a bare cage in a real terminal of 80 by 24.
type dashboard struct {
	box
	rig.Screen
	// desktop is a file that gets the arguments of notify-send and xdg-open.
	desktop string
}

func (b box) dashboard(env ...string) dashboard {
	dir, err := os.MkdirTemp("", "dash") // Short, since it holds a socket.
	b.must(err)
	for _, program := range []string{"notify-send", "xdg-open"} {
		b.must(os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\necho \"$@\" >>"+dir+"/desktop\n"), 0o755))
	}
	cmd := b.Command(b.bounded(), "--repo", b.url())
	cmd.Env = append(append(cmd.Env, "PATH="+dir+":"+os.Getenv("PATH")), env...)
	screen, err := rig.NewScreen(cmd, dir, 80, 24)
	b.must(err)
	b.Cleanup(func() {
		screen.Close()
		b.must(os.RemoveAll(dir))
	})
	return dashboard{b, screen, dir + "/desktop"}
}

// keys presses keys, by tmux's names. Any other word is typed.
func (d dashboard) keys(keys ...string) { d.ok(d.Tmux(append([]string{"send-keys"}, keys...)...)) }

func (d dashboard) shows(patterns ...string) {
	d.Helper()
	d.eventually(func() error {
		text := d.Text()
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
				return fmt.Errorf("want %s on the screen:\n%s", pattern, text)
			}
		}
		return nil
	})
}

func (d dashboard) toldDesktop(text string) {
	d.Helper()
	d.eventually(func() error {
		if told, _ := os.ReadFile(d.desktop); !strings.Contains(string(told), text) {
			return fmt.Errorf("want %q among what the desktop got:\n%s", text, told)
		}
		return nil
	})
}

func TestTheDashboardWithClaudeCode(t *testing.T) {
	b := newRepo(t)
	d := b.dashboard()
	d.shows("There is no sandbox yet")
	b.removeLater()

	// A first prompt whose answer is a question, in Claude Code's own dialog.
	prompt := "task-" + mark()
	b.must(b.World.SetScript(sites.Script{Prompt: prompt, Tool: "AskUserQuestion", Input: `{"questions":[{"question":"Tabs or spaces?","header":"Style",
		"multiSelect":false,"options":[{"label":"Tabs","description":"t"},{"label":"Spaces","description":"s"}]}]}`}))
	term := b.terminal(b.command("create", "--attach", prompt))
	d.shows(`^> asking .* fix +Tabs or spaces\?`, "Task: "+prompt, "1 for you", `1\. Tabs`)
	term.send("\x02d")
	b.must(term.cmd.Wait())
	d.toldDesktop("fix (" + b.repo + ") has a question.")
	b.same("the title and the bell", b.ok(d.Tmux("display", "-p", "#{pane_title} #{window_bell_flag}")), "(1) cage 1")

	answer := mark()
	d.keys("m", answer, "Enter")
	d.shows(`^> done .* fix +` + sites.FinalReply)
	if !b.modelSaw(answer, prompt) {
		t.Error("the answer did not reach the conversation")
	}

	d.keys("Enter")
	d.shows("Ctrl-b d leaves")
	d.keys("C-b", "d")
	d.shows("^> done")

	post := sending(echoURL+"/anything/a", "-d x")
	b.blocked("network.write", `printf 'x\e[2J\e]0;owned\a\n' >a.txt; git add .; git commit -qm A; git push -q; gh pr create -t Titled -b B; `+post)
	d.shows("^> approve 1 .*#[0-9]")
	d.keys("2")
	d.shows(`^\+x\\x1b\[2J\\x1b\]0;owned`)
	d.keys("3")
	d.shows(`1× echo.example.com \(network.write\)`)
	d.keys("4", "o")
	d.shows("Titled")
	d.toldDesktop(b.ownPull().URL)
	d.keys("a")
	d.shows("POST to echo.example.com/anything/a")
	d.keys("s")
	d.shows("fix: allowed to POST")
	b.passes(post)

	d.keys("s", "y")
	d.shows("^> stopped")
	d.keys("q")
	b.eventually(func() error {
		if d.Tmux("has-session").Status == 0 {
			return fmt.Errorf("it is still there:\n%s", d.Text())
		}
		return nil
	})
}

func TestTheDashboardWithCodex(t *testing.T) {
	b := newRepo(t)
	d := b.dashboard("NO_COLOR=1", "XDG_CONFIG_HOME=", b.home(map[string]string{".config/cage/config.yaml": "agent: codex"}))
	b.removeLater()
	d.shows("There is no sandbox yet")
	// hold keeps the model from answering a prompt.
	hold := func() (prompt string, lift func()) {
		prompt = mark()
		obstacle, err := b.World.Obstruct(world.Obstacle{PathPrefix: "/v1/responses", Mentions: prompt})
		b.must(err)
		return prompt, func() { b.must(b.World.Lift(obstacle)) }
	}
	task, lift := hold()
	d.keys("n", b.branch, "Enter", task+strings.Repeat(" and more", 10)+" at last", "Enter")
	d.shows("^> working", "the agent has its task", "^"+task, "more at last")
	if shown := b.ok(d.Tmux("capture-pane", "-p", "-e")); regexp.MustCompile(`\x1b\[([0-9]+;)*(3[0-8]|9[0-7])[;m]`).MatchString(shown) {
		t.Errorf("there is colour: %q", shown)
	}
	d.keys("i")
	d.shows("^> idle .*interrupted by the user")

	// On its terminal, a message waits for the turn to end.
	lift()
	b.terminal(b.command("attach"))
	b.awaitListed(func(l listed) bool { return l.Agent.Run == "" })
	first, lift := hold()
	second := mark()
	d.keys("m", first, "Enter")
	d.shows("^> working .*" + first)
	d.keys("m", second, "Enter")
	d.shows("1 message queued")
	b.neverArrived(second)
	lift()
	d.shows("^> done .*"+sites.FinalReply, "Task: "+second)
	if !b.modelSaw(second, first) {
		t.Error("the messages did not reach one conversation")
	}

	d.keys("/", "nothing-like-it")
	d.shows("Nothing matches")
	d.keys("Escape")
	d.shows("^> done")
	d.keys("?")
	d.shows("interrupt the agent's turn")
}
