//go:build linux

package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/internal/gitrun"
	"cage.dev/cage/internal/stored"
)

// grace is how long an agent has to end once it is told to.
const grace = 5 * time.Second

// ErrNoRun means that the agent has never run without a terminal here.
var ErrNoRun = errors.New("the agent has had no run in this sandbox")

// Start begins a run, and returns. worker is a command that calls Work.
func (a Agent) Start(request session.RunRequest, worker *exec.Cmd) error {
	switch {
	case a.Profile == nil:
		return errors.New("this sandbox has no agent")
	case len(a.argv(request)) == 0:
		return fmt.Errorf("the profile of %s has no command for that", a.Agent)
	case a.MissingKey != "":
		return fmt.Errorf("this sandbox has no %s key", a.MissingKey)
	case request.Continue && a.conversation() == "":
		return errors.New("there is no conversation to continue")
	}
	lock, err := a.lock(lockFile)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := a.record(request); err != nil {
		return fmt.Errorf("record the run: %w", err)
	}
	return detach(worker, lock)
}

// record replaces the last run's files with those of a run that has just begun.
func (a Agent) record(request session.RunRequest) error {
	if err := stored.Write(a.path(requestFile), request); err != nil {
		return err
	}
	if err := stored.WriteFile(a.path(outputFile), nil); err != nil {
		return err
	}
	if err := os.RemoveAll(a.path(interactiveFile)); err != nil {
		return err
	}
	return stored.Write(a.path(recordFile), session.Run{Version: session.RunVersion, ID: request.ID, Started: time.Now()})
}

func (a Agent) argv(request session.RunRequest) []string {
	if request.Continue {
		return a.Profile.Continue
	}
	return a.Profile.Run
}

// Work carries out the run that Start began, until it ends or ctx does.
func (a Agent) Work(ctx context.Context) error {
	var request session.RunRequest
	document, err := os.ReadFile(a.path(requestFile))
	run, runErr := a.read()
	file, fileErr := os.OpenFile(a.path(outputFile), os.O_WRONLY|os.O_APPEND, 0)
	if err := errors.Join(err, runErr, fileErr); err != nil {
		return err
	}
	defer file.Close()
	if err := json.Unmarshal(document, &request); err != nil {
		return err
	}
	if request.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, request.Timeout)
		defer cancel()
	}

	tree, upstream := gitrun.Tree(a.Workspace), "refs/remotes/origin/"+a.Branch
	known, _ := tree.Lines(ctx, "rev-parse", "--not", "--remotes=origin") // All that upstream had before.
	out := &transcript{out: file, events: a.Profile.Output == profile.ClaudeStream}
	err = a.execute(ctx, request, out)
	out.flush()

	run.Status, run.Reason = outcome(ctx.Err(), err, out.last, request.Timeout)
	log := append([]string{"log", "--no-show-signature", "--reverse", "--max-count=100", "--format=%h %s", upstream}, known...)
	run.Pushed, _ = tree.Lines(context.WithoutCancel(ctx), append(log, "--")...) // It fails if the branch was never pushed.
	run.Ended = time.Now()
	return stored.Write(a.path(recordFile), run)
}

func (a Agent) execute(ctx context.Context, request session.RunRequest, out io.Writer) error {
	err := a.prepare(ctx, out)
	conversation := a.conversation()
	if err == nil && !request.Continue {
		conversation, err = a.newConversation()
	}
	if err != nil {
		return err
	}
	cmd := a.command(ctx, a.argv(request), conversation)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(request.Prompt), out, out
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, grace
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	if err = cmd.Run(); ctx.Err() != nil && cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // It fails when none of the group is left.
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil // It ended well, and left a server running.
	}
	return err
}

func (a Agent) read() (session.Run, error) {
	run, err := stored.Read[session.Run](a.path(recordFile), session.RunVersion)
	if err == nil && run.Version == 0 {
		return run, ErrNoRun
	}
	return run, err
}

// LastRun returns the record of the last run. One whose worker has gone without a word counts as interrupted.
func (a Agent) LastRun() (session.Run, error) {
	running := a.running() && !a.wasInteractive() // Asked first: a worker writes its record before it lets go.
	run, err := a.read()
	if err == nil && run.Ended.IsZero() && !running {
		run.Ended, run.Status, run.Reason = run.Started, 1, report.Interrupted
		if info, err := os.Stat(a.path(outputFile)); err == nil && info.ModTime().After(run.Ended) {
			run.Ended = info.ModTime()
		}
	}
	return run, err
}

// Output copies the last run's output to w and, with follow, goes on until that run has ended.
func (a Agent) Output(ctx context.Context, w io.Writer, follow bool) error {
	file, err := os.Open(a.path(outputFile))
	if err != nil {
		return ErrNoRun
	}
	defer file.Close()
	return tail(ctx, w, file, func() bool { return follow && a.running() && !a.wasInteractive() })
}
