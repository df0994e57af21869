//go:build linux

package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"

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
	setupDue    = "setup.due"
)

const setupVersion = 1

// due is why a workspace is to be set up, whatever its record says. It stands in setupDue until that is done.
type due string

const (
	dueCold  due = "cold"  // It is new.
	dueWarm  due = "warm"  // It is new, and came from a cache that is up to date.
	dueAgain due = "again" // The user has asked.
)

func (d due) isNew() bool { return d == dueCold || d == dueWarm }

var (
	// ErrSetupFailed means that the setup ran, and did not succeed.
	ErrSetupFailed = errors.New("the setup script failed")
	// ErrNoSetup means that neither the spec nor the project asks for anything.
	ErrNoSetup = errors.New("this sandbox has no setup script, and nothing to install")
)

// setupResult is written when the setup has run to its end.
type setupResult struct {
	Version int `json:"version"`
	// Script is the digest of the spec's script, and Tools are the spec's.
	Script string            `json:"script"`
	Tools  map[string]string `json:"tools,omitempty"`
	// Failure is empty if it succeeded.
	Failure string `json:"failure,omitempty"`
	// Uncached says that it installed what a cache could have held.
	Uncached bool `json:"uncached,omitempty"`
}

func (a Agent) lastSetup() setupResult {
	result, _ := stored.Read[setupResult](a.path(setupRecord), setupVersion) // One that cannot be read is none.
	return result
}

func (a Agent) due() due {
	why, _ := os.ReadFile(a.path(setupDue))
	return due(why)
}

func (a Agent) setDue(why due) error { return stored.WriteFile(a.path(setupDue), []byte(why)) }

// Awaits reports whether the setup is to wait for the user's files.
func (a Agent) Awaits() bool { return a.AwaitsFiles && a.due().isNew() }

func (a Agent) setupState() report.SetupState {
	running := a.locked(setupLock) // Asked first: a worker writes its result before it lets go.
	pending, last := a.due() != "", a.lastSetup()
	done := !pending && last.Script == policy.Digest([]byte(a.Setup)) && maps.Equal(last.Tools, a.Tools)
	switch {
	case done && last.Failure == "":
		return report.SetupSucceeded
	case done:
		return report.SetupFailed
	case running:
		return report.SetupRunning
	case a.Setup != "" || len(a.Tools) > 0 || pending:
		return report.SetupPending
	}
	return ""
}

// StartSetup starts a worker that calls RunSetup, if the setup is pending or, with again, has ended.
func (a Agent) StartSetup(again bool) error {
	if err := a.startSetup(again); err != nil && !errors.Is(err, ErrBusy) {
		return fmt.Errorf("start the setup: %w", err)
	}
	return nil
}

func (a Agent) startSetup(again bool) error {
	if again && a.due() == "" && !a.locked(setupLock) {
		if err := a.setDue(dueAgain); err != nil {
			return err
		}
	}
	if a.setupState() != report.SetupPending {
		return nil
	}
	if p := a.project(); a.Setup+p.Install() == "" && !a.wantsTools(p) && !a.wantsSubmodules() && !a.FillsCache && a.lacksLFS() == "" {
		return os.RemoveAll(a.path(setupDue))
	}
	lock, err := a.lock(setupLock)
	if err != nil {
		return err
	}
	defer lock.Close()
	if a.setupState() != report.SetupRunning { // A worker has just ended.
		return nil
	}
	// The output is emptied in place, since someone may have opened it already.
	if err := os.WriteFile(a.path(setupOutput), nil, 0o644); err != nil {
		return err
	}
	return detach(exec.Command(a.Program, "setup", "work"), lock)
}

// FollowSetup starts the setup if it is due, copies its output to w, and returns how it ended.
func (a Agent) FollowSetup(ctx context.Context, w io.Writer, again bool) error {
	if err := a.StartSetup(again); err != nil {
		return err
	}
	if a.setupState() == "" {
		return ErrNoSetup
	}
	out, err := os.OpenFile(a.path(setupOutput), os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer out.Close()
	if err := tail(ctx, w, out, func() bool { return a.locked(setupLock) }); err != nil {
		return err
	}
	switch a.setupState() {
	case report.SetupSucceeded:
		return nil
	case report.SetupFailed:
		return fmt.Errorf("%w: %s", ErrSetupFailed, a.lastSetup().Failure)
	default:
		return errors.New("the setup script did not run to its end")
	}
}

// awaitProject holds the agent back until the services listen and the setup has ended. A failed
// setup does not stop it: the user has been told, and may have sent the agent to fix it.
func (a Agent) awaitProject(ctx context.Context, progress io.Writer) error {
	if err := a.awaitServices(ctx, progress); err != nil {
		return err
	}
	if err := a.StartSetup(false); err != nil {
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
