//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/report"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/sites"
)

// terminal is a command on a real pseudo-terminal.
type terminal struct {
	box
	cmd      *exec.Cmd
	keyboard *os.File
	device   *os.File
	mu       sync.Mutex
	shown    strings.Builder
}

func (b box) terminal(cmd *exec.Cmd) *terminal {
	b.Helper()
	keyboard, device, err := pty.Open()
	b.must(err)
	b.Cleanup(func() { _, _ = keyboard.Close(), device.Close() })
	term := &terminal{box: b, cmd: cmd, keyboard: keyboard, device: device}
	term.resize(40, 120)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	b.must(cmd.Start())
	go func() { _, _ = io.Copy(term, keyboard) }()
	return term
}

func (t *terminal) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.shown.Write(p)
}

func (t *terminal) resize(rows, columns uint16) {
	t.must(pty.Setsize(t.keyboard, &pty.Winsize{Rows: rows, Cols: columns}))
}

func (t *terminal) send(keys string) {
	_, err := t.keyboard.WriteString(keys)
	t.must(err)
}

// expect waits until the terminal has shown text.
func (t *terminal) expect(text string) {
	t.Helper()
	t.eventually(func() error {
		t.mu.Lock()
		defer t.mu.Unlock()
		if shown := t.shown.String(); !strings.Contains(shown, text) {
			return fmt.Errorf("want %q on the terminal:\n%q", text, shown)
		}
		return nil
	})
}

// raw reports whether the terminal has stopped echoing.
func (t *terminal) raw() bool {
	state, err := unix.IoctlGetTermios(int(t.device.Fd()), unix.TCGETS)
	t.must(err)
	return state.Lflag&unix.ECHO == 0
}

// start starts a command that runs until it is interrupted, and returns its stdout.
func (b box) start(cmd *exec.Cmd) *bufio.Reader {
	b.Helper()
	out, err := cmd.StdoutPipe()
	b.must(errors.Join(err, cmd.Start()))
	b.Cleanup(func() {
		if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); err != nil {
			b.Errorf("after Ctrl-C, %v ended with: %v", cmd.Args, err)
		}
	})
	return bufio.NewReader(out)
}

// through makes a shell start a command, with redirections.
func through(cmd *exec.Cmd, redirections string) *exec.Cmd {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `exec "$@" ` + redirections, "-"}, cmd.Args...)
	return cmd
}

func (b box) readLine(r *bufio.Reader) string {
	b.Helper()
	line, err := r.ReadString('\n')
	b.must(err)
	return line
}

func TestUsingASandbox(t *testing.T) {
	b := newBox(t, "--agent", "none", "--cpu", "1", "--memory", "512Mi")

	b.run("exec passes arguments, streams and status", func(b box) {
		data := strings.Repeat("\x00\xff\r\n", 1<<18)
		got := rig.Run(b.command("exec", "--", "sh", "-c", `cat; printf %s "$0" >&2; exit 42`, "a b;$(c)"), data)
		if got.Stdout != data || got.Stderr != "a b;$(c)" || got.Status != 42 {
			b.Errorf("got %d of %d bytes, stderr %q, status %d", len(got.Stdout), len(data), got.Stderr, got.Status)
		}
		if got := b.cage("exec", "--", "no-such-program"); got.Status != 127 {
			b.Errorf("a missing program gave %+v", got)
		}
	})

	b.run("attach is a terminal, and detaching leaves the agent running", func(b box) {
		term := b.terminal(b.command("attach")) // With no agent it opens a shell.
		term.expect("/workspace")
		term.send("note=kept; until [ -e /tmp/go ]; do stty size; sleep 0.5; done; echo $note-running\r")
		term.expect("39 120") // tmux keeps one row for itself.
		term.resize(50, 160)
		term.expect("49 160")
		if !term.raw() {
			b.Error("the terminal is not raw while attached")
		}
		term.send("\x02d")
		if err := term.cmd.Wait(); err != nil || term.raw() {
			b.Errorf("after detaching: %v; still raw: %v", err, term.raw())
		}
		b.do("touch /tmp/go")
		again := b.terminal(b.command("attach"))
		again.expect("kept-running")
		again.send("exit\r")
		b.must(again.cmd.Wait())
		b.fails(b.cage("attach"), "needs a terminal")
	})

	b.run("shell has the whole terminal", func(b box) {
		term := b.terminal(b.command("shell"))
		term.expect("/workspace")
		term.send("stty size; command -v gh; exit 3\r")
		term.expect("40 120")
		term.expect(layout.KitBinDir + "/gh")
		if _ = term.cmd.Wait(); term.cmd.ProcessState.ExitCode() != 3 {
			b.Errorf("shell ended with %v", term.cmd.ProcessState)
		}
	})

	b.run("no terminal gets a request for the clipboard, and a pipe does", func(b box) {
		const request = "\x1b]52;c;?\a"
		const script = `printf '<\e]52;c;?\a\e[1m>'`
		for _, cmd := range []*exec.Cmd{
			b.command("exec", "--", "bash", "-c", script),
			through(b.command("exec", "--", "bash", "-c", script), "</dev/null"),
			through(b.command("exec", "--", "bash", "-c", script+" >&2"), ">/dev/null </dev/null"),
		} {
			b.terminal(cmd).expect("<\x1b[1m>")
			b.must(cmd.Wait())
		}
		term := b.terminal(b.command("attach"))
		term.expect("/workspace")
		term.send(script + ` >"$(tmux display -p '#{client_tty}')"` + "\r") // Past tmux.
		term.expect("<\x1b[1m>")
		term.send("exit\r")
		b.must(term.cmd.Wait())
		b.contains(b.do("%s", script), request)
	})

	b.run("port-forward outlives a refused connection", func(b box) {
		address := strings.Fields(b.readLine(b.start(b.command("port-forward", "0:8000"))))[1]
		get := func() error {
			resp, err := (&http.Client{Timeout: waitLimit}).Get("http://" + address + "/served.txt")
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			body, err := io.ReadAll(resp.Body)
			b.contains(string(body), "from inside")
			return err
		}
		if !strings.HasPrefix(address, "127.0.0.1:") || get() == nil {
			b.Fatalf("it listens on %s, or answered with no server", address)
		}
		b.do("cd /tmp; echo from inside >served.txt; setsid -f python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1")
		b.eventually(get)
	})

	b.run("logs follows, and list counts", func(b box) {
		paste := func() string {
			path := "/" + mark()
			b.fails(b.sh("%s https://%s%s", curl, world.PasteHost, path))
			return path
		}
		before := paste()
		b.do("%s %s/get", curl, echoURL)
		log := b.start(b.command("logs", "-f", "--denied"))
		b.contains(b.readLine(log), "refused", before, "network.blocklist")
		after := paste()
		b.contains(b.readLine(log), after)
		b.eventually(func() error {
			var listed []struct {
				Branch, Repo, State string
				Refusals            int
			}
			b.must(json.Unmarshal([]byte(b.ok(b.Cage(b.bounded(), "list", "--json", "--repo", b.url()))), &listed))
			if got, want := fmt.Sprint(listed), "[{fix "+b.url()+" Ready 2}]"; got != want {
				return fmt.Errorf("list gives %s, want %s", got, want)
			}
			return nil
		})
	})

	b.run("PID 1 reaps orphans", func(b box) {
		b.do("for i in $(seq 50); do (true &) ; done")
		b.eventually(func() error { return b.sh(`states=$(ps -eo stat) && test "${states#*Z}" = "$states"`).Err() })
	})

	b.run("CPU, memory and processes are limited", func(b box) {
		limits := b.do("cd /sys/fs/cgroup; cat cpu.max memory.max 2>/dev/null || cat cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes")
		b.contains(limits, "100000", "536870912")
		if got := b.sh(`python3 -c 'b"x" * (1 << 30)'; true`); got.Status != 137 {
			b.Errorf("using 1 GiB gave %+v", got)
		}
		uid := b.ok(b.kubectl("get", "pod", b.name(), "-o", "jsonpath={.metadata.uid}"))
		b.contains(b.ok(rig.Run(exec.Command("find", "/sys/fs/cgroup", "-ignore_readdir_race", "-path", "*/pod"+uid+"/pids.max", "-exec", "cat", "{}", ";"), "")), "4096")
	})
}

