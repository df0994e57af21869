package local

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"cage.dev/cage/internal/stored"
)

const stateVersion = 1

// state is what node.json remembers between commands.
type state struct {
	Version int `json:"version"`
	// Port is the API's port on the host's loopback.
	Port       int     `json:"port"`
	Supervisor process `json:"supervisor,omitzero"`
	Uplink     uplink  `json:"uplink,omitzero"`
	// Pulls is a digest of the Options.Pulls that the supervisor was started with.
	Pulls string `json:"pulls,omitempty"`
	// Images are those of cage's that the node has, for callers who may not ask it.
	Images []string `json:"images,omitempty"`
}

// uplink is what the supervisor was started with.
type uplink struct {
	// Netns is the namespace's inode, which tells a new namespace from an old
	// one of the same name. It is not reused while the supervisor holds it open.
	Netns uint64     `json:"netns"`
	DNS   netip.Addr `json:"dns,omitzero"`
}

// readState returns an empty state for a node that has never started.
func (n Node) readState() (state, error) { return stored.Read[state](n.path(stateFile), stateVersion) }

func (n Node) writeState(s state) error {
	s.Version = stateVersion
	document, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return n.publish(stateFile, append(document, '\n'))
}

// publish replaces a file in Dir atomically, and gives it to Dir's owner.
func (n Node) publish(name string, content []byte) error {
	dir, err := os.Stat(n.Dir)
	if err != nil {
		return err
	}
	if err := stored.WriteFile(n.path(name), content); err != nil {
		return err
	}
	return os.Lchown(n.path(name), int(dir.Sys().(*syscall.Stat_t).Uid), -1)
}

// process names one process for good: an ID alone is reused, and a start time
// repeats after a reboot.
type process struct {
	PID   int    `json:"pid"`
	Start string `json:"start"`
	Boot  string `json:"boot"`
}

// findProcess identifies the live process that has this ID.
func findProcess(pid int) (process, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return process{}, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return process{}, err
	}
	start, live := parseStat(string(stat))
	if !live {
		return process{}, fmt.Errorf("process %d has ended", pid)
	}
	return process{PID: pid, Start: start, Boot: strings.TrimSpace(string(boot))}, nil
}

func (p process) alive() bool {
	now, err := findProcess(p.PID)
	return err == nil && now == p
}

// parseStat reads /proc/PID/stat. A zombie still counts as live while it has
// other threads: one of them may be ending the rest of its PID namespace.
func parseStat(stat string) (start string, live bool) {
	// The numbers are those of proc(5). Field 2, the name, may hold anything.
	const first, state, threads, startTime = 3, 3, 20, 22
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startTime-first {
		return "", false
	}
	ended := fields[state-first] == "X" || (fields[state-first] == "Z" && fields[threads-first] == "1")
	return fields[startTime-first], !ended
}
