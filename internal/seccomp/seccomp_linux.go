// Package seccomp takes system calls from the running process and all that it starts.
package seccomp

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Filter lets through all that it does not name, but for the calls of another ABI, which has other numbers for them.
type Filter struct {
	// Calls fail with Errno.
	Calls []uint32
	Errno unix.Errno
	// Families are the only kinds of socket that can be made.
	Families []uint32
}

// Install applies f to all threads, for good.
func (f Filter) Install() error {
	filter, err := f.compile()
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

func (f Filter) compile() ([]unix.SockFilter, error) {
	arch, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("there is no seccomp filter for %s", runtime.GOARCH)
	}
	const (
		numberAt, archAt, firstArgumentAt = 0, 4, 16 // In struct seccomp_data.
		x32Calls                          = 0x40000000
		load                              = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		ifEqual                           = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		ifAtLeast                         = unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K
	)
	allow := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
	refuse := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(f.Errno)}
	filter := []unix.SockFilter{
		{Code: load, K: archAt}, {Code: ifEqual, K: arch, Jt: 1}, refuse,
		{Code: load, K: numberAt}, {Code: ifAtLeast, K: x32Calls, Jf: 1}, refuse,
	}
	for _, call := range f.Calls {
		filter = append(filter, unix.SockFilter{Code: ifEqual, K: call, Jf: 1}, refuse)
	}
	filter = append(filter, unix.SockFilter{Code: ifEqual, K: unix.SYS_SOCKET, Jt: 2}, unix.SockFilter{Code: ifEqual, K: unix.SYS_SOCKETPAIR, Jt: 1}, allow,
		unix.SockFilter{Code: load, K: firstArgumentAt})
	for _, family := range f.Families {
		filter = append(filter, unix.SockFilter{Code: ifEqual, K: family, Jf: 1}, allow)
	}
	return append(filter, refuse), nil
}
