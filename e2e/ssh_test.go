//go:build e2e

package e2e

import (
	"bufio"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/net/proxy"
	"k8s.io/client-go/tools/clientcmd"

	"cage.dev/cage/e2e/rig"
)

// laptop is someone who holds only the role cage-user, with OpenSSH set up by cage.
type laptop struct {
	box
	// dir is their home folder. Its name is short enough for Unix sockets, and awkward.
	dir string
}

func (b box) newLaptop() laptop {
	dir, err := os.MkdirTemp("", "l 'p")
	b.must(err)
	b.Cleanup(func() { os.RemoveAll(dir) })
	l, user := laptop{b, dir}, mark()
	b.ok(b.kubectl("create", "rolebinding", user, "--clusterrole=cage-user", "--user="+user))
	b.Cleanup(func() { b.kubectl("delete", "rolebinding", user) })
	config, err := clientcmd.LoadFromFile(b.ok(b.Cage(b.bounded(), "status", "--kubeconfig")))
	b.must(err)
	for _, login := range config.AuthInfos {
		login.Impersonate = user
	}
	b.must(clientcmd.WriteToFile(*config, l.path("kubeconfig")))
	b.must(os.Mkdir(l.path(".ssh"), 0o700))
	b.must(os.WriteFile(l.path(".ssh/config"), []byte("Host *\n  ForwardAgent yes\n  SendEnv *\n  BatchMode yes\n"), 0o600))
	b.eventually(func() error { return l.cageOwn("-I", "team", "connect", "--context", config.CurrentContext).Err() })
	b.fails(l.cageOwn("-I", "team", "auth", "list"), "ask an administrator")
	b.ok(l.cageOwn("-I", "team", "ssh-config", "--install"))
	return l
}

func (l laptop) path(name string) string { return filepath.Join(l.dir, name) }

func (l laptop) cageOwn(args ...string) rig.Result {
	cmd := exec.CommandContext(l.bounded(), filepath.Join(l.Bin, "cage"), args...)
	cmd.Dir, cmd.Env = l.dir, []string{"HOME=" + l.dir, "KUBECONFIG=" + l.path("kubeconfig"), "CAGE_HOME=" + l.path("100%h")}
	return rig.Run(cmd, "")
}

// openssh is one of its clients, with none of cage's variables, as an editor starts it.
func (l laptop) openssh(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.bounded(), program, append([]string{"-F", l.path(".ssh/config")}, args...)...)
	cmd.Dir, cmd.Env = l.dir, []string{"PATH=/usr/bin:/bin", "TERM=xterm", "SSH_AUTH_SOCK=" + l.path("agent"), "GH_TOKEN=from-the-laptop"}
	return cmd
}

func (l laptop) ssh(args ...string) rig.Result { return rig.Run(l.openssh("ssh", args...), "") }

// background starts a program, and returns its first line and the way to end it.
func (l laptop) background(cmd *exec.Cmd) (line string, end func()) {
	out, err := cmd.StdoutPipe()
	l.must(errors.Join(err, cmd.Start()))
	end = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	l.Cleanup(end)
	return strings.TrimSpace(l.readLine(bufio.NewReader(out))), end
}

