//go:build e2e && faults

package e2e

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
)

func TestFaultAtEachStepOfUp(t *testing.T) {
	slow(t)
	t.Parallel()
	r, err := newRig("interrupted")
	b := box{T: t, Rig: r}
	b.must(err)
	host := func(script string) { b.Helper(); b.ok(rig.Run(exec.Command("bash", "-ec", script, r.Home), "")) }
	// The instance's folder is a disk of its own, which the test can fill.
	host(`mkdir -p "$0"; truncate -s 12G "$0.img"; mkfs.ext4 -q -m 0 "$0.img"; mount -o loop "$0.img" "$0"`)
	t.Cleanup(func() {
		b.must(r.Down(context.Background()))
		host(`umount --lazy "$0"; rm "$0.img"`)
		b.must(tearDown(r))
	})
	up := func() *exec.Cmd {
		return b.Command(b.boundedForBuild(), "up", "--driver", "local", "--uplink-netns", sharedBox(t).World.Namespace)
	}

	for _, left := range []string{"0", "1G"} {
		host(`free=$(df --output=avail -B1 "$0" | tail -n 1); fallocate -l $((free - $(numfmt --from=iec ` + left + `))) "$0/filler" || true`)
		b.fails(rig.Run(up(), ""), "MiB free", "make room")
		b.must(os.Remove(filepath.Join(r.Home, "filler")))
	}
	b.ok(b.Cage(b.bounded(), "destroy", "--force"))

	// Each run is interrupted at the first step that no earlier run has reached.
	for reached := map[string]bool{}; ; {
		cmd, interrupted, said := up(), "", ""
		stderr, err := cmd.StderrPipe()
		b.must(err)
		b.must(cmd.Start())
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			said += lines.Text() + "\n"
			if _, step, _ := strings.Cut(lines.Text(), "s] "); step != "" && !reached[step] && interrupted == "" && !strings.HasSuffix(step, "is ready") {
				reached[step], interrupted = true, step
				b.must(cmd.Process.Signal(os.Interrupt))
			}
		}
		if err := cmd.Wait(); interrupted == "" {
			if err != nil || !reached["Starting Kubernetes"] || !reached["Importing the agent image"] || !reached["Trying a sandbox"] {
				logs := rig.Run(exec.Command("bash", "-c", `cd "$0"; tail -n 60 supervisor.log containerd.log`, r.Home+"/interrupted/node/data/log"), "")
				t.Fatalf("after interruptions at %v: %v\n%s%s", reached, err, said, logs.Output())
			}
			break
		}
		if cmd.ProcessState.ExitCode() != 130 || !strings.Contains(said, "error: interrupted") {
			t.Errorf("interrupted at %q, it ended with %s:\n%s", interrupted, cmd.ProcessState, said)
		}
	}
	b.same("what the trials left", b.ok(b.kubectl("get", "agentsandboxes,pvc", "-o", "name")), "")
}
