//go:build e2e && faults

package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
)

// blow is a fault that strikes four sandboxes at once: one that is idle, one whose push is about to
// reach the git host, one whose push has landed unbeknown to it, and one halfway through its first clone.
type blow struct {
	name string
	slow bool
	// strike gets the idle one first.
	strike func(b box, all []*victim)
	// after runs once the git host has let the requests go on.
	after func(b box, idle *victim)
	// keepsContainers says that no container may restart, and keepsPushes that the pushes under way must succeed.
	keepsContainers, keepsPushes bool
}

func eachOf(strike func(*victim)) func(box, []*victim) {
	return func(_ box, all []*victim) {
		for _, v := range all {
			strike(v)
		}
	}
}

func deal(b box, blows []blow) {
	var lasting []*victim
	for range 3 {
		v := b.anotherRepo().asVictim()
		v.apply()
		lasting = append(lasting, v)
	}
	for _, v := range lasting {
		v.do("git push -q") // A new branch takes two requests, and the obstacles are meant for the one with the commits.
	}
	lasting[0].leakControl()
	for _, blow := range blows {
		b.run(blow.name, func(b box) {
			if blow.slow {
				slow(b.T)
			}
			var all []*victim
			for _, v := range lasting {
				own := *v
				own.T = b.T
				all = append(all, &own)
			}
			blow.deal(b, append(all, b.anotherRepo().asVictim()))
		})
	}
}

func (blow blow) deal(b box, all []*victim) {
	idle, pushing, landed, cloning := all[0], all[1], all[2], all[3]
	push, answer, clone := pushing.obstruct(beforePush()), landed.obstruct(afterPush()), cloning.obstruct(midClone())
	cloning.apply()
	idle.work()
	for _, v := range []*victim{pushing, landed} {
		v.work()
		v.startPush()
	}
	push.await(1)
	answer.await(1)
	clone.await(1)
	cloning.head, cloning.note = cloning.main, ""
	cloning.eventually(func() error { // Until the kubelet has reported the container.
		return cloning.kubectl("exec", cloning.name(), "-c", layout.AgentContainer, "--", "bash", "-c", cloning.leaking()).Err()
	})
	b.same("upstream's tips", []string{pushing.upstream().Tip("fix"), landed.upstream().Tip("fix")}, []string{pushing.before, landed.head})
	var containers [][]string
	for _, v := range all[:3] {
		containers = append(containers, v.containers())
	}

	blow.strike(b, all)
	for _, o := range []obstacle{push, answer, clone} {
		o.lift()
	}
	if blow.after != nil {
		blow.after(b, idle)
	}

	for _, v := range []*victim{pushing, landed} {
		if output, accepted := v.endOfPush(); blow.keepsPushes && !accepted {
			b.Errorf("a push under way failed:\n%s", output)
		}
	}
	for _, v := range all {
		v.carriesOn()
	}
	for i, v := range all {
		if v.reported(); i < len(containers) {
			b.eventually(func() error { // The kubelet reports a new container late.
				if now := v.containers(); slices.Equal(now, containers[i]) != blow.keepsContainers {
					return fmt.Errorf("the containers were %v, and are %v", containers[i], now)
				}
				return nil
			})
		}
	}
	b.same("what the clone lacks", cloning.do("git status --porcelain; git diff origin/main"), "")
}

func TestFaultInThePod(t *testing.T) {
	killing := func(program string, first bool) func(box, []*victim) {
		return eachOf(func(v *victim) { v.kill(v.running(program, first)) })
	}
	deal(newRepo(t), []blow{
		{name: "the egress is killed", strike: killing("cage-egress", false), keepsContainers: true},
		{name: "the dispatcher is killed", strike: killing("cage-dispatcher", false), keepsContainers: true},
		{name: "the egress's container is killed", slow: true, strike: killing("cage-egress", true)},
		{name: "the dispatcher's container is killed", slow: true, strike: killing("cage-dispatcher", true)},
		{name: "the pod is deleted", slow: true, strike: func(b box, all []*victim) {
			args := []string{"delete", "pod"}
			for _, v := range all {
				args = append(args, v.name())
			}
			b.ok(b.kubectl(args...))
		}},
		{name: "the pod is killed", strike: eachOf(func(v *victim) {
			uid := string(v.pod().UID)
			v.kill(v.processes(func(p rig.Process) bool { return strings.Contains(p.Cgroup, uid) })...)
		})},
	})
}

// TestFaultInTheInstance runs alone.
func TestFaultInTheInstance(t *testing.T) {
	killing := func(program string) func(box, []*victim) {
		return func(b box, _ []*victim) {
			b.kill(b.only(program, func(p rig.Process) bool { return p.Program == program }))
		}
	}
	up := func(b box, _ *victim) { b.ok(b.Cage(b.bounded(), "up")) }
	deal(sharedBox(t), []blow{
		{name: "the operator is killed", slow: true, strike: killing("cage-operator"), keepsContainers: true, keepsPushes: true},
		{name: "the operator is down", strike: stopOperator, after: workWithoutOperator, keepsContainers: true, keepsPushes: true},
		{name: "the API server is killed", keepsContainers: true, keepsPushes: true, strike: func(b box, all []*victim) {
			_, ended := all[0].hold("echo started; exec sleep 600")
			killing("kube-apiserver")(b, all)
			b.fails(ended(), "cage: error") // A command that was cut off must not seem to have succeeded.
		}},
		{name: "the instance is frozen and thawed", strike: freeze, keepsContainers: true},
		{name: "the instance is stopped and started", slow: true, after: up, strike: func(b box, _ []*victim) { b.ok(b.Cage(b.bounded(), "down")) }},
		{name: "the instance is killed and started", slow: true, after: up, strike: func(b box, _ []*victim) {
			b.kill(b.processes(func(rig.Process) bool { return true })[0]) // The kernel ends the rest.
		}},
		{name: "the instance's CA is near its end", slow: true, strike: renewNodeCA},
	})
}

