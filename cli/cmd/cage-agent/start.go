package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/cli/cmd/cage-agent/internal/leftover"
	"cage.dev/cage/cli/cmd/cage-agent/internal/runner"
	"cage.dev/cage/cli/cmd/cage-agent/internal/workspace"
)

// memoryDir takes small files even when the disk is full.
const memoryDir = "/dev/shm"

// sweepLimit bounds what the sweep adds to a start. It takes the shallowest folders first.
const sweepLimit = 5 * time.Second

// tidy makes the kept folders fit for a new container. It runs before anything of the agent's does.
func tidy(ctx context.Context) error {
	err := errors.Join(
		runner.Agent{Home: layout.HomeDir}.AdoptLastRun(),
		leftover.Restore(ctx, filepath.Join(layout.HomeDir, ".cage", "tmp-to-restore"), layout.ScratchDir),
		os.Chmod(layout.ScratchDir, fs.ModeSticky|0o777),
	)
	ctx, cancel := context.WithTimeout(ctx, sweepLimit)
	defer cancel()
	for _, path := range leftover.Sweep(ctx, layout.ScratchDir, layout.WorkspaceDir, layout.HomeDir) {
		fmt.Fprintf(os.Stderr, "cage: removed the stale %q\n", path)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, describe(err)) // A full volume must not keep the user from their work.
	}
	mark, err := tidyMark()
	if err != nil {
		return err
	}
	return os.WriteFile(mark, nil, 0o644)
}

// tidyMark names the file that says that this container is tidy. Its folder
// can outlive the container, so the name holds the time when PID 1 started.
func tidyMark() (string, error) {
	const startTime = 19 // Counted from the field after the program's name.
	stat, err := os.ReadFile("/proc/1/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTime {
		return "", errors.Join(errors.New("cannot tell when the container started"), err)
	}
	return memoryDir + "/.cage-tidy-" + fields[startTime], nil
}

// awaitReady is the startup probe. It waits for half of the time that it has, since each probe takes runc a tenth of a second.
func awaitReady(ctx context.Context) (err error) {
	_ = wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, layout.ProbeTimeout/2, true, func(context.Context) (bool, error) {
		err = ready()
		return err == nil, nil
	})
	return err
}

// ready waits for tidy too, which would take the locks of a command that came early for stale ones.
func ready() error {
	mark, err := tidyMark()
	if err != nil {
		return err
	}
	if _, err := os.Stat(mark); err != nil {
		return errors.New("still starting")
	}
	done, err := workspace.Cloned(layout.WorkspaceDir)
	if err == nil && !done {
		return errors.New("still cloning")
	}
	return err
}

// listening is a service's startup probe.
func listening(ctx context.Context, ports []string) error {
	for _, port := range ports {
		if err := runner.Listening(ctx, port); err != nil {
			return err
		}
	}
	return nil
}
