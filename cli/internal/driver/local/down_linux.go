package local

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/cli/internal/driver/local/cgroup"
)

// stopTimeout is how long the supervisor gets after each signal.
const stopTimeout = 20 * time.Second

// ownFile matches what the driver makes in Dir, and the drafts that a killed cage leaves of them.
var ownFile = regexp.MustCompile(`^(` + dataDir + `|` + lockFile + `|\.?(` + kubeconfigFile + `|` + stateFile + `).*)$`)

// Down ends the node's processes and keeps its files. A node that is down, or
// was never started, is no error.
func (n Node) Down(ctx context.Context) error {
	return n.downThen(ctx, func() error { return nil })
}

// Destroy is Down, and then removes Dir, volumes included.
func (n Node) Destroy(ctx context.Context) error {
	return n.downThen(ctx, func() error {
		// Only what the driver makes is removed, so a wrong Dir costs an error and no more.
		entries, err := os.ReadDir(n.Dir)
		for _, entry := range entries {
			if ownFile.MatchString(entry.Name()) {
				err = errors.Join(err, os.RemoveAll(n.path(entry.Name())))
			}
		}
		if err != nil {
			return err
		}
		return os.Remove(n.Dir)
	})
}

func (n Node) downThen(ctx context.Context, then func() error) error {
	if err := n.checkCaller(); err != nil {
		return err
	}
	if _, err := os.Stat(n.Dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return n.locked(ctx, func(s state) error {
		if err := n.stop(ctx, s); err != nil {
			return err
		}
		return then()
	})
}

// stop ends the supervisor. The kernel then ends the rest of its PID namespace
// and drops its mounts and its network, which leaves only the cgroups.
func (n Node) stop(ctx context.Context, s state) error {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if err := s.Supervisor.signalAndWait(ctx, signal); err != nil {
			return fmt.Errorf("stop the node: %w", err)
		}
	}
	if s.Supervisor.alive() {
		return fmt.Errorf("the node's supervisor, process %d, does not end", s.Supervisor.PID)
	}
	root, err := n.cgroupRoot()
	if err != nil {
		return err
	}
	return cgroup.Remove(ctx, root)
}

func (p process) signalAndWait(ctx context.Context, signal syscall.Signal) error {
	// The handle is a pidfd. Taken before the check, it cannot name a later process.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	defer handle.Release() //nolint:errcheck // It fails only when called twice.
	if !p.alive() {
		return nil
	}
	if err := handle.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, stopTimeout, true, func(context.Context) (bool, error) { return !p.alive(), nil })
	return ctx.Err() // The caller sees whether it has ended.
}

// cgroupRoot comes from the folder, because names repeat between state folders.
func (n Node) cgroupRoot() (string, error) {
	dir, err := filepath.EvalSymlinks(n.Dir)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(dir))
	return fmt.Sprintf("/cage-%x", sum[:6]), nil
}