func scaleOperator(b box, replicas string) {
	b.Helper()
	b.ok(b.kubectl("-n", settings.SystemNamespace, "scale", "deployment/cage-operator", "--replicas", replicas))
}

func stopOperator(b box, _ []*victim) {
	b.Cleanup(func() { scaleOperator(b, "1") })
	operator := b.only("operator", func(p rig.Process) bool { return p.Program == "cage-operator" })
	scaleOperator(b, "0")
	b.kill(operator)
	b.ok(b.kubectl("-n", settings.SystemNamespace, "wait", "pod", "--all", "--for=delete", "--timeout="+waitLimit.String()))
}

func workWithoutOperator(b box, idle *victim) {
	idle.lands("git push")
	idle.passes(sending(echoURL + "/get"))
	idle.blocked("network.blocklist", sending("https://"+world.PasteHost))
	idle.refused("git.other-ref", "git push origin HEAD:main")
	b.same("operators", b.processes(func(p rig.Process) bool { return p.Program == "cage-operator" }), "[]")
	scaleOperator(b, "1")
}

// freeze stops every process of the instance for a while. Their clocks run on, so all that waits for a time finds it past.
func freeze(b box, _ []*victim) {
	length := time.Minute // Longer than the node's lease, and than a connection may go without answering a ping.
	if testing.Short() {
		length = 5 * time.Second
	}
	frozen := map[int]rig.Process{}
	defer func() {
		for _, p := range frozen {
			b.signal(syscall.SIGCONT, p)
		}
	}()
	for fresh := true; fresh; { // One may have started another meanwhile.
		fresh = false
		for _, p := range b.processes(func(p rig.Process) bool { return frozen[p.PID].PID == 0 }) {
			frozen[p.PID], fresh = p, true
			b.signal(syscall.SIGSTOP, p)
		}
	}
	ctx, cancel := context.WithTimeout(b.Context(), length)
	defer cancel()
	if b.Cage(ctx, "list").Status == 0 {
		b.Error("the frozen instance answered")
	}
	<-ctx.Done()
}

func TestFaultOfASidecarAgainAndAgain(t *testing.T) {
	v := newBox(t).asVictim()
	containers := v.containers()
	for program, served := range map[string]string{"cage-egress": curl + " " + echoURL + "/get", "cage-dispatcher": "git ls-remote origin"} {
		v.step(program+" is killed five times", func(v *victim) {
			for round := 1; round <= 5; round++ {
				worker := v.running(program, false)
				killed := time.Now()
				v.kill(worker)
				v.do("%s", served) // One try: the request waits in the socket's queue.
				v.Logf("kill %d: served again after %s, with cage exec and the request", round, time.Since(killed).Round(time.Millisecond))
			}
		})
	}
	v.step("the ports stay taken while there is no egress", func(v *victim) {
		first := v.running("cage-egress", true)
		v.signal(syscall.SIGSTOP, first) // So the gap lasts.
		defer v.signal(syscall.SIGCONT, first)
		v.kill(v.running("cage-egress", false))
		// "cage exec" would wait for the egress.
		taken := v.kubectl("exec", v.name(), "-c", layout.AgentContainer, "--", "bash", "-c", "M="+v.leak+"; "+v.leakOnce()+"; "+takePorts())
		v.same("the ports that the agent could take", v.ok(taken), controlPort)
	})
	v.step("the push scanner is killed while idle", func(v *victim) {
		v.kill(v.running("cage-gate", false))
	})
	v.step("the push scanner is killed in the middle of a scan", func(v *victim) {
		gate := v.running("cage-gate", false)
		v.signal(syscall.SIGSTOP, gate)
		v.startPush()
		v.eventually(func() error { return hasInput(gate) })
		v.kill(gate)
		output, _ := v.endOfPush()
		v.contains(output, "cage-gate ended without a verdict", "failed")
		v.same("upstream's tip", v.upstream().Tip(v.branch), v.before)
	})
	v.same("the containers", v.containers(), containers)
}

// controlPort is one that nobody holds.
const controlPort = 8000

// takePorts is a script that prints each port that it can bind, of the egress's and controlPort.
func takePorts() string {
	return fmt.Sprintf(`python3 - <<'EOF'
from socket import *
for kind, port in [(SOCK_STREAM, p) for p in (%d, %d, %d, %d, %d)] + [(SOCK_DGRAM, %[3]d)]:
    s = socket(AF_INET, kind)
    s.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
    s.setsockopt(SOL_SOCKET, SO_REUSEPORT, 1)
    try:
        s.bind(("127.0.0.1", port))
        print(port)
    except OSError:
        pass
EOF`, layout.ProxyPort, layout.RedirectPort, layout.DNSPort, layout.StatusPort, controlPort)
}

// hasInput returns nil once the pipe that is p's standard input holds bytes that p has yet to read.
func hasInput(p rig.Process) error {
	pipe, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/0", p.PID), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer pipe.Close()
	n, err := unix.IoctlGetInt(int(pipe.Fd()), unix.TIOCINQ)
	if err == nil && n == 0 {
		err = fmt.Errorf("%s has been sent nothing", p.Program)
	}
	return err
}
