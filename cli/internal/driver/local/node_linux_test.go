package local

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestParseStat(t *testing.T) {
	stat := func(name, state, threads string) string {
		return "7 (" + name + ") " + state + " 1 7 7 0 -1 4194560 9 0 0 0 1 2 0 0 20 0 " + threads + " 0 4242 1000 5\n"
	}
	tests := []struct {
		name, stat, start string
		live              bool
	}{
		{"sleeping", stat("cage", "S", "9"), "4242", true},
		{"a name that imitates fields", stat("a) Z 1 (b", "R", "1"), "4242", true},
		{"zombie", stat("cage", "Z", "1"), "4242", false},
		{"zombie with a thread still ending", stat("cage", "Z", "2"), "4242", true},
		{"cut short", "7 (cage) S 1", "", false},
		{"empty", "", "", false},
	}
	for _, tt := range tests {
		if start, live := parseStat(tt.stat); start != tt.start || live != tt.live {
			t.Errorf("%s: got %q %t, want %q %t", tt.name, start, live, tt.start, tt.live)
		}
	}
}

func TestOnlyTheRecordedProcessCountsAndIsSignalled(t *testing.T) {
	cmd := exec.Command("cat")
	stdin, err := cmd.StdinPipe()
	must(t, err)
	defer stdin.Close()
	must(t, cmd.Start())
	recorded, err := findProcess(cmd.Process.Pid)
	must(t, err)
	reused, rebooted := recorded, recorded
	reused.Start += "0"
	rebooted.Boot = "another"

	n := Node{Dir: t.TempDir()}
	for _, other := range []process{reused, rebooted, {}} {
		must(t, n.writeState(state{Version: stateVersion, Supervisor: other}))
		if n.Running() {
			t.Errorf("%+v counts as running", other)
		}
		must(t, other.signalAndWait(t.Context(), syscall.SIGKILL))
	}
	must(t, n.writeState(state{Version: stateVersion, Supervisor: recorded}))
	if !n.Running() {
		t.Error("the recorded process does not count as running")
	}
	must(t, recorded.signalAndWait(t.Context(), syscall.SIGTERM))
	if n.Running() {
		t.Error("a process that has ended counts as running")
	}
	if err := cmd.Wait(); err == nil || cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		t.Errorf("the process ended with %v, want SIGTERM", err)
	}
}

func TestAKilledProcessIsDyingBeforeItIsGone(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sleep", "60")
	must(t, cmd.Start())
	p := process{PID: cmd.Process.Pid}
	before := p.dying()
	must(t, errors.Join(cmd.Process.Kill(), unix.Waitid(unix.P_PID, p.PID, nil, unix.WEXITED|unix.WNOWAIT, nil)))
	if before || !p.dying() {
		t.Errorf("dying is %t before the kill, and %t after it", before, p.dying())
	}
	_ = cmd.Wait() // It says "killed".
}

func TestStateOfAnotherVersionIsRefused(t *testing.T) {
	n := Node{Dir: t.TempDir()}
	must(t, n.publish(stateFile, []byte(`{"version": 2}`)))
	if _, err := n.readState(); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v", err)
	}
}

func TestListenKeepsThePortWhenItIsFree(t *testing.T) {
	first, port, err := listen(0)
	must(t, err)
	second, other, err := listen(port)
	must(t, err)
	defer second.Close()
	must(t, first.Close())
	third, again, err := listen(port)
	must(t, err)
	defer third.Close()
	if other == port || again != port {
		t.Errorf("port %d became %d while taken and %d when free", port, other, again)
	}
	listener, err := net.FileListener(third)
	must(t, err)
	defer listener.Close()
	if got := listener.Addr().String(); got != "127.0.0.1:"+strconv.Itoa(port) {
		t.Errorf("listens on %s", got)
	}
}

func TestOpenUplink(t *testing.T) {
	tests := []struct {
		options Options
		want    string
	}{
		{Options{}, ""},
		{Options{UplinkNetns: "/proc/self/ns/net", DNS: netip.MustParseAddr("203.0.113.53")}, ""},
		{Options{UplinkNetns: "/proc/self/ns/mnt"}, "not a network namespace"},
		{Options{UplinkNetns: t.TempDir()}, "not a network namespace"},
		{Options{UplinkNetns: "no-such-namespace"}, "/run/netns/no-such-namespace"},
		{Options{DNS: netip.MustParseAddr("127.0.0.53")}, "not an IPv4 address that pods can reach"},
		{Options{DNS: netip.MustParseAddr("2001:db8::53")}, "not an IPv4 address that pods can reach"},
	}
	for _, tt := range tests {
		file, _, err := openUplink(tt.options)
		file.Close()
		if (err == nil) != (tt.want == "") || (err != nil && !strings.Contains(err.Error(), tt.want)) {
			t.Errorf("%+v: got %v, want %q", tt.options, err, tt.want)
		}
	}
}

func TestCgroupRootFollowsTheFolder(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dir, link))
	first, firstErr := Node{Name: "demo", Dir: dir}.cgroupRoot()
	linked, linkedErr := Node{Name: "demo", Dir: link}.cgroupRoot()
	other, otherErr := Node{Name: "demo", Dir: t.TempDir()}.cgroupRoot()
	must(t, errors.Join(firstErr, linkedErr, otherErr))
	if first != linked || first == other {
		t.Errorf("got %s, %s through a link, and %s for another folder", first, linked, other)
	}
}

func TestServeRefusesToRunByHand(t *testing.T) {
	if err := Serve(t.Context(), []string{t.TempDir()}); err == nil || !strings.Contains(err.Error(), "not by hand") {
		t.Errorf("got %v", err)
	}
}
