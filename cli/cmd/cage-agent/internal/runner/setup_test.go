//go:build linux

package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/internal/stored"
)

// TestMain stands in for "cage-agent setup work".
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "setup" {
		os.Exit(m.Run())
	}
	syscall.CloseOnExec(3)
	home := os.Getenv("TEST_HOME")
	script, _ := os.ReadFile(home + "/session") // A worker reads the session anew.
	if (Agent{Session: session.Session{Setup: string(script)}, Home: home, Workspace: home}).RunSetup(context.Background()) != nil {
		os.Exit(1)
	}
}

func withSetup(t *testing.T, script string) Agent {
	home := t.TempDir()
	t.Setenv("TEST_HOME", home)
	t.Setenv("SHELL", "/bin/sh")
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	a := Agent{Home: home, Workspace: home, Program: program}
	a.setScript(t, script)
	return a
}

func (a *Agent) setScript(t *testing.T, script string) {
	a.Setup = script
	if err := os.WriteFile(a.Home+"/session", []byte(script), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestAWorkspaceThatWasSetUpByTheFirstReleaseIsLeftAlone(t *testing.T) {
	a := withSetup(t, "touch ran")
	record := fmt.Sprintf(`{"version": 1, "script": %q}`, policy.Digest([]byte(a.Setup)))
	a.Mise = "/bin/false"
	if err := errors.Join(stored.WriteFile(a.path(setupRecord), []byte(record)), os.WriteFile(a.Workspace+"/package.json", nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	if err := a.FollowSetup(t.Context(), io.Discard, false); err != nil || exists(a.Workspace+"/ran") {
		t.Errorf("with a script: %v", err)
	}
	a.setScript(t, "")
	if err := a.FollowSetup(t.Context(), io.Discard, false); !errors.Is(err, ErrNoSetup) {
		t.Errorf("with none: %v", err)
	}
}

func TestEachVersionOfTheSetupRunsOnce(t *testing.T) {
	a := withSetup(t, "echo ran >>runs; cat runs")
	for i, step := range []struct {
		edit  string
		again bool
		runs  int
	}{{"", false, 1}, {"", false, 1}, {"", true, 2}, {" # changed", false, 3}, {"", false, 3}} {
		a.setScript(t, a.Setup+step.edit)
		var out strings.Builder
		if err := a.FollowSetup(t.Context(), &out, step.again); err != nil || out.String() != strings.Repeat("ran\n", step.runs) {
			t.Fatalf("step %d: got %q, %v", i, out.String(), err)
		}
	}
	if state := a.setupState(); state != report.SetupSucceeded {
		t.Errorf("the state is %s", state)
	}
}

func TestAFailedSetupStopsAtItsFirstFailureAndHoldsNoAgentBack(t *testing.T) {
	a := withSetup(t, "echo before >&2\n(exit 3)\necho after")
	var out strings.Builder
	if err := a.FollowSetup(t.Context(), &out, false); !errors.Is(err, ErrSetupFailed) || !strings.Contains(err.Error(), "status 3") || out.String() != "before\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
	if err := a.awaitProject(t.Context(), &out); err != nil || !strings.Contains(out.String(), "warning: the setup script failed") {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestTheAgentWaitsForASetupThatWasCutShort(t *testing.T) {
	a := withSetup(t, "#!/bin/sh\nif [ -e tried ]; then touch done; else touch tried; kill -9 $PPID; fi")
	var out strings.Builder
	if err := a.FollowSetup(t.Context(), &out, false); err == nil || a.setupState() != report.SetupPending {
		t.Fatalf("got %v in state %s", err, a.setupState())
	}
	err := a.awaitProject(t.Context(), &out)
	if _, done := os.Stat(filepath.Join(a.Home, "done")); errors.Join(err, done) != nil {
		t.Error(err, done)
	}
}

// onWrite calls a function for each write.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestTheAgentWaitsForItsServices(t *testing.T) {
	// A socket that is bound and does not listen yet keeps its port from other tests.
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(fd)
	bindErr := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte(net.IPv4(127, 0, 0, 1).To4())})
	address, err := syscall.Getsockname(fd)
	if err := errors.Join(bindErr, err); err != nil {
		t.Fatal(err)
	}
	a := Agent{Services: []session.Service{{Name: "db", Ports: []int32{int32(address.(*syscall.SockaddrInet4).Port)}}}}

	ctx, giveUp := context.WithCancel(t.Context())
	if err := a.awaitProject(ctx, onWrite(giveUp)); err == nil || !strings.Contains(err.Error(), "service db does not listen") {
		t.Errorf("with no service: %v", err)
	}
	if err := a.awaitProject(t.Context(), onWrite(func() { _ = syscall.Listen(fd, 1) })); err != nil {
		t.Errorf("with a late one: %v", err)
	}
}

func TestAPathInTheSpecAddsToTheImages(t *testing.T) {
	s := session.Session{Env: []session.Variable{{Name: "PATH", Value: "/workspace/bin:$PATH"}}}
	const want = "/opt/cage/bin:/home/agent/.local/bin:/workspace/bin:/usr/bin"
	for _, path := range []string{"/usr/bin", want} {
		if got := Environment(s, path); len(got) != 1 || got[0].Value != want {
			t.Errorf("from %s: got %v", path, got)
		}
	}
}
