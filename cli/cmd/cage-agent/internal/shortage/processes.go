package shortage

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// maxTasks is how many processes and threads the container may have. On cage's nodes
	// a pod has 4,096, which leaves the rest to the sidecars, the services and "cage exec".
	maxTasks = 3584
	// manyTasks is how many it must have to be blamed for reaching a lower limit of the cluster's.
	manyTasks = 500
)

// LimitProcesses does for processes what the kernel does for memory: at the limit, it kills the
// program that has most. Otherwise nothing could start, not even a command to end that program.
// Only the container's PID 1 may call it.
func (w *Watcher) LimitProcesses(ctx context.Context) {
	for tick := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-tick {
		if tasks := w.tasks(); tasks < maxTasks && (tasks < manyTasks || !cannotFork()) {
			continue
		}
		// A fork bomb would outrun the count. Signals fail only for a process that has gone.
		_ = syscall.Kill(-1, syscall.SIGSTOP)
		victims := greediest(processes(os.DirFS("/proc")))
		for _, p := range victims {
			_ = syscall.Kill(p.pid, syscall.SIGKILL)
		}
		_ = syscall.Kill(-1, syscall.SIGCONT)
		if len(victims) > 0 {
			w.killed.Store(true)
			fmt.Fprintf(os.Stderr, "cage: killed %q, which had most of the processes and threads\n", victims[0].name)
			awaitEnd(victims)
		}
	}
}

// awaitEnd keeps the victims from being counted again, which would cost another program its life.
func awaitEnd(victims []process) {
	deadline := time.Now().Add(30 * time.Second)
	for _, p := range victims {
		for syscall.Kill(p.pid, 0) == nil && time.Now().Before(deadline) {
			time.Sleep(20 * time.Millisecond)
		}
	}
}

type process struct {
	pid, parent, group, threads int
	name                        string
	zombie                      bool
}

// processes lists all but PID 1.
func processes(proc fs.FS) (all []process) {
	paths, _ := fs.Glob(proc, "[0-9]*/stat")
	for _, path := range paths {
		stat, _ := fs.ReadFile(proc, path) // It may have gone.
		open, closed := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
		fields := strings.Fields(string(stat[closed+1:]))
		if open < 0 || len(fields) < 18 || path == "1/stat" {
			continue
		}
		number := func(text string) int { n, _ := strconv.Atoi(text); return n }
		all = append(all, process{
			pid: number(strings.TrimSuffix(path, "/stat")), name: string(stat[open+1 : closed]),
			zombie: fields[0] == "Z", parent: number(fields[1]), group: number(fields[2]), threads: number(fields[17]),
		})
	}
	return all
}

// greediest returns the processes of the program that has most threads: those of one
// process group if they make up half of all, and otherwise all of that name.
func greediest(all []process) []process {
	type program struct {
		name  string
		group int // Or -1, for any.
	}
	zombies := map[int]int{} // They count against the parent that does not reap them.
	for _, p := range all {
		if p.zombie {
			zombies[p.parent]++
		}
	}
	total, threads, members := 0, map[program]int{}, map[program][]process{}
	for _, p := range all {
		if p.zombie && p.threads == 1 {
			continue
		}
		total += p.threads + zombies[p.pid]
		for _, key := range []program{{p.name, p.group}, {p.name, -1}} {
			threads[key] += p.threads + zombies[p.pid]
			members[key] = append(members[key], p)
		}
	}
	var most program
	for key, count := range threads {
		if key.group >= 0 && 2*count > total {
			return members[key]
		}
		if key.group < 0 && count > threads[most] {
			most = key
		}
	}
	return members[most]
}
