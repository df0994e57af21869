// Command cage-agent is cage's half inside the sandbox. It runs with the agent's rights, so nothing that it
// does is a guard. The exception is "prepare", which runs as root in the init container, before the agent exists.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/cmd/cage-agent/internal/gitwrap"
	"cage.dev/cage/cli/cmd/cage-agent/internal/pid1"
	"cage.dev/cage/cli/cmd/cage-agent/internal/podinit"
	"cage.dev/cage/cli/cmd/cage-agent/internal/rails"
	"cage.dev/cage/cli/cmd/cage-agent/internal/runner"
	"cage.dev/cage/cli/cmd/cage-agent/internal/verify"
	"cage.dev/cage/cli/cmd/cage-agent/internal/workspace"
	"cage.dev/cage/internal/idle"
	"cage.dev/cage/internal/reload"
)

// errUsage is what agentcmd.ReadError takes for an unknown verb.
var errUsage = errors.New("usage: cage-agent COMMAND, as the cage CLI and the pod call it")

// exitError ends the program with a status other than 1.
type exitError struct {
	error
	status int
}

func main() {
	args := os.Args[1:]
	if name := filepath.Base(os.Args[0]); name == "gh" || name == gitwrap.HelperName || name == approval.Program {
		args = append([]string{name}, args...)
	}
	verb, args := agentcmd.Parse(args)
	err := run(context.Background(), verb, args)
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

// run serves the verbs of agentcmd, and those with which the pod and cage-agent itself call it.
func run(ctx context.Context, verb agentcmd.Verb, args []string) error {
	switch verb {
	case "prepare":
		return prepare()
	case "init":
		go idle.ReleaseMemory(ctx)
		return pid1.Run([]string{layout.AgentBinary, "clone"}, layout.AgentBinary, "watch")
	case "clone":
		return clone(ctx)
	case "ready":
		return awaitReady(ctx)
	case "listening":
		return listening(ctx, args)
	case agentcmd.CopyOut:
		return copyOut(args)
	case agentcmd.CopyAdd, agentcmd.CopyOver:
		return copyIn(args, verb == agentcmd.CopyOver)
	case agentcmd.Exec:
		return become(args)
	case agentcmd.Shell:
		return become([]string{loginShell(), "-l"})
	case agentcmd.Attach:
		return attach()
	case agentcmd.SSH:
		return serveSSH()
	case verify.ContainedVerb:
		return verify.Contained(ctx, args, readSession)
	case "hook":
		hook(ctx)
		return nil
	case rails.Verb:
		return rail(ctx, args)
	case "gh":
		return gh(ctx, args)
	case gitwrap.ForetellVerb:
		s, err := readSession()
		if err != nil {
			return err
		}
		return gitwrap.Foretell(ctx, s.Repo)
	case gitwrap.HelperName:
		return gitwrap.Helper(ctx, args, os.Stdin, os.Stdout, os.Stderr)
	}
	a, err := enter()
	if err != nil {
		return err
	}
	return asAgent(ctx, a, verb, args)
}

// asAgent runs the verbs that need the session.
func asAgent(ctx context.Context, a runner.Agent, verb agentcmd.Verb, args []string) error {
	switch verb {
	case "launch":
		return launch(ctx, a)
	case "watch":
		go idle.ReleaseMemory(ctx)
		a.Watch(ctx, readSession)
		return nil
	case agentcmd.RunStart, agentcmd.Send:
		return takePrompt(ctx, a, verb)
	case agentcmd.Interrupt:
		return errors.Join(a.Interrupt(ctx, slices.Contains(args, agentcmd.Drop)), a.Tell(ctx))
	case agentcmd.Screen:
		return screen(ctx, a)
	case approval.Program:
		return ask(ctx, a, args)
	case "run work":
		return work(ctx, a, func(ctx context.Context) error { return a.Work(ctx, runID(args)) })
	case agentcmd.RunOutput:
		return a.Output(ctx, os.Stdout, runID(args), slices.Contains(args, agentcmd.Follow))
	case agentcmd.Verb(agentcmd.Runs):
		return agentcmd.Runs.Answer(os.Stdout, a.Runs())
	case agentcmd.Verb(agentcmd.TakesRounds):
		return agentcmd.TakesRounds.Answer(os.Stdout, true)
	case "setup work":
		return work(ctx, a, a.RunSetup)
	case agentcmd.SetupFollow:
		err := a.FollowSetup(ctx, os.Stdout, slices.Contains(args, agentcmd.Again))
		if errors.Is(err, runner.ErrNoSetup) && slices.Contains(args, agentcmd.IfAny) {
			return nil
		}
		return err
	case agentcmd.Diff:
		return workspace.Diff(ctx, a.Workspace, a.Base, args, os.Stdout)
	case agentcmd.Verb(agentcmd.LastRun):
		run, err := a.Run(runID(args))
		if err != nil {
			return err
		}
		return agentcmd.LastRun.Answer(os.Stdout, run)
	case agentcmd.Verb(agentcmd.Verify):
		sandbox := verify.Sandbox{Session: a.Session, Home: a.Home, Workspace: a.Workspace, Mode: policy.Mode(strings.Join(args, ""))}
		return agentcmd.Verify.Answer(os.Stdout, sandbox.Run(ctx, hasEngine()))
	case agentcmd.Verb(agentcmd.Unsaved):
		work, err := workspace.Unsaved(ctx, a.Workspace, a.Home, layout.ScratchDir)
		if err != nil {
			return err
		}
		return agentcmd.Unsaved.Answer(os.Stdout, work)
	}
	return errUsage
}

func hasEngine() bool { return os.Getenv(layout.EngineEnv) != "" }

func readSession() (session.Session, error) {
	document, err := reload.Read(layout.SessionFile)
	if err != nil {
		return session.Session{}, fmt.Errorf("read session: %w", err)
	}
	return session.Decode(document)
}

func prepare() error {
	s, err := readSession()
	if err != nil {
		return err
	}
	services, err := session.ServicesFrom(os.Getenv)
	if err != nil {
		return err
	}
	if hasEngine() {
		if err := podinit.PrepareEngine(); err != nil {
			return err
		}
	}
	if err := podinit.MakeFolders(); err != nil {
		return err
	}
	if err := podinit.MakeDataFolders(layout.WorkVolumeDir, services); err != nil {
		return err
	}
	s.Denied = strings.FieldsFunc(os.Getenv(layout.DeniedEnv), func(r rune) bool { return r == '\n' })
	program, programErr := os.ReadFile("/proc/self/exe")
	roots, rootsErr := os.ReadFile("/etc/ssl/certs/ca-certificates.crt")
	if err := errors.Join(programErr, rootsErr); err != nil {
		return err
	}
	return podinit.Write(layout.KitDir, s, program, roots)
}
