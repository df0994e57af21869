//go:build linux

package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/agentcmd"
)

// TmuxSession is the session that "cage attach" joins.
const TmuxSession = "agent"

// screenful is how much of the end of a run's output counts as its screen.
const screenful = 32 << 10

// Screen writes what the agent shows, as a line of JSON, and again at each change, until ctx ends.
func (a Agent) Screen(ctx context.Context, w io.Writer) error {
	last, first := agentcmd.Shown{}, true
	return wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		now := a.screen(ctx)
		if now == last && !first {
			return false, nil
		}
		last, first = now, false
		return false, json.NewEncoder(w).Encode(now)
	})
}

func (a Agent) screen(ctx context.Context) agentcmd.Shown {
	run, err := a.Run("")
	if err != nil || a.wasInteractive() {
		pane := TmuxSession
		if a.onTerminal() {
			pane = cmp.Or(a.turn().Pane, pane)
		}
		shown, _ := tmux(ctx, "", "capture-pane", "-p", "-e", "-t", pane) // With no terminal there is nothing to show.
		return agentcmd.Shown{Text: shown, Terminal: true}
	}
	file, err := os.Open(a.runFile(run.ID, outputEnd))
	if err != nil {
		return agentcmd.Shown{}
	}
	defer file.Close()
	_, _ = file.Seek(-screenful, io.SeekEnd) // A shorter one is read from its start.
	shown, _ := io.ReadAll(io.LimitReader(file, screenful))
	return agentcmd.Shown{Text: string(shown)}
}
