//go:build linux

package runner

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/cmd/cage-agent/internal/activity"
)

const minPause = 5 * time.Second

// Watch delivers the queued messages, and sends the egress the agent's status, until ctx ends.
// It spends at most a twentieth of its time on the status, however large the workspace is.
func (a Agent) Watch(ctx context.Context, read func() (session.Session, error)) {
	current := func() Agent {
		now := a
		if s, err := read(); err == nil {
			now.Session = s
		}
		return now
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		now := current() // The next look makes up for a failure of any of these.
		_, _, _, _ = now.takeRound(ctx), now.tellAnswers(), now.startNext(), now.typeNext(ctx)
	}, time.Second)
	a.NoteUse()
	last, err := os.Stat(a.memoFile())
	counted := err == nil && time.Since(last.ModTime()) < minPause // A new clone leaves its counts, and to count again would hold up "cage create".
	for meter := (activity.Meter{Proc: os.DirFS("/proc"), Self: os.Getpid()}); ; {
		started := time.Now()
		if meter.Busy(started) {
			a.NoteUse()
		}
		if counted {
			counted = false
		} else {
			a.CountWork(ctx)
		}
		_ = current().tell(ctx) // The next round makes up for it.
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(minPause, 20*time.Since(started))):
		}
	}
}

func (a Agent) useMark() string { return filepath.Join(a.Memory, ".cage-used") }

// NoteUse starts the sandbox's idle time anew.
func (a Agent) NoteUse() {
	_ = os.WriteFile(a.useMark(), []byte{0}, 0o600) // Without the mark, the sandbox is never idle.
}

func (a Agent) unusedFor() time.Duration {
	info, err := os.Stat(a.useMark())
	if err != nil {
		return 0
	}
	return time.Since(info.ModTime())
}
