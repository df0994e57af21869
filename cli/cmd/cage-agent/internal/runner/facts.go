//go:build linux

package runner

import (
	"context"
	"encoding/json"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"cage.dev/cage/api/report"
	"cage.dev/cage/cli/cmd/cage-agent/internal/inside"
	"cage.dev/cage/cli/cmd/cage-agent/internal/workspace"
)

const (
	// TmuxSession is the session that "cage attach" joins.
	TmuxSession = "agent"

	// quietAfter is how long a terminal must stand still for its agent to count as waiting.
	quietAfter = 10 * time.Second
	minPause   = 5 * time.Second
)

// Watch sends the egress the agent's status until ctx ends. It spends at most a
// twentieth of its time on that, however large the workspace is.
func (a Agent) Watch(ctx context.Context) {
	for {
		started := time.Now()
		_ = a.Tell(ctx) // The next round makes up for it.
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(minPause, 20*time.Since(started))):
		}
	}
}

// Tell sends the egress the agent's present status.
func (a Agent) Tell(ctx context.Context) error {
	work := workspace.Glance(ctx, a.Workspace)
	facts := a.state(ctx) // Last, so that a slow look cannot make it stale.
	facts.Uncommitted, facts.Unpushed, facts.Setup = work.Uncommitted, work.Unpushed, a.setupState()
	facts.Uncached = a.lastSetup().Uncached
	document, err := json.Marshal(facts)
	if err != nil {
		return err
	}
	reply, err := inside.Post(ctx, report.FactsPath, document)
	if reply.Rule != "" { // The scan knows a secret in the reason that we do not.
		facts.Reason = "see its output"
		document, _ = json.Marshal(facts)
		_, err = inside.Post(ctx, report.FactsPath, document)
	}
	return err
}

func (a Agent) state(ctx context.Context) report.Facts {
	run, err := a.LastRun()
	switch interactive := a.wasInteractive(); {
	case interactive && a.running():
		stamp, _ := exec.CommandContext(ctx, "tmux", "display-message", "-p", "-t", TmuxSession, "#{window_activity}").Output()
		if seconds, _ := strconv.ParseInt(strings.TrimSpace(string(stamp)), 10, 64); time.Since(time.Unix(seconds, 0)) > quietAfter {
			return report.Facts{State: report.AgentWaiting}
		}
		return report.Facts{State: report.AgentWorking}
	case interactive || err != nil:
		return report.Facts{State: report.AgentIdle}
	case run.Ended.IsZero():
		return report.Facts{State: report.AgentWorking, Run: run.ID}
	case run.Status == 0:
		return report.Facts{State: report.AgentFinished, Run: run.ID}
	}
	return report.Facts{State: report.AgentFailed, Run: run.ID, Reason: run.Reason}
}
