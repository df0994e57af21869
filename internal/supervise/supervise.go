//go:build linux

// Package supervise keeps a sidecar's sockets open while its worker restarts.
//
// The kubelet's back-off is slow, and the agent could take a port that fell
// free. So the container's first process only holds the sockets and runs the
// same program again as a worker, which inherits them.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"cage.dev/cage/internal/idle"

	"golang.org/x/sys/unix"

	"cage.dev/cage/internal/spare"
)

const (
	// socketsEnv marks the worker, and counts the sockets that it inherits.
	socketsEnv = "CAGE_WORKER_SOCKETS"
	// firstSocket follows the three standard streams.
	firstSocket = 3
	// minLife is the least time between two starts, so that a worker that cannot start does not spin.
	minLife = 250 * time.Millisecond
	// grace is how long a worker has to end after SIGTERM.
	grace = 10 * time.Second
	// Each role has threads in hand for so many system calls at once.
	workerCalls, supervisorCalls = 24, 4
)

// Run is called by main in both roles, and returns after SIGTERM, SIGINT or the end of ctx.
//
// In the first process it calls open, once; an error from open stops the start,
// so that is the place to check the configuration. It then restarts the worker
// whenever that ends. It waits for every child, so the caller must start none.
//
// In the worker it calls work with the same sockets in the same order, and with
// a context that those signals end.
func Run(ctx context.Context, open func() ([]*os.File, error), work func(ctx context.Context, sockets []*os.File) error) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	go idle.ReleaseMemory(ctx)
	if count, isWorker := os.LookupEnv(socketsEnv); isWorker {
		sockets, err := inherit(count)
		if err != nil {
			return err
		}
		spare.Threads(workerCalls)
		return work(ctx, sockets)
	}
	sockets, err := open()
	if err != nil {
		return err
	}
	return supervise(ctx, sockets)
}

// inherit takes over the sockets, and keeps them from the worker's own children.
func inherit(count string) ([]*os.File, error) {
	n, err := strconv.ParseUint(count, 10, 8)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", socketsEnv, err)
	}
	sockets := make([]*os.File, n)
	for i := range sockets {
		syscall.CloseOnExec(firstSocket + i)
		sockets[i] = os.NewFile(uintptr(firstSocket+i), "socket "+strconv.Itoa(i))
	}
	return sockets, os.Unsetenv(socketsEnv)
}

func supervise(ctx context.Context, sockets []*os.File) error {
	// PID 1 adopts orphans anyway. This makes it so outside a container too.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("adopt orphans: %w", err)
	}
	program, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find this program: %w", err)
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	defer signal.Stop(exits)
	spare.Threads(supervisorCalls)
	for starved := false; ctx.Err() == nil; {
		earliest := time.After(minLife)
		worker, err := os.StartProcess(program, os.Args, &os.ProcAttr{
			Env:   append(os.Environ(), fmt.Sprintf("%s=%d", socketsEnv, len(sockets))),
			Files: append([]*os.File{os.Stdin, os.Stdout, os.Stderr}, sockets...),
		})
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
