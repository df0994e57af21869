package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cage.dev/cage/cli/internal/hosttool"
)

const (
	// startAttempts is how often a component may end before the node has started.
	startAttempts = 3
	// podGrace is how long pods' processes get to end when the node stops.
	podGrace = 5 * time.Second
)

// children starts processes and is the only one to wait for them: as PID 1 it
// also inherits every orphan, and two waiters would take each other's results.
type children struct {
	logs *os.Root
	// fail ends the node.
	fail context.CancelCauseFunc
	// started is closed once the node has been Ready.
	started chan struct{}

	mu      sync.Mutex
	waiting map[int]chan<- unix.WaitStatus
}

func newChildren(logs *os.Root, fail context.CancelCauseFunc) *children {
	c := &children{logs: logs, fail: fail, started: make(chan struct{}), waiting: map[int]chan<- unix.WaitStatus{}}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	go func() {
		for range ended {
			c.reap()
		}
	}()
	return c
}

func (c *children) reap() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if err != nil || pid <= 0 {
			return
		}
		if waiter, ok := c.waiting[pid]; ok {
			delete(c.waiting, pid)
			waiter <- status
		}
	}
}

// keep runs a component again and again until ctx ends. One that cannot start
// at all ends the node, so that `cage up` gives the cause without a long wait.
func (c *children) keep(ctx context.Context, comp component, extra ...*os.File) {
	const shortest, longest = 100 * time.Millisecond, 10 * time.Second
	pause := shortest
	for attempt := 1; ; attempt++ {
		began := time.Now()
		err := c.run(ctx, comp, extra)
		if ctx.Err() != nil {
			return
		}
		slog.Warn("component ended", "name", comp.name, "error", err)
		select {
		case <-c.started:
		default:
			if attempt == startAttempts {
				c.fail(fmt.Errorf("%s cannot start: %w: %s", comp.name, err, lastWords(c.logs, comp.name)))
				return
			}
		}
		if time.Since(began) > longest {
			pause = shortest
		}
		time.Sleep(pause)
		pause = min(2*pause, longest)
	}
}

// run starts comp in the calling thread's namespaces, and returns how it ended.
func (c *children) run(ctx context.Context, comp component, extra []*os.File) error {
	log, err := c.logs.OpenFile(comp.name+logSuffix, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	attributes := &syscall.ProcAttr{
		Env:   []string{"PATH=" + binDir + ":" + hosttool.SystemPath, "TMPDIR=" + runDir + "/tmp", "ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH},
		Files: []uintptr{null.Fd(), log.Fd(), log.Fd()},
	}
	attributes.Env = append(attributes.Env, comp.env...)
	for _, file := range extra {
		attributes.Files = append(attributes.Files, file.Fd())
	}
	ended := make(chan unix.WaitStatus, 1)
	pid := 0
	c.mu.Lock()
	if err = ctx.Err(); err == nil {
		pid, err = syscall.ForkExec(comp.path, append([]string{comp.name}, comp.args...), attributes)
	}
	if err == nil {
		c.waiting[pid] = ended
	}
	c.mu.Unlock()
	if err != nil {
		return err
	}
	status := <-ended
	if status.Signaled() {
		return errors.New(status.Signal().String())
	}
	return fmt.Errorf("exit status %d", status.ExitStatus())
}

// stopAll kills the components first, so that none records the end of a pod as
// the pod's own doing; all of them are built to survive a power cut. The pods'
// processes then get a moment to finish what they are writing.
func (c *children) stopAll() {
	c.mu.Lock()
	for pid := range c.waiting {
		_ = unix.Kill(pid, unix.SIGKILL) // It may have just ended.
	}
	c.mu.Unlock()
	_ = unix.Kill(-1, unix.SIGTERM) // From PID 1, -1 is the rest of this namespace.
	for deadline := time.Now().Add(podGrace); podsRemain() && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
}

// podsRemain reports whether any process lives in a PID namespace below this one.
func podsRemain() bool {
	own, _ := os.Readlink("/proc/self/ns/pid")
	entries, _ := os.ReadDir("/proc") // On an error, stopping is only less gentle.
	for _, entry := range entries {
		if other, err := os.Readlink("/proc/" + entry.Name() + "/ns/pid"); err == nil && other != own {
			return true
		}
	}
	return false
}

// onOwnThread runs f in the background, on a thread that ends with it, so that f
// may change namespaces. It avoids the main thread, which /proc/PID describes.
func onOwnThread(f func()) {
	placed := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			onOwnThread(f)
			runtime.UnlockOSThread()
			close(placed)
			return
		}
		close(placed)
		f()
	}()
	<-placed
}