func TestARestartResumesTheConversationLastOpen(t *testing.T) {
	b := newBox(t)
	first, second := b.task("true"), b.task("true")
	b.ok(b.cage("run", first))
	term := b.terminal(b.command("attach"))
	term.expect(sites.FinalReply)
	const record = "~/.cage/conversation-claude"
	before := b.do("cat " + record)
	term.ask("/clear", func() bool { return b.do("cat "+record) != before })
	term.ask(second, func() bool { return b.modelSaw(second) })
	b.eventually(func() error {
		return b.sh("grep -l %s ~/.claude/projects/*/$(cat %s).jsonl", sites.FinalReply, record).Err()
	})

	b.ok(b.cage("stop"))
	term, typed := b.terminal(b.command("attach")), mark()
	term.expect(sites.FinalReply)
	term.ask(typed, func() bool { return b.modelSaw(typed) })

	// A home folder from before the hook has the first conversation on record.
	b.do("tmux kill-server; printf %s >%s; touch -d yesterday %[2]s", before, record)
	next := mark()
	b.awaitListed(func(l listed) bool { return l.Agent.State == report.AgentIdle })
	b.ok(b.cage("run", "--continue", next))
	for what, text := range map[string]string{"attach": typed, "run --continue": next} {
		if !b.modelSaw(text, second) || b.modelSaw(text, first) {
			t.Errorf("%s did not go on with the conversation from after /clear", what)
		}
	}

	// What the agent keeps in its home folder is no unsaved work, and a clone in /tmp is.
	b.do("git clone -q . /tmp/clone; touch /tmp/clone/new")
	b.fails(b.cage("delete"), "uncommitted in /tmp/clone: ?? new")
	b.do("rm /tmp/clone/new")
	b.ok(b.cage("delete"))
}

func TestTheOperatorHasLeastPrivilege(t *testing.T) {
	b := newRepo(t)
	for request, want := range map[string]string{
		"create pods": "yes", "create pods --subresource=exec": "no", "get pods --subresource=log": "no",
		"delete secrets": "no", "patch agentsandboxes": "no", "create rolebindings": "no", "get nodes": "no",
	} {
		args := append([]string{"auth", "can-i", "--as=system:serviceaccount:cage-system:cage-operator"}, strings.Fields(request)...)
		if got := strings.TrimSpace(b.kubectl(args...).Stdout); got != want {
			t.Errorf("can the operator %s? %q, want %q", request, got, want)
		}
	}
	b.create()
	b.fails(b.kubectl("delete", "pvc", b.name(), "--dry-run=server", "--as=system:serviceaccount:cage-system:cage-operator"), "may delete only volumes")
}
