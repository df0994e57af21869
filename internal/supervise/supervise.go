//go:build linux

// Package supervise keeps a sidecar's sockets open while its worker restarts.
//
// The kubelet's back-off is slow, and the agent could take a port that fell free. So the container's first
// process opens the sockets and becomes a small program that only holds them. That runs the first
// program again as a worker, which inherits them.
package supervise

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"cage.dev/cage/internal/idle"
	"cage.dev/cage/internal/spare"
)

const (
	// socketsEnv marks the worker, and lists the descriptors of the sockets that it inherits.
	socketsEnv = "CAGE_WORKER_SOCKETS"
	// Each role has threads in hand for so many system calls at once.
	workerCalls, keeperCalls = 24, 4
)

// Run is called by main in both roles.
//
// In the first process it calls open, and then returns only with an error. An error
// from open stops the start, so that is the place to check the configuration.
//
// In the worker it calls work with the same sockets in the same order, and with
// a context that SIGTERM and SIGINT end.
func Run(ctx context.Context, open func() ([]*os.File, error), work func(ctx context.Context, sockets []*os.File) error) error {
	list, isWorker := os.LookupEnv(socketsEnv)
	if !isWorker {
		sockets, err := open()
		if err != nil {
			return err
		}
		return becomeKeeper(sockets)
	}
	sockets, err := inherit(list)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	go idle.ReleaseMemory(ctx)
	spare.Threads(workerCalls)
	return work(ctx, sockets)
}

func becomeKeeper(sockets []*os.File) error {
	defer runtime.KeepAlive(sockets)
	program, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find this program: %w", err)
	}
	var list []string
	for _, socket := range sockets {
		if _, err := unix.FcntlInt(socket.Fd(), unix.F_SETFD, 0); err != nil {
			return fmt.Errorf("keep a socket open: %w", err)
		}
		list = append(list, fmt.Sprint(socket.Fd()))
	}
	keeper := filepath.Join(filepath.Dir(program), Keeper)
	err = syscall.Exec(keeper, append([]string{keeper, program}, os.Args[1:]...), append(os.Environ(), socketsEnv+"="+strings.Join(list, " ")))
	return fmt.Errorf("start %s: %w", keeper, err)
}

// inherit takes over the sockets, and keeps them from the worker's own children.
func inherit(list string) (sockets []*os.File, err error) {
	for text := range strings.FieldsSeq(list) {
		descriptor, err := strconv.Atoi(text)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", socketsEnv, err)
		}
		syscall.CloseOnExec(descriptor)
		sockets = append(sockets, os.NewFile(uintptr(descriptor), "socket "+text))
	}
	return sockets, os.Unsetenv(socketsEnv)
}
