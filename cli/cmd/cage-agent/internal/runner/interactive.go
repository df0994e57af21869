//go:build linux

package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"cage.dev/cage/api/report"
	"cage.dev/cage/internal/stored"
)

// resumeFailsWithin is how soon an agent gives up when it finds no conversation to resume.
const resumeFailsWithin = 30 * time.Second

// Interact runs the agent on this terminal, in its last conversation if it has
// one. During a run it shows that run first.
func (a Agent) Interact(ctx context.Context) error {
	lock, err := a.takeTerminal()
	for errors.Is(err, ErrBusy) && !a.wasInteractive() {
		fmt.Println("cage: a run is under way. The agent opens here when it ends; detach with Ctrl-b d.")
		if err := a.Output(ctx, os.Stdout, "", true); err != nil {
			return err
		}
		time.Sleep(time.Second / 2) // Its worker has yet to let go.
		lock, err = a.takeTerminal()
	}
	if err != nil {
		return err
	}
	defer func() {
		lock.Close()
		_ = a.Tell(ctx)
	}()
	_ = a.Tell(ctx) // The watcher makes up for a failure.
	if err := a.prepare(ctx, os.Stderr); err != nil {
		return err
	}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // Ctrl-C is the agent's.
	start := func(argv []string, conversation string) error {
		fresh := turn{Since: time.Now(), Pane: os.Getenv("TMUX_PANE")}
		if hasHooks(filepath.Base(argv[0])) {
			fresh.State = report.AgentIdle
		}
		_ = a.changing(func() error { return a.storeTurn(fresh) }) // With the disk full, it only takes no messages.
		cmd := a.command(ctx, argv, conversation)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		return cmd.Run()
	}
	if last, started := a.conversation(), time.Now(); last != "" && len(a.Profile.Resume) > 0 {
		if err := start(a.Profile.Resume, last); err == nil || time.Since(started) > resumeFailsWithin {
			return err
		}
	}
	conversation, err := a.newConversation()
	if err != nil {
		return err
	}
	return start(a.Profile.Command, conversation)
}

// takeTerminal takes the agent's lock for a start on a terminal.
func (a Agent) takeTerminal() (lock *os.File, err error) {
	err = a.changing(func() error {
		if lock, err = a.lock(lockFile); err != nil {
			return err
		}
		return errors.Join(a.closeAbandoned(), stored.WriteFile(a.path(interactiveFile), nil), a.storeTurn(turn{State: report.AgentIdle}))
	})
	if err != nil && lock != nil {
		lock.Close()
	}
	return lock, err
}

func (a Agent) onTerminal() bool { return a.wasInteractive() && a.running() }

// interactiveFile exists while the agent's last start was on a terminal.
const interactiveFile = "interactive"

func (a Agent) wasInteractive() bool {
	_, err := os.Stat(a.path(interactiveFile))
	return !errors.Is(err, fs.ErrNotExist)
}
