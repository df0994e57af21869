package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"cage.dev/cage/dispatcher/internal/gate"
	"cage.dev/cage/dispatcher/internal/push"
	"cage.dev/cage/dispatcher/internal/server"
	"cage.dev/cage/internal/journal"
	"cage.dev/cage/internal/reload"
	"cage.dev/cage/internal/supervise"
)

// finishTime is how long requests in progress may run on after SIGTERM.
const finishTime = 5 * time.Second

func serve(ctx context.Context, o options) error {
	return supervise.Run(ctx,
		func() ([]*os.File, error) { return open(o) },
		func(ctx context.Context, sockets []*os.File) error { return work(ctx, o, sockets) })
}

// open checks the configuration and opens the sockets.
func open(o options) ([]*os.File, error) {
	document, err := reload.Read(o.policy)
	if err != nil {
		return nil, fmt.Errorf("read the policy: %w", err)
	}
	if err := server.Check(document); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(o.state, 0o700); err != nil {
		return nil, fmt.Errorf("make the state folder: %w", err)
	}
	forge, err := listen(o.forgeSocket)
	if err != nil {
		return nil, err
	}
	report, err := listen(o.reportSocket)
	return []*os.File{forge, report}, err
}

// listen opens a socket for the egress, which runs as another user. Only the two sidecars mount its folder.
func listen(path string) (*os.File, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(path) // A killed container left it. If it stays, ListenUnix says so.
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, err
	}
	return listener.File()
}

func work(ctx context.Context, o options, sockets []*os.File) error {
	scanner := gate.New(gate.Options{Program: o.gate, TempDir: o.scratch})
	defer scanner.Close()
	dispatcher := server.New(server.Config{StateDir: o.state, Limits: push.DefaultLimits(), Audit: journal.New(o.state, os.Stdout), Gate: scanner})
	defer dispatcher.Close()
	reload.Watch(ctx, o.policy, dispatcher.Apply)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serveSocket(ctx, sockets[0], dispatcher.ServeForge) })
	group.Go(func() error { return serveSocket(ctx, sockets[1], dispatcher.ServeReport) })
	return group.Wait()
}

func serveSocket(ctx context.Context, socket *os.File, handler http.HandlerFunc) error {
	listener, err := net.FileListener(socket)
	if err != nil {
		return fmt.Errorf("take over a socket: %w", err)
	}
	web := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	defer web.Close()
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTime)
	defer cancel()
	if err := web.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
