//go:build linux

package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/internal/stored"
)

// The setup's files in the folder ~/.cage.
const (
	setupLock   = "setup.lock"
	setupScript = "setup.sh"
	setupOutput = "setup.txt"
	setupRecord = "setup.json"
)

const setupVersion = 1

// ErrSetupFailed means that the script ran, and did not succeed.
var ErrSetupFailed = errors.New("the setup script failed")

// setupResult is written when the script has run to its end. Without one, it is due.
type setupResult struct {
	Version int `json:"version"`
	// Script is the digest of the script that ran.
	Script string `json:"script"`
	// Failure is empty if it succeeded.
	Failure string `json:"failure,omitempty"`
}

// setupResult returns the result of the present script, if it has one.
func (a Agent) setupResult() (setupResult, bool) {
	result, err := stored.Read[setupResult](a.path(setupRecord), setupVersion)
	return result, err == nil && result.Script == policy.Digest([]byte(a.Setup))
}

func (a Agent) setupState() report.SetupState {
	running := a.locked(setupLock) // Asked first: a worker writes its result before it lets go.
	switch result, done := a.setupResult(); {
	case a.Setup == "":
		return ""
	case done && result.Failure == "":
		return report.SetupSucceeded
	case done:
		return report.SetupFailed
	case running:
		return report.SetupRunning
	}
	return report.SetupPending
}

// StartSetup starts a worker that calls RunSetup, unless one is at work or, without again, the script has run.
func (a Agent) StartSetup(again bool) error {
	due := func() bool {
		_, done := a.setupResult()
		return a.Setup != "" && (again || !done)
	}
	if !due() {
		return nil
	}
	lock, err := a.lock(setupLock)
	if errors.Is(err, ErrBusy) {
		return nil
	} else if err != nil {
		return fmt.Errorf("start the setup script: %w", err)
	}
	defer lock.Close()
	if !due() { // A worker has just ended.
		return nil
	}
	// The output is emptied in place, since someone may have opened it already.
	err = errors.Join(os.WriteFile(a.path(setupOutput), nil, 0o644), os.RemoveAll(a.path(setupRecord)))
	if err == nil {
		err = stored.WriteFile(a.path(setupScript), []byte(a.Setup))
	}
	if err == nil {
		err = detach(exec.Command(a.Program, "setup", "work"), lock)
	}
	if err != nil {
		return fmt.Errorf("start the setup script: %w", err)
	}
	return nil
}

// RunSetup runs the script that StartSetup stored. If ctx ends first there is no result, so the next start tries again.
func (a Agent) RunSetup(ctx context.Context) error {
	script, scriptErr := os.ReadFile(a.path(setupScript))
	out, err := os.OpenFile(a.path(setupOutput), os.O_WRONLY|os.O_APPEND, 0)
	if err := errors.Join(scriptErr, err); err != nil {
		return err
	}
	defer out.Close()
	if err := a.awaitServices(ctx, out); err != nil {
		fmt.Fprintln(out, "cage:", err)
		return err
	}
	argv := []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-e"}
	if first, _, _ := strings.Cut(string(script), "\n"); strings.HasPrefix(first, "#!") && len(strings.Fields(first[2:])) > 0 {
		argv = strings.Fields(first[2:])
	}
	cmd := exec.CommandContext(ctx, argv[0], append(argv[1:], a.path(setupScript))...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = a.Workspace, out, out, &syscall.SysProcAttr{Setpgid: true}
	result := setupResult{Version: setupVersion, Script: policy.Digest(script)}
	if err := cmd.Run(); err != nil {
		select { // The pod's end may have reached the script before it reaches us.
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
			result.Failure = err.Error()
		}
	}
	return stored.Write(a.path(setupRecord), result)
}

// FollowSetup starts the script if it is due, copies its output to w, and returns how it ended.
func (a Agent) FollowSetup(ctx context.Context, w io.Writer, again bool) error {
	if a.Setup == "" {
		return errors.New("this sandbox has no setup script")
	}
	if err := a.StartSetup(again); err != nil {
		return err
	}
	out, err := os.OpenFile(a.path(setupOutput), os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer out.Close()
	if err := tail(ctx, w, out, func() bool { return a.locked(setupLock) }); err != nil {
		return err
	}
	switch result, done := a.setupResult(); {
	case !done:
		return errors.New("the setup script did not run to its end")
	case result.Failure != "":
		return fmt.Errorf("%w: %s", ErrSetupFailed, result.Failure)
	}
	return nil
}

// awaitProject holds the agent back until the services listen and the setup has ended. A failed
// setup does not stop it: the user has been told, and may have sent the agent to fix it.
func (a Agent) awaitProject(ctx context.Context, progress io.Writer) error {
	if err := a.awaitServices(ctx, progress); err != nil {
		return err
	}
	if state := a.setupState(); state == report.SetupPending || state == report.SetupRunning {
		fmt.Fprintln(progress, "cage: waiting for the setup script")
		if err := a.FollowSetup(ctx, progress, false); err != nil && !errors.Is(err, ErrSetupFailed) {
			return err
		}
	}
	if a.setupState() == report.SetupFailed {
		fmt.Fprintf(progress, "cage: warning: %v; its output is in %s\n", ErrSetupFailed, a.path(setupOutput))
	}
	return nil
}
