// Package pid1 is the first process of the agent's container.
package pid1

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/report"
	"cage.dev/cage/cli/cmd/cage-agent/internal/inside"
	"cage.dev/cage/cli/cmd/cage-agent/internal/shortage"
	"cage.dev/cage/internal/spare"
)

const (
	// grace is how long the container's processes get to save their files.
	grace = 2 * time.Second
	// restartPause keeps a daemon that cannot run from spinning.
	restartPause = 2 * time.Second
	// calls is how many system calls this process may be in at once.
	calls = 6
)

// ErrFirstFailed means that the first command has failed, and has said why itself.
var ErrFirstFailed = errors.New("the workspace could not be prepared")

// Run starts argv once, and then reaps every orphan until it is told to stop:
// zombies would fill the pod's process limit. Whatever detaches, as tmux does,
// lives on under it. It returns an error as soon as argv fails. Once argv has
// succeeded it keeps daemon running, if there is one.
func Run(argv []string, daemon ...string) error {
	if os.Getpid() != 1 {
		return errors.New("init must be the container's first process") // It signals all that it can see.
	}
	children, stop := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	signal.Notify(stop, syscall.SIGTERM)
	// The agent shares this uid, and a stray signal should not end its container.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT)
	spare.Threads(calls)
	go tellOfShortages(context.Background())

	first, err := start(argv)
	if err != nil {
		return fmt.Errorf("start %s: %w", argv[0], err)
	}
	var kept int
	var deadline, due <-chan time.Time
	for {
		select {
		case <-deadline:
			return nil
		case <-stop:
			_ = syscall.Kill(-1, syscall.SIGTERM) // It fails only when nobody is left.
			deadline, first, kept, due = time.After(grace), 0, 0, nil
		case <-due:
			if kept, err = start(daemon); err != nil {
				due = time.After(restartPause)
			}
		case <-children:
		}
		for {
			var status syscall.WaitStatus
			pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
			if errors.Is(err, syscall.ECHILD) && deadline != nil {
				return nil
			}
			if pid <= 0 {
				break
			}
			// A number that has been reaped can come round again.
			switch {
			case pid == first && status.ExitStatus() != 0:
				return ErrFirstFailed
			case pid == first:
				if first = 0; len(daemon) > 0 {
					due = time.After(0)
				}
			case pid == kept:
				kept, due = 0, time.After(restartPause)
			}
		}
	}
}

func start(argv []string) (pid int, err error) {
	return syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
}

// tellOfShortages runs here because any other process may be their victim.
func tellOfShortages(ctx context.Context) {
	watcher := shortage.Watcher{Cgroup: os.DirFS("/sys/fs/cgroup"), Volume: layout.WorkspaceDir}
	go watcher.LimitProcesses(ctx)
	watcher.Run(ctx, func(resource report.Resource) error {
		_, err := inside.Post(ctx, report.ShortagePath, []byte(resource))
		return err
	})
}
