package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/cmd/cage-agent/internal/runner"
	"cage.dev/cage/cli/cmd/cage-agent/internal/sshd"
	"cage.dev/cage/cli/internal/duplex"
)

// attach joins the agent's tmux session, or starts it. tmux's server detaches,
// and lives on under PID 1 when the terminal goes.
func attach() error {
	if _, err := exec.LookPath("tmux"); err != nil {
		return errors.New(`this image has no tmux, which "cage attach" needs; "cage shell" works without it`)
	}
	tmux := []string{"tmux", "-u", "-f", layout.KitDir + "/" + layout.TmuxConfigName}
	return become(append(tmux, "new-session", "-A", "-s", runner.TmuxSession, "-c", layout.WorkspaceDir, layout.AgentBinary, "launch"))
}

// launch is the first window's program: the agent or, failing that, a shell below the reason.
func launch(ctx context.Context, a runner.Agent) error {
	switch {
	case a.Profile == nil:
	case a.MissingKey != "":
		fmt.Printf("cage: %s needs a key. On your machine run \"cage auth set %s\", then exit this shell and attach again.\n", a.Agent, a.MissingKey)
	default:
		err := a.Interact(ctx)
		if err == nil {
			return nil
		}
		fmt.Println(describe(fmt.Errorf("%s ended: %w", a.Agent, err)))
	}
	return become([]string{loginShell(), "-l"})
}

// takePrompt serves RunStart and Send.
func takePrompt(ctx context.Context, a runner.Agent, verb agentcmd.Verb) error {
	var request session.RunRequest
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	defer func() { _ = a.Tell(ctx) }() // The watcher makes up for a failure.
	if verb == agentcmd.RunStart {
		return a.Start(request)
	}
	run, err := a.Send(ctx, request)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(run)
}

// runID returns the last argument, if that is one.
func runID(args []string) string {
	if len(args) == 0 || args[len(args)-1] == agentcmd.Follow {
		return ""
	}
	return args[len(args)-1]
}

// hook never fails and prints nothing: either could steer the agent.
func hook(ctx context.Context) {
	var event runner.HookEvent
	a, err := agentOf()
	if _ = json.NewDecoder(os.Stdin).Decode(&event); err != nil { // A field of another type is left out, and the rest is read.
		return
	}
	if changed, _ := a.Hook(event); changed {
		_ = a.Tell(ctx) // The watcher makes up for a failure.
	}
}

func screen(ctx context.Context, a runner.Agent) error {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // However it ends, the viewer has gone.
		cancel()
	}()
	return a.Screen(ctx, os.Stdout)
}

// work is the life of a detached worker, which has been handed its lock.
func work(ctx context.Context, a runner.Agent, do func(context.Context) error) error {
	const lock = 3 // What it starts must not inherit it: a server left running would hold it for ever.
	syscall.CloseOnExec(lock)
	working, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	_ = a.Tell(ctx) // The watcher makes up for a failure.
	return errors.Join(do(working), a.Tell(ctx))
}

// serveSSH serves one connection on stdin and stdout. Each command goes through
// "exec", so that an editor's long connection follows changes of the environment.
func serveSSH() error {
	server := sshd.Server{Shell: []string{layout.AgentBinary, "exec", loginShell()}, Dir: layout.WorkspaceDir, Home: layout.HomeDir}
	return server.Serve(duplex.Join(os.Stdin, os.Stdout))
}