func TestSSH(t *testing.T) {
	b := newRepo(t)
	b = b.on("Feat/"+mark()).create("--agent", "none")
	own := b.newLaptop()
	var host string
	for line := range strings.Lines(b.ok(own.cageOwn("-I", "team", "--repo", b.url(), "ssh-config", "--hosts"))) {
		host = strings.Fields(line)[0]
	}
	b.same("the host", host, b.name()+".team.cage")
	run := func(name string, test func(laptop)) { b.run(name, func(b box) { test(laptop{b, own.dir}) }) }

	run("a command has the agent's environment, its streams and its status", func(l laptop) {
		got := rig.Run(l.openssh("ssh", b.branch+".cage", "cat; pwd; id -u; echo $GH_TOKEN >&2; git ls-remote -q --exit-code >/dev/null && exit 42"), "in\n")
		l.same("the result", got, rig.Result{Stdout: "in\n/workspace\n1000\n", Stderr: l.do("echo $GH_TOKEN") + "\n", Status: 42})
		l.fails(l.ssh(mark()+".cage", "true"), "no sandbox named", "ssh-config --hosts")
	})

	run("a shell has a terminal that resizes", func(l laptop) {
		term := l.terminal(l.openssh("ssh", host))
		term.expect("/workspace")
		term.send("while sleep 0.1; do stty size; done\r")
		term.expect("40 120")
		term.resize(50, 160)
		term.expect("50 160")
		l.must(term.cmd.Process.Kill())
		_ = term.cmd.Wait()
	})

	run("a command with no terminal of its own cannot ask the laptop's for the clipboard", func(l laptop) {
		const script = `printf '<\e]52;c;?\a\e[1m>'`
		cmd := l.openssh("ssh", host, script)
		l.terminal(cmd).expect("<\x1b[1m>")
		l.must(cmd.Wait())
		l.same("what a pipe got", l.ok(l.ssh(host, script)), "<\x1b]52;c;?\a\x1b[1m>")
	})

	run("sftp and scp carry files", func(l laptop) {
		data := strings.Repeat("\x00\xff\r\n"+mark(), 1<<18)
		l.must(os.WriteFile(l.path("sent"), []byte(data), 0o600))
		l.ok(rig.Run(l.openssh("sftp", "-b", "-", host), "put sent\nrename sent moved\n"))
		l.ok(rig.Run(l.openssh("scp", "-s", host+":/home/agent/moved", "back"), ""))
		if back, err := os.ReadFile(l.path("back")); err != nil || string(back) != data {
			l.Errorf("%d of %d bytes came back: %v", len(back), len(data), err)
		}
	})

	run("local and dynamic forwarding reach the sandbox, and stay behind the firewall", func(l laptop) {
		// An address on loopback that is this test's alone.
		socksAt := fmt.Sprintf("127.%d.%d.%d:1080", 64+rand.IntN(64), rand.IntN(256), 1+rand.IntN(254))
		const serve = `mkdir /tmp/site && echo -n served >/tmp/site/page && exec python3 -u -m http.server -b 127.0.0.1 -d /tmp/site 8000`
		_, end := l.background(l.openssh("ssh", "-tt", "-L", l.path("local")+":localhost:8000", "-D", socksAt, host, serve))
		defer end()
		get := func(url string, dial func(network, address string) (net.Conn, error)) string {
			resp, err := (&http.Client{Timeout: waitLimit, Transport: &http.Transport{Dial: dial, DisableKeepAlives: true}}).Get(url)
			l.must(err)
			defer resp.Body.Close()
			body, err := io.ReadAll(resp.Body)
			l.must(err)
			return string(body)
		}
		socks, err := proxy.SOCKS5("tcp", socksAt, nil, proxy.Direct)
		l.must(err)
		l.same("by -L", get("http://localhost/page", func(_, _ string) (net.Conn, error) { return net.Dial("unix", l.path("local")) }), "served")
		l.same("by -D", get("http://localhost:8000/page", socks.Dial), "served")
		passed, pasted := mark(), mark()
		get("http://echo.example.com/anything/"+passed, socks.Dial)
		l.arrived(passed)
		l.contains(get("http://pastebin.com/"+pasted, socks.Dial), "network.blocklist")
		l.neverArrived(pasted)
	})

	run("the ssh agent stays on the laptop", testSSHAgentStays(host))

	run("nothing is left running, and a stopped sandbox stays stopped", func(l laptop) {
		l.eventually(func() error {
			return l.sh(`pgrep -af 'cage-agent ss[h]|http[.]server|bash -[l]' || status=$?; test $status = 1`).Err()
		})
		l.ok(l.kubectl("patch", "agentsandbox", l.name(), "--type=merge", "-p", `{"spec":{"suspended":true}}`))
		l.fails(l.ssh(host, "true"), "is stopped")
	})
}

func testSSHAgentStays(host string) func(laptop) {
	return func(l laptop) {
		sshAgent := exec.CommandContext(l.bounded(), "ssh-agent", "-D", "-a", l.path("agent"))
		sshAgent.Env = []string{}
		l.background(sshAgent)
		conn, err := net.Dial("unix", l.path("agent"))
		l.must(err)
		defer conn.Close()
		keys := agent.NewClient(conn)
		_, key, _ := ed25519.GenerateKey(nil)
		l.must(keys.Add(agent.AddedKey{PrivateKey: key}))
		held := func() int {
			list, err := keys.List()
			l.must(err)
			return len(list)
		}

		// It asks the ssh agent at each place, a socket or a port, to drop its keys.
		const empty = `python3 -c '
import socket, sys
for place in sys.argv[1:]:
    s = socket.socket(socket.AF_INET if place.isdigit() else socket.AF_UNIX)
    if s.connect_ex(("127.0.0.1", int(place)) if place.isdigit() else place) == 0:
        s.send(bytes([0, 0, 0, 1, 19])); s.recv(5); print("reached", place)
print("tried")' `
		got := l.ssh("-A", "-o", "IdentityAgent=SSH_AUTH_SOCK", "-R", "/tmp/offered:"+l.path("agent"), "-R", "8022:"+l.path("agent"),
			host, empty+"$SSH_AUTH_SOCK /tmp/offered 8022")
		l.same("what the sandbox reached", l.ok(got), "tried")
		l.contains(got.Stderr, "ssh.agent-forwarding", "ssh.remote-forwarding")
		l.same("with ForwardAgent in the configuration", l.ok(l.ssh(host, empty+"$SSH_AUTH_SOCK")), "tried")
		l.same("the keys left", held(), 1)

		// The control: the test itself carries the agent to the sandbox, and the same script empties it.
		carried, err := net.Dial("unix", l.path("agent"))
		l.must(err)
		socket, err := carried.(*net.UnixConn).File()
		l.must(errors.Join(err, carried.Close()))
		defer socket.Close()
		bridge := l.openssh("ssh", host, "exec nc -lU /tmp/offered")
		bridge.Stdin, bridge.Stdout = socket, socket
		l.must(bridge.Start())
		defer func() { _, _ = bridge.Process.Kill(), bridge.Wait() }()
		l.eventually(func() error { return l.sh(`[[ $(%s /tmp/offered) == reached* ]]`, empty).Err() })
		l.same("the keys left after the control", held(), 0)
	}
}
