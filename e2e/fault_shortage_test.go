//go:build e2e && faults

package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/e2e/rig"
)

// useUpProcesses starts threads up to the pod's limit, and takes each that falls free until its input ends.
// At the limit it makes 12 uploads at once, which the egress must serve with the threads that it has.
const useUpProcesses = `
import os, select, socket, sys, threading
threading.stack_size(64 << 10)
def fill():
    while threading.active_count() < 5000:
        try:
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        except RuntimeError:
            return
    sys.exit("the pod has no limit")
fill()
body = b"a line\n" * 200000
conns = [socket.create_connection(("echo.example.com", 80)) for _ in range(12)]
for c in conns:
    c.sendall(b"POST /discard HTTP/1.0\r\nHost: echo.example.com\r\nContent-Length: %d\r\n\r\n" % len(body) + body[:-1])
for c in conns:
    c.sendall(body[-1:])
assert all(c.recv(12)[9:10] == b"2" for c in conns)
print("holding", flush=True)
while not select.select([0], [], [], 0.02)[0]:
    fill()
os._exit(0)`

// useUpConnections holds more connections than the egress takes, until its input ends.
const useUpConnections = `
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
conns = [socket.create_connection(("127.0.0.1", int(sys.argv[1]))) for _ in range(1100)]
for c in conns:
    c.sendall(b"POST http://cage.invalid/scan HTTP/1.1\r\nHost: cage.invalid\r\nContent-Length: 0\r\n\r\n")
print("holding", flush=True)
sys.stdin.read()`

// occupy runs one of those programs until it holds all that it can, and returns the function that ends it.
func (v *victim) occupy(program string) (release func()) {
	v.Helper()
	cmd := v.command("exec", "--", "python3", "-c", program, strconv.Itoa(layout.ProxyPort))
	cmd.Stderr = v.Output()
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	v.must(errors.Join(inErr, outErr, cmd.Start()))
	release = func() { in.Close(); _, _ = io.Copy(io.Discard, out); _ = cmd.Wait() }
	v.Cleanup(release)
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "holding\n" {
		v.Fatalf("the program said %q, %v", line, err)
	}
	return release
}

func (v *victim) workers() []int {
	return []int{v.running("cage-egress", false).PID, v.running("cage-dispatcher", false).PID}
}

func TestFaultOfAGreedyAgent(t *testing.T) {
	v := newBox(t).asVictim()
	neighbour := v.anotherRepo().create()
	containers, workers := v.containers(), v.workers()
	v.lacks(v.ok(v.cage("describe")), "Ran out of")
	othersCarryOn := func(v *victim) {
		neighbour.T = v.T
		neighbour.lands("git commit -q --allow-empty -m Meanwhile; git push")
		v.same("the sidecars' workers", v.workers(), workers)
	}

	v.step("connections", func(v *victim) {
		defer v.occupy(useUpConnections)()
		v.awaitShortage(report.Connections, true)
		v.describes("connections now, since")
		othersCarryOn(v)
	})
	v.step("processes", func(v *victim) {
		// With the container's first process stopped, nothing ends the program at the limit.
		init := v.running("cage-agent", true, "init")
		v.signal(syscall.SIGSTOP, init)
		defer v.signal(syscall.SIGCONT, init)
		defer v.occupy(useUpProcesses)()
		othersCarryOn(v)
		// The agent takes the threads of a dead worker, sooner or later. The container must then keep its ports until there is room.
		first := v.running("cage-egress", true)
		v.eventually(func() error {
			v.kill(v.processes(func(p rig.Process) bool { return p.Cgroup == first.Cgroup && !p.First })...)
			return holds(v.kubectl("logs", v.name(), "-c", layout.EgressContainer), "cannot start the worker")
		})
	})
	v.step("the process that reports on the agent is lost", func(v *victim) {
		v.kill(v.running("cage-agent", false, "watch"))
		v.do("echo more >>README.md")
		v.awaitStatus("two changed files", func(s v1alpha1.AgentSandboxStatus) bool { return s.Agent != nil && s.Agent.Uncommitted == 2 })
	})
	v.same("the containers", v.containers(), containers)

	v.signal(syscall.SIGSTOP, v.running("cage-agent", true, "init"))
	v.occupy(useUpProcesses)
	v.ok(v.cage("delete", "--force")) // Even so.
}

// greedyService takes a quarter of a GiB when it is told to. Its shell outlasts it, as a server's first process does.
const greedyService = `python3 -c '
import socket
server = socket.create_server(("127.0.0.1", 7000))
while not server.accept()[0].recv(1):
    pass
b"x" * (1 << 28)'; exit $?`

func TestFaultOfAGreedyService(t *testing.T) {
	slow(t)
	v := newBox(t).asVictim()
	containers := v.pod().Spec.Containers
	image := containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == layout.AgentContainer })].Image
	v.patch(fmt.Sprintf(`{"services":[{"name":"db","image":%q,"ports":[7000],"command":["sh","-c",%q],"resources":{"limits":{"memory":"64Mi"}}}]}`, image, greedyService))
	v.replacePod()
	v.step("memory", func(v *victim) {
		workers := v.workers()
		v.do("echo >/dev/tcp/127.0.0.1/7000")
		v.awaitStatus("a shortage", func(s v1alpha1.AgentSandboxStatus) bool { return len(s.Shortages) > 0 })
		v.describes(`killed container "service-db", whose limit is 64Mi`)
		v.eventually(func() error { return v.sh(": >/dev/tcp/127.0.0.1/7000").Err() })
		v.same("the sidecars' workers", v.workers(), workers)
	})
}

func TestFaultOfAFullStateVolume(t *testing.T) {
	v := newBox(t, "--disk", "64Mi").asVictim() // The sidecars' volume then has its least size, 1 GiB.
	v.lands("git push -q")                      // So that the mirror is complete, and frees no room later.
	workers := v.workers()
	v.step("the sidecars' volume", func(v *victim) {
		inDispatcher := func(script string) rig.Result {
			return v.kubectl("exec", v.name(), "-c", layout.DispatcherContainer, "--", "sh", "-c", script, layout.StateDir)
		}
		v.fails(inDispatcher(`fallocate -l 1000M "$0/filler" && head -c 48M /dev/zero >>"$0/filler"`), "No space left")
		v.refused("o space left", "git push")
		v.passes("git fetch; " + sending(echoURL+"/get"))
		v.ok(inDispatcher(`rm "$0/filler"`))
	})
	v.same("the sidecars' workers", v.workers(), workers)
}
