package activity

import (
	"fmt"
	"testing"
	"testing/fstest"
	"time"
)

func TestBusy(t *testing.T) {
	proc := fstest.MapFS{}
	m, now := Meter{Proc: proc, Self: 7}, time.Now()
	for _, step := range []struct {
		name               string
		pid, parent, ticks int
		want               bool
	}{
		{"only PID 1", 1, 0, 1, false},
		{"a server at rest", 20, 1, 20, false},
		{"a build", 21, 20, 400, true},
		{"the watcher's own work", 7, 1, 400, false},
		{"a client", 30, 0, 0, true},
	} {
		proc[fmt.Sprint(step.pid, "/stat")] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d (a) 0 b) S %d 0 0 0 0 0 0 0 0 0 0 0 %d 0 20", step.pid, step.parent, step.ticks)}
		if now = now.Add(5 * time.Second); m.Busy(now) != step.want {
			t.Errorf("with %s, want %v", step.name, step.want)
		}
	}
}
