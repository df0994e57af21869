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

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/internal/gitrun"
	"cage.dev/cage/internal/stored"
)

// grace is how long an agent has to end once it is told to.
const grace = 5 * time.Second

var errInterrupted = errors.New(report.InterruptedByUser)

// Work carries out the run that begin handed over, until it ends or ctx does.
func (a Agent) Work(ctx context.Context, id string) error {
	request, err := a.request(id)
	file, fileErr := os.OpenFile(a.runFile(id, outputEnd), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err := cmp.Or(err, fileErr, a.checkAgent()); err != nil {
		return a.changing(func() error { return a.edit(id, end(1, err.Error(), "")) })
	}
	defer file.Close()
	after := context.WithoutCancel(ctx)
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	go wait.UntilWithContext(ctx, func(context.Context) {
		if _, err := os.Stat(a.runFile(id, interruptEnd)); err == nil {
			interrupt(errInterrupted)
		}
	}, 200*time.Millisecond)
	if request.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, request.Timeout)
		defer cancel()
	}

	tree, upstream := gitrun.Tree(a.Workspace), "refs/remotes/origin/"+a.Branch
	known, _ := tree.Lines(ctx, "rev-parse", "--not", "--remotes=origin", "--remotes=upstream") // All that upstream had before.
	out := &transcript{out: file, events: a.Profile.Output == profile.ClaudeStream}
	started, err := a.execute(ctx, request, out)
	out.flush()
	if err != nil && endsSoon(ctx) {
		err = ctx.Err()
	}

	status, reason := outcome(context.Cause(ctx), err, out.last, request.Timeout)
	if request.Continue && !started && reason == report.Interrupted {
		return a.putBack(id)
	}
	log := append([]string{"log", "--no-show-signature", "--reverse", "--max-count=100", "--format=%h %s", upstream}, known...)
	pushed, _ := tree.Lines(after, append(log, "--")...) // It fails if the branch was never pushed.
	a.CountWork(after)                                   // Whoever hears of the end must see what it left.
	return a.changing(func() error {
		return a.edit(id, func(run *session.Run) {
			run.Pushed = pushed
			end(status, reason, cmp.Or(a.turn().Words, excerpt(out.last)))(run)
		})
	})
}

func (a Agent) execute(ctx context.Context, request session.RunRequest, out io.Writer) (started bool, err error) {
	err = a.prepare(ctx, out)
	argv, conversation := a.Profile.Continue, a.conversation()
	if err == nil && (!request.Continue || len(argv) == 0 || conversation == "") {
		argv = a.Profile.Run
		conversation, err = a.newConversation()
	}
	if err != nil {
		return false, err
	}
	cmd := a.command(ctx, argv, conversation)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(request.Prompt), out, out
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, grace
	interrupted := func() bool { return errors.Is(context.Cause(ctx), errInterrupted) }
	cmd.Cancel = func() error {
		if interrupted() {
			return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) // As Ctrl-C, which a server in the background ignores.
		}
		return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
	}
	if err := cmd.Start(); err != nil {
		return false, err
	}
	_ = a.changing(func() error { // It stays unsure.
		return a.edit(request.ID, func(run *session.Run) { run.Delivery = session.Delivered })
	})
	if err = cmd.Wait(); ctx.Err() != nil && !interrupted() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // It fails when none of the group is left.
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		return true, nil // It ended well, and left a server running.
	}
	return true, err
}

// Interrupt ends the agent's turn, and returns when a run has ended. With drop, it first empties the queue.
func (a Agent) Interrupt(ctx context.Context, drop bool) error {
	if drop {
		if err := a.drop(); err != nil {
			return err
		}
	}
	if a.onTerminal() {
		return a.escape(ctx)
	}
	if run, _ := a.Run(""); isOpen(run) {
		if err := stored.WriteFile(a.runFile(run.ID, interruptEnd), nil); err != nil {
			return err
		}
		return a.Output(ctx, io.Discard, run.ID, true)
	}
	return nil
}

// Output copies a run's output to w. With follow, it waits for one that is queued, and goes on until the run has ended.
func (a Agent) Output(ctx context.Context, w io.Writer, id string, follow bool) error {
	run, err := a.Run(id)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(a.runFile(run.ID, outputEnd), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	err = tail(ctx, w, file, func() bool {
		running := a.running() // Asked first: a worker writes its record before it lets go.
		run, _ = stored.Read[session.Run](a.runFile(run.ID, recordEnd), session.RunVersion)
		return follow && (run.Delivery == session.Queued || (isOpen(run) && (running || a.running())))
	})
	if err == nil && run.Typed && run.Words != "" {
		_, err = fmt.Fprintln(w, run.Words)
	}
	return err
}
