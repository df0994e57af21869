package shortage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"cage.dev/cage/api/report"
)

func TestEachRiseOfACounterIsOneShortage(t *testing.T) {
	for _, tt := range []struct {
		file, before, after string
		want                report.Resource
	}{
		{"memory.events", "max 9\noom 1\noom_kill 0\noom_group_kill 0\n", "max 9\noom 1\noom_kill 1\noom_group_kill 0\n", report.Memory},
		{"memory/memory.oom_control", "oom_kill_disable 1\nunder_oom 0\noom_kill 0\n", "oom_kill_disable 1\nunder_oom 0\noom_kill 2\n", report.Memory},
		{"pids.events", "max 0\n", "max 31\n", report.Processes},
		{"pids/pids.events", "max 0\n", "max 1\n", report.Processes},
	} {
		cgroup := fstest.MapFS{tt.file: {Data: []byte(tt.before)}, "pids.current": {Data: []byte("500\n")}}
		w := Watcher{Cgroup: cgroup}
		before := w.look()
		cgroup[tt.file].Data = []byte(tt.after)
		if rise, after := w.look(), w.look(); before != nil || !slices.Equal(rise, []report.Resource{tt.want}) || after != nil {
			t.Errorf("%s: got %v, %v, %v; want %s once", tt.file, before, rise, after, tt.want)
		}
	}
}

func TestFull(t *testing.T) {
	for volume, want := range map[syscall.Statfs_t]bool{
		{Bsize: 4096, Blocks: 9999, Bavail: 256, Files: 9, Ffree: 1}: false,
		{Bsize: 4096, Blocks: 9999, Bavail: 3, Files: 9, Ffree: 1}:   true,
		{Bsize: 4096, Blocks: 9999, Bavail: 256, Files: 9}:           true,
		{Bsize: 4096}: false,
	} {
		if full(volume) != want {
			t.Errorf("full(%+v) is not %v", volume, want)
		}
	}
}

func TestAShortageIsToldUntilItIsHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // Its clock is simulated.
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		tries := 0
		w := Watcher{Cgroup: fstest.MapFS{"memory.events": {Data: []byte("oom_kill 1\n")}}}
		w.Run(ctx, func(report.Resource) error {
			if tries++; tries < 3 {
				return errors.New("the egress is away")
			}
			return nil
		})
		if tries != 3 {
			t.Errorf("it was told %d times, want 3", tries)
		}
	})
}

func TestWhichProgramIsKilled(t *testing.T) {
	// Each process is "name state parent group threads", and their IDs count from 2.
	for name, tt := range map[string]struct {
		processes []string
		want      []int
	}{
		"many threads":                      {[]string{"claude S 1 2 12", "python3 S 1 3 4000"}, []int{3}},
		"workers, not the agent's namesake": {[]string{"node S 1 2 11", "node S 2 3 900", "node S 2 3 900", "make S 2 3 1"}, []int{3, 4}},
		"each in a group of its own":        {[]string{"claude S 1 2 2", "a)b S 1 3 1", "a)b S 1 4 1", "a)b S 1 5 1", "tmux S 1 6 1"}, []int{3, 4, 5}},
		"zombies":                           {[]string{"claude S 1 2 2", "careless S 1 3 1", "sh Z 3 3 1", "sh Z 3 3 1", "sh Z 3 3 1"}, []int{3}},
		"none":                              {},
	} {
		proc := fstest.MapFS{"1/stat": {Data: []byte("1 (init) S 0 1" + strings.Repeat(" 0", 14) + " 9999")}}
		for i, text := range tt.processes {
			f := strings.Fields(text)
			proc[fmt.Sprint(i+2, "/stat")] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d (%s) %s%s %s", i+2, f[0], strings.Join(f[1:4], " "), strings.Repeat(" 0", 14), f[4])}
		}
		var got []int
		for _, p := range greediest(processes(proc)) {
			got = append(got, p.pid)
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%s: killed %v, want %v", name, got, tt.want)
		}
	}
}
