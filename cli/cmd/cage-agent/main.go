// Command cage-agent is cage's half inside the sandbox. It runs as the agent and
// with the agent's rights, so nothing that it does is a guard.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/internal/agent"
	"cage.dev/cage/cli/internal/dryrun"
	"cage.dev/cage/cli/internal/kit"
	"cage.dev/cage/cli/internal/pid1"
	"cage.dev/cage/cli/internal/verify"
	"cage.dev/cage/cli/internal/workspace"
)

const usage = "usage: cage-agent COMMAND, as the cage CLI and the pod call it"

// exitError ends the program with a status other than 1.
type exitError struct {
	error
	status int
}

func main() {
	args := os.Args[1:]
	if name := filepath.Base(os.Args[0]); name == "gh" || name == dryrun.HelperName {
		args = append([]string{name}, args...)
	}
	err := run(context.Background(), args)
	if err == nil {
		return
	}
	if !errors.Is(err, pid1.ErrFirstFailed) {
		fmt.Fprintln(os.Stderr, describe(err))
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		os.Exit(exit.status)
	}
	os.Exit(1)
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New(usage)
	}
	switch args[0] {
	case "prepare":
		return prepare()
	case "init":
		return pid1.Run([]string{layout.AgentBinary, "clone"}, layout.AgentBinary, "watch")
	case "clone":
		return clone(ctx)
	case "ready":
		return ready()
	case "listening":
		return listening(ctx, args[1:])
	case "cp":
		return copyCommand(args[1:])
	case "exec":
		return become(args[1:])
	case "shell":
		return become([]string{loginShell(), "-l"})
	case "attach":
		return attach()
	case "ssh":
		return serveSSH()
	case "gh":
		return gh(ctx, args[1:])
	case dryrun.HelperName:
		return dryrun.Helper(ctx, args[1:], os.Stdin, os.Stdout, os.Stderr)
	case "pause": // Holds a pod's namespaces, on a node that has no other image for that.
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		<-ctx.Done()
		return nil
	}
	a, err := enter()
	if err != nil {
		return err
	}
	return asAgent(ctx, a, args)
}

// asAgent runs the commands that need the session.
func asAgent(ctx context.Context, a agent.Agent, args []string) error {
	switch args[0] {
	case "launch":
		return launch(ctx, a)
	case "run":
		return runCommand(ctx, a, args[1:])
	case "setup":
		return setupCommand(ctx, a, args[1:])
	case "watch":
		a.Watch(ctx)
		return nil
	case "diff":
		return workspace.Diff(ctx, a.Workspace, a.Base, args[1:], os.Stdout)
	case "verify":
		sandbox := verify.Sandbox{Session: a.Session, Home: a.Home, Workspace: a.Workspace, Mode: policy.Mode(args[len(args)-1])}
		return json.NewEncoder(os.Stdout).Encode(sandbox.Run(ctx))
	case "work":
		work, err := workspace.Unsaved(ctx, a.Workspace, a.Home, layout.ScratchDir)
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(work)
	}
	return errors.New(usage)
}

func readSession() (session.Session, error) {
	document, err := os.ReadFile(layout.SessionFile)
	if err != nil {
		return session.Session{}, fmt.Errorf("read session: %w", err)
	}
	return session.Decode(document)
}

func prepare() error {
	s, sessionErr := readSession()
	program, programErr := os.ReadFile("/proc/self/exe")
	roots, rootsErr := os.ReadFile("/etc/ssl/certs/ca-certificates.crt")
	services, servicesErr := session.ServicesFrom(os.Getenv)
	if err := errors.Join(sessionErr, programErr, rootsErr, servicesErr, kit.MakeFolders(), kit.MakeDataFolders(layout.WorkVolumeDir, services)); err != nil {
		return err
	}
	return kit.Write(layout.KitDir, s, program, roots)
}
