//go:build linux

package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cage.dev/cage/internal/spare"
)

// Keeper is the name of the program that holds the sockets. It lies beside the sidecar's.
const Keeper = "cage-keeper"

const (
	// minLife is the least time between two starts, so that a worker that cannot start does not spin.
	minLife = 250 * time.Millisecond
	// grace is how long a worker has to end after SIGTERM.
	grace = 10 * time.Second
)

// Keep is all of the Keeper. It restarts the command in its arguments whenever that ends, until SIGTERM or SIGINT.
func Keep() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	return keep(ctx, os.Args[1:])
}

// keep hands the sockets to each worker as they came: open, and named in the environment.
func keep(ctx context.Context, command []string) error {
	if len(command) == 0 || os.Getenv(socketsEnv) == "" {
		return errors.New("a sidecar starts this program")
	}
	// PID 1 adopts orphans anyway. This makes it so outside a container too.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("adopt orphans: %w", err)
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	defer signal.Stop(exits)
	spare.Threads(keeperCalls)
	for starved := false; ctx.Err() == nil; {
		earliest := time.After(minLife)
		worker, err := os.StartProcess(command[0], command, &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
		switch {
		case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.ENOMEM):
			// The agent has used up the pod's processes, and must not get the ports for that.
			if !starved {
				fmt.Fprintf(os.Stderr, "cage: cannot start the worker yet: %v\n", err)
			}
			starved = true
		case err != nil:
			return fmt.Errorf("start the worker: %w", err)
		default:
			starved = false
			status := await(ctx, worker, exits)
			if err := errors.Join(worker.Release(), killChildren()); err != nil {
				return fmt.Errorf("clean up after the worker: %w", err)
			}
			if ctx.Err() == nil {
				fmt.Fprintf(os.Stderr, "cage: the worker %s; starting another\n", describe(status))
			}
		}
		select {
		case <-earliest:
		case <-ctx.Done():
		}
	}
	return nil
}

// await reaps children until the worker is among them, and stops the worker when ctx ends.
func await(ctx context.Context, worker *os.Process, exits <-chan os.Signal) syscall.WaitStatus {
	stopping := ctx.Done()
	var overdue <-chan time.Time
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid == worker.Pid {
			return status
		}
		if pid > 0 {
			continue
		}
		// A signal fails only if the worker has ended, which the next round sees.
		select {
		case <-exits:
		case <-stopping:
			stopping, overdue = nil, time.After(grace)
			_ = worker.Signal(syscall.SIGTERM)
		case <-overdue:
			_ = worker.Kill()
		}
	}
}

func describe(status syscall.WaitStatus) string {
	if status.Signaled() {
		return "ended on " + unix.SignalName(status.Signal())
	}
	return fmt.Sprintf("exited with status %d", status.ExitStatus())
}
