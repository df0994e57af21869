package sshguard

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// stream is what one of a process's standard streams is.
type stream int

// The kinds. A stream that is unknown is filtered as a terminal is, except for sftp's.
const (
	unknown stream = iota
	terminal
	other
)

// streams are a process's stdin, stdout and stderr.
type streams struct{ in, out, err stream }

var terminalDevice = regexp.MustCompile(`^/dev/(pts/|tty|console|hvc)`)

// streamsOf asks the system about an ssh client, since the protocol does not say where a
// command's output goes. It must be called before the client has a session, which takes its stdout.
func streamsOf(pid int) streams {
	kind := func(descriptor int) stream {
		switch name := nameOf(pid, descriptor); {
		case name == "":
			return unknown
		case terminalDevice.MatchString(name):
			return terminal
		}
		return other
	}
	return streams{in: kind(0), out: kind(1), err: kind(2)}
}

// nameOf returns the name of what a process has open, or "".
func nameOf(pid, descriptor int) string {
	if runtime.GOOS == "linux" {
		name, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, descriptor))
		return name
	}
	fields, _ := exec.Command("/usr/sbin/lsof", "-nPw", "-a", "-p", strconv.Itoa(pid), "-d", strconv.Itoa(descriptor), "-Fn").Output()
	_, name, listed := strings.Cut(string(fields), "\nn")
	if !listed {
		return ""
	}
	return name // It ends in a newline, so a pipe with no name is not "".
}
