// Package shortage notices, from inside the agent's container, that it has run out
// of memory, processes or disk. It needs no new process, file or thread for that.
package shortage

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/report"
)

const (
	// minRoom is the room below which a volume counts as full: file systems refuse writes a little before zero.
	minRoom = 1 << 20
	// crowd is how many processes and threads make it worth trying to start one more.
	crowd = 100
)

type Watcher struct {
	// Cgroup is the container's /sys/fs/cgroup, of either version.
	Cgroup fs.FS
	// Volume is a folder on the volume that holds the work.
	Volume string

	kills, refusals int64
	// killed is set when LimitProcesses has acted.
	killed atomic.Bool
}

func (w *Watcher) tasks() int64 { return w.number("", "pids.current", "pids/pids.current") }

// Run tells of each shortage until ctx ends, and again at each look while it lasts or tell fails.
func (w *Watcher) Run(ctx context.Context, tell func(report.Resource) error) {
	untold := map[report.Resource]bool{}
	wait.UntilWithContext(ctx, func(context.Context) {
		for _, resource := range w.look() {
			untold[resource] = true
		}
		for resource := range untold {
			if tell(resource) == nil {
				delete(untold, resource)
			}
		}
	}, report.ShortageInterval)
}

// look returns what has been short since the last look.
func (w *Watcher) look() (short []report.Resource) {
	// Some kernels count a refusal only in the pod's cgroup, which cannot be seen from here.
	refused := w.tasks() >= crowd && cannotFork()
	kills, refusals := w.number("oom_kill ", "memory.events", "memory/memory.oom_control"), w.number("max ", "pids.events", "pids/pids.events")
	if kills > w.kills {
		short = append(short, report.Memory)
	}
	if w.killed.Swap(false) || refused || refusals > w.refusals {
		short = append(short, report.Processes)
	}
	w.kills, w.refusals = kills, refusals
	var volume syscall.Statfs_t
	if syscall.Statfs(w.Volume, &volume) == nil && full(volume) {
		short = append(short, report.Disk)
	}
	return short
}

// full allows for file systems that count no blocks, or no inodes.
func full(volume syscall.Statfs_t) bool {
	return volume.Blocks > 0 && volume.Bavail*uint64(volume.Bsize) < minRoom || volume.Files > 0 && volume.Ffree == 0
}

// number returns the figure on the line that starts with key, in whichever of the files there is, or 0.
func (w *Watcher) number(key string, files ...string) int64 {
	for _, file := range files {
		content, _ := fs.ReadFile(w.Cgroup, file) // The other version's is not there.
		for line := range strings.Lines(string(content)) {
			if figure, ok := strings.CutPrefix(line, key); ok {
				n, _ := strconv.ParseInt(strings.TrimSpace(figure), 10, 64)
				return n
			}
		}
	}
	return 0
}

// cannotFork starts a child that has no program to run, and so ends at once.
func cannotFork() bool {
	_, err := syscall.ForkExec("/", nil, nil)
	return errors.Is(err, syscall.EAGAIN)
}
