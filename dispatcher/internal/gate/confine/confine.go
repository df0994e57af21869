// Package confine takes from the running process what cage-gate must not have:
// the network, other programs, and the memory that the dispatcher needs.
package confine

import (
	"fmt"
	"runtime/debug"

	"cage.dev/cage/internal/seccomp"

	"golang.org/x/sys/unix"
)

// The scanner shares a container of 1 GiB with the dispatcher and git. Past
// hardMemory it dies alone, where the kernel would kill them all.
const (
	softMemory = 384 << 20
	hardMemory = 768 << 20
)

// Process confines all threads of this process, for good.
func Process() error {
	debug.SetMemoryLimit(softMemory)
	if err := unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: hardMemory, Max: hardMemory}); err != nil {
		return fmt.Errorf("limit memory: %w", err)
	}
	return seccomp.Filter{Errno: unix.EPERM, Calls: []uint32{
		unix.SYS_CONNECT, unix.SYS_ACCEPT, unix.SYS_ACCEPT4,
		unix.SYS_IO_URING_SETUP, unix.SYS_PIDFD_GETFD, unix.SYS_PTRACE, // Other ways to come by a socket.
		unix.SYS_EXECVE, unix.SYS_EXECVEAT,
	}}.Install()
}
