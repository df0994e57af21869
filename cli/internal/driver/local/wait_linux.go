package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"cage.dev/cage/cli/internal/driver/local/supervisor"
	"cage.dev/cage/cli/internal/hosttool"
)

const (
	// startTimeout allows for the move of volumes from the first release.
	startTimeout = 15 * time.Minute
	pollInterval = 50 * time.Millisecond
)

func (n Node) waitForRuntime(ctx context.Context, s state) error {
	return n.waitFor(ctx, s, func(context.Context) error {
		_, err := os.Stat(s.Supervisor.inside(supervisor.RuntimeSocket))
		return err
	})
}

func (n Node) waitUntilReady(ctx context.Context, s state, client kubernetes.Interface) error {
	return n.waitFor(ctx, s, func(ctx context.Context) error {
		if _, err := os.Stat(s.Supervisor.inside(supervisor.StartedFile)); err != nil {
			return errors.New("its components are still starting")
		}
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		return supervisor.CheckNode(ctx, client)
	})
}

// waitFor polls check until it passes, the supervisor ends or time runs out.
func (n Node) waitFor(ctx context.Context, s state, check func(context.Context) error) error {
	var fault error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(context.Context) (bool, error) {
		if fault = check(ctx); fault != nil && !s.Supervisor.alive() {
			return false, n.stopped()
		}
		return fault == nil, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the node is not ready after %s: %w (logs are in %s)", startTimeout, fault, filepath.Dir(n.supervisorLog()))
	}
	return err
}

// stopped explains a supervisor that has ended.
func (n Node) stopped() error {
	log, _ := os.ReadFile(n.supervisorLog()) // Without it the error only says less.
	return fmt.Errorf("the node stopped: %s (logs are in %s)", hosttool.LastWords(log), filepath.Dir(n.supervisorLog()))
}

func (n Node) supervisorLog() string {
	return filepath.Join(n.path(dataDir), supervisor.LogDir, "supervisor.log")
}

// inside turns a path in the process's mount namespace into one that root can open from outside.
func (p process) inside(path string) string {
	return fmt.Sprintf("/proc/%d/root%s", p.PID, path)
}

// dying reports whether the process has let go of its files. A supervisor that was killed lives on so until its volumes are written out.
func (p process) dying() bool {
	_, err := os.Stat(p.inside("/"))
	return errors.Is(err, os.ErrNotExist)
}
