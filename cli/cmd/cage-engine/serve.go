//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/internal/seccomp"
	"cage.dev/cage/internal/spare"
)

const (
	// grace is how long containers get to save their files. The pod has five seconds.
	grace = 4 * time.Second
	// calls is how many system calls this process may be in at once.
	calls      = 8
	scratchDir = layout.EngineStoreDir + "/tmp"
)

// filter stands in for the runtime's, which forbids namespaces. A VSOCK socket would pass by the firewall, and io_uring can make one.
var filter = seccomp.Filter{
	Errno:    unix.ENOSYS,
	Families: []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK},
	Calls: []uint32{
		unix.SYS_IO_URING_SETUP, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
		unix.SYS_SYSLOG, unix.SYS_FANOTIFY_INIT, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD,
	},
}

func serve() error {
	if os.Getpid() != 1 {
		return errors.New("this must be the container's first process") // It signals all that it can see.
	}
	if err := filter.Install(); err != nil {
		return err
	}
	if err := furnish(); err != nil {
		return fmt.Errorf("make the engine's mounts: %w", err)
	}
	inner, err := newNetwork()
	if err != nil {
		return fmt.Errorf("make the engine's network: %w", err)
	}
	spare.Threads(calls)
	if err := inner.relay(); err != nil {
		return fmt.Errorf("connect the engine's network: %w", err)
	}
	socket, err := listen()
	if err != nil {
		return err
	}
	return supervise(inner, socket)
}

// furnish gives Podman an empty /run, by which it knows that its containers have ended.
func furnish() error {
	for _, dir := range []string{"/run", "/dev/shm"} {
		if err := unix.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
			return err
		}
	}
	leftovers, _ := os.ReadDir(scratchDir)
	for _, entry := range leftovers {
		_ = os.RemoveAll(filepath.Join(scratchDir, entry.Name())) // What stays is tried again at the next start.
	}
	_, _ = os.Mkdir(scratchDir, 0o700), unix.Mount(scratchDir, "/var/tmp", "", unix.MS_BIND, "") // A full volume must not keep the sandbox from starting.
	return os.Symlink(layout.EngineSocket, "/run/docker.sock")
}

func listen() (*os.File, error) {
	if err := os.RemoveAll(layout.EngineSocket); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: layout.EngineSocket})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	if err := os.Chmod(layout.EngineSocket, 0o666); err != nil { // A container that is given it may run as anyone.
		return nil, err
	}
	return listener.File()
}

// supervise starts Podman whenever a client waits and none runs, and reaps every orphan, until it is told to stop.
func supervise(inner network, socket *os.File) error {
	children, stop, wanted := make(chan os.Signal, 1), make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(children, unix.SIGCHLD)
	signal.Notify(stop, unix.SIGTERM)
	awaitClient := func(pause time.Duration) {
		time.Sleep(pause)
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(socket.Fd()), Events: unix.POLLIN}}, -1) // A failure only starts Podman early.
		wanted <- struct{}{}
	}
	go awaitClient(0)
	var podman int
	var tending sync.Once
	var deadline <-chan time.Time
	for {
		select {
		case <-deadline:
			return nil
		case <-stop:
			_ = unix.Kill(-1, unix.SIGTERM) // It fails only when nobody is left.
			deadline, wanted = time.After(grace), nil
		case <-wanted:
			if err := inner.do(func() (err error) { podman, err = startPodman(socket); return err }); err != nil {
				fmt.Fprintln(os.Stderr, "cage: cannot start Podman yet:", err)
				go awaitClient(time.Second)
			}
			tending.Do(func() {
				go inner.publish()
				go checkHealth()
			})
		case <-children:
		}
		for {
			pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil)
			if errors.Is(err, unix.ECHILD) && deadline != nil {
				return nil
			}
			if pid <= 0 {
				break
			}
			if pid == podman {
				podman = 0
				go awaitClient(time.Second)
			}
		}
	}
}

// startPodman hands the socket over as systemd would.
func startPodman(socket *os.File) (pid int, err error) {
	argv := []string{"/bin/sh", "-c", "LISTEN_PID=$$ LISTEN_FDS=1 exec podman system service --time=0"}
	return syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2, socket.Fd()}})
}
