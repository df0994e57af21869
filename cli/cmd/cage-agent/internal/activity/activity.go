// Package activity tells from a container's processes whether it is in use.
package activity

import (
	"bytes"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"
)

const (
	// tick is the unit of a process's times in /proc.
	tick = 10 * time.Millisecond
	// busyShare is the part of one core that counts as work. An agent or a dev server at rest takes less.
	busyShare = 0.1
)

// Meter compares each look with the last.
type Meter struct {
	Proc fs.FS
	// Self is the process whose own work does not count.
	Self int

	used   time.Duration
	looked time.Time
}

// Busy reports whether someone is connected, or the processes have been working since the last call.
func (m *Meter) Busy(now time.Time) (busy bool) {
	const parent, firstTime, lastTime = 1, 11, 14 // Counted from the field after the program's name.
	stats, _ := fs.Glob(m.Proc, "[0-9]*/stat")    // The pattern is well-formed.
	var used time.Duration
	for _, name := range stats {
		stat, _ := fs.ReadFile(m.Proc, name) // It may have ended.
		fields, pid := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])), path.Dir(name)
		if len(fields) <= lastTime || pid == strconv.Itoa(m.Self) {
			continue
		}
		busy = busy || (fields[parent] == "0" && pid != "1") // Only what the runtime starts for a client has no parent inside.
		for _, field := range fields[firstTime : lastTime+1] {
			ticks, _ := strconv.Atoi(field)
			used += time.Duration(ticks) * tick
		}
	}
	busy = busy || (used-m.used).Seconds() > busyShare*now.Sub(m.looked).Seconds()
	m.used, m.looked = used, now
	return busy
}
