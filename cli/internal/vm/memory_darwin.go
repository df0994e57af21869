package vm

import "golang.org/x/sys/unix"

func hostMemoryMiB() int {
	bytes, _ := unix.SysctlUint64("hw.memsize") // Every Mac has it.
	return int(bytes >> 20)
}
