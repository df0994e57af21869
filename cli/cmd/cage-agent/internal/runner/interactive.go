//go:build linux

package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"time"

	"cage.dev/cage/internal/stored"
)

// resumeFailsWithin is how soon an agent gives up when it finds no conversation to resume.
const resumeFailsWithin = 30 * time.Second

// Interact runs the agent on this terminal, in its last conversation if it has
// one. During a run it shows that run first.
func (a Agent) Interact(ctx context.Context) error {
	lock, err := a.lock(lockFile)
	if errors.Is(err, ErrBusy) {
		fmt.Println("cage: a run is under way. The agent opens here when it ends; detach with Ctrl-b d.")
		if err := a.Output(ctx, os.Stdout, true); err != nil {
			return err
		}
		lock, err = a.lock(lockFile)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := a.prepare(ctx, os.Stderr); err != nil {
		return err
	}
	if err := stored.WriteFile(a.path(interactiveFile), nil); err != nil {
		return err
	}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // Ctrl-C is the agent's.
	onTerminal := func(argv []string, conversation string) error {
		cmd := a.command(ctx, argv, conversation)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		return cmd.Run()
	}
	if last, started := a.conversation(), time.Now(); last != "" && len(a.Profile.Resume) > 0 {
		if err := onTerminal(a.Profile.Resume, last); err == nil || time.Since(started) > resumeFailsWithin {
			return err
		}
	}
	conversation, err := a.newConversation()
	if err != nil {
		return err
	}
	return onTerminal(a.Profile.Command, conversation)
}

// interactiveFile exists while the agent's last start was on a terminal.
const interactiveFile = "interactive"

func (a Agent) wasInteractive() bool {
	_, err := os.Stat(a.path(interactiveFile))
	return !errors.Is(err, fs.ErrNotExist)
}
