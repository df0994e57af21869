//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
)

// awaitShortage waits for the status to show the agent's shortage.
func (b box) awaitShortage(resource report.Resource, ongoing bool) {
	b.Helper()
	b.eventually(func() error {
		if shortages := b.object().Status.Shortages; !slices.ContainsFunc(shortages, func(s v1alpha1.Shortage) bool {
			return s.Container == layout.AgentContainer && s.Resource == resource && s.Ongoing == ongoing
		}) {
			return fmt.Errorf("want a shortage of %s, ongoing: %v, among %+v", resource, ongoing, shortages)
		}
		return nil
	})
}

// bystander starts a process that nothing may kill, and returns the check that it lives.
func (b box) bystander() (check func(box)) {
	pid := b.do("setsid sleep 3600 </dev/null &>/dev/null & echo $!")
	return func(b box) { b.Helper(); b.same("the bystander", b.do("cat /proc/%s/comm", pid), "sleep") }
}

func TestLimitOfMemoryAndProcesses(t *testing.T) {
	b := newBox(t, "--memory", "384Mi")
	lives := b.bystander()

	b.run("a process that runs out of memory dies alone", func(b box) {
		b.same("the status of a program that wants 1 GiB", b.sh(`python3 -c 'b"x" * (1 << 30)'`).Status, 137)
		b.awaitShortage(report.Memory, false)
		b.contains(b.ok(b.cage("describe")), "memory at", "killed a process of the agent, whose limit is 384Mi")
		lives(b)
	})
	b.run("so does one that takes every thread", func(b box) {
		const hog = `
import threading, time
threading.stack_size(64 << 10)
while threading.active_count() < 5000:
    try:
        threading.Thread(target=threading.Event().wait).start()
    except RuntimeError:
        time.sleep(0.01)
raise SystemExit("the pod has no limit")`
		b.same("its status", b.cage("exec", "--", "bash", "-c", `python3 -c "$0"; exit $?`, hog).Status, 137)
		b.contains(b.ok(b.kubectl("logs", b.name())), `killed "python3"`)
		b.awaitShortage(report.Processes, false)
		lives(b)
		b.commit("after.txt", "a")
		b.do("git push")
	})
}

func TestLimitOfTheDisk(t *testing.T) {
	b := newBox(t, "--disk", "32Mi")
	neighbour := b.on("neighbour").create("--disk", "32Mi")
	lives := b.bystander()
	const write = "head -c 48M /dev/zero >%s/filler"

	// The last is one of the container's own folders.
	for _, dir := range []string{layout.WorkspaceDir, layout.HomeDir, layout.ScratchDir, "/var/tmp"} {
		b.fails(b.sh(write, dir), "No space left on device")
		neighbour.do("head -c 8M /dev/zero >%s/filler; rm %[1]s/filler", dir)
		b.do("rm %s/filler; head -c 8M /dev/zero >%[1]s/filler; rm %[1]s/filler", dir)
	}
	b.fails(b.sh("echo more >/dev/termination-log"), "Permission denied") // It would be on the node's own disk.

	b.fails(b.sh(write, layout.HomeDir), "No space left on device")
	b.eventually(func() error {
		if list := b.Cage(b.bounded(), "--repo", b.url(), "list").Output(); strings.Count(list, "(disk full)") != 1 || !strings.Contains(list, "resize fix 64Mi") {
			return errors.New("the list is:\n" + list)
		}
		return nil
	})
	b.fails(b.cage("resize", "16Mi"), "cannot shrink")
	b.ok(b.cage("resize", "64Mi"))
	b.do(write, layout.HomeDir)
	lives(b)

	b.run("a full sandbox still starts, so that room can be made", func(b box) {
		b.fails(b.sh(write, layout.ScratchDir), "No space left on device")
		b.ok(b.cage("stop"))
		b.ok(b.cage("start"))
		b.awaitShortage(report.Disk, true)
		b.fails(b.sh(write, "/var/tmp"), "No space left on device")
		b.do("rm ~/filler")
		b.awaitShortage(report.Disk, false)
	})
}
