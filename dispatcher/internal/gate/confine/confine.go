// Package confine takes from the running process what cage-gate must not have:
// the network, other programs, and the memory that the dispatcher needs.
package confine

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"unsafe"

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
	filter, err := seccompFilter()
	if err != nil {
		return err
	}
	runtime.LockOSThread() // The thread that installs the filter must be the one that gave up new privileges.
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("give up new privileges: %w", err)
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return fmt.Errorf("install the seccomp filter: %w", errno)
	}
	if thread != 0 {
		return fmt.Errorf("install the seccomp filter: thread %d did not take it", thread)
	}
	return nil
}

func seccompFilter() ([]unix.SockFilter, error) {
	arch, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("there is no seccomp filter for %s", runtime.GOARCH)
	}
	const (
		numberAt, archAt = 0, 4 // In struct seccomp_data.
		x32Calls         = 0x40000000
		load             = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		ifEqual          = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		ifAtLeast        = unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K
	)
	refuse := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}
	// Another ABI has other numbers for the same calls.
	filter := []unix.SockFilter{
		{Code: load, K: archAt}, {Code: ifEqual, K: arch, Jt: 1}, refuse,
		{Code: load, K: numberAt}, {Code: ifAtLeast, K: x32Calls, Jf: 1}, refuse,
	}
	for _, call := range []uint32{
		unix.SYS_SOCKET, unix.SYS_SOCKETPAIR, unix.SYS_CONNECT, unix.SYS_ACCEPT, unix.SYS_ACCEPT4,
		unix.SYS_IO_URING_SETUP, unix.SYS_PIDFD_GETFD, unix.SYS_PTRACE, // Other ways to come by a socket.
		unix.SYS_EXECVE, unix.SYS_EXECVEAT,
	} {
		filter = append(filter, unix.SockFilter{Code: ifEqual, K: call, Jf: 1}, refuse)
	}
	return append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}), nil
}
