package vm

import "golang.org/x/sys/unix"

func hostMemoryMiB() int {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // It fails only for a bad pointer.
	return int(info.Totalram * uint64(info.Unit) >> 20)
}
