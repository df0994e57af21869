package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/cmd/cage-agent/internal/ghwrap"
	"cage.dev/cage/cli/cmd/cage-agent/internal/inside"
	"cage.dev/cage/cli/cmd/cage-agent/internal/rails"
	"cage.dev/cage/cli/cmd/cage-agent/internal/review"
	"cage.dev/cage/cli/cmd/cage-agent/internal/runner"
)

// The statuses that shells use.
const (
	cannotRun = 126
	notFound  = 127
)

// agentOf describes the sandbox as the session has it now.
func agentOf() (runner.Agent, error) {
	s, sessionErr := readSession()
	services, err := session.ServicesFrom(os.Getenv)
	return runner.Agent{
		Session: s, Home: layout.HomeDir, Workspace: layout.WorkspaceDir, Memory: memoryDir,
		Services: services, Program: layout.AgentBinary, Inherited: os.Environ(),
	}, errors.Join(sessionErr, err)
}

// enter gives this process the agent's environment.
func enter() (runner.Agent, error) {
	a, err := agentOf()
	if err != nil {
		return runner.Agent{}, err
	}
	a.NoteUse()
	a.Mise, _ = exec.LookPath("mise") // An image of the user's may have none.
	err = a.SetEnvironment()
	if os.Getenv("TERM") == "xterm" { // The runtime's choice for any terminal.
		err = errors.Join(err, os.Setenv("TERM", "xterm-256color"))
	}
	if err := errors.Join(err, os.Setenv("SHELL", loginShell())); err != nil {
		return runner.Agent{}, fmt.Errorf("set the environment: %w", err)
	}
	return a, nil
}

// become replaces this process with argv, in the agent's environment.
func become(argv []string) error {
	if len(argv) == 0 {
		return errUsage
	}
	if _, err := enter(); err != nil {
		return err
	}
	program, err := exec.LookPath(argv[0])
	if err == nil {
		err = syscall.Exec(program, argv, os.Environ())
	}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitError{fmt.Errorf("%q: no such command in the sandbox", argv[0]), notFound}
	}
	return exitError{fmt.Errorf("run %q: %w", argv[0], err), cannotRun}
}

func loginShell() string {
	bash, _ := exec.LookPath("bash")
	return cmp.Or(bash, "/bin/sh")
}

func gh(ctx context.Context, args []string) error {
	if refused := ghwrap.Refuse(args); refused != nil {
		_, _ = inside.Post(ctx, report.EarlyRefusalPath, []byte(ghwrap.Command(args))) // The user should see that it was tried.
		return refused
	}
	if rest, ok := ghwrap.Threads(args); ok {
		s, err := readSession()
		if err != nil {
			return err
		}
		return review.Run(ctx, review.Deps{
			Host: s.Host(), Repo: s.Repo, Upstream: s.Upstream, Branch: s.Branch, Client: &http.Client{Timeout: time.Minute}, Token: policy.ForgePlaceholder,
			In: os.Stdin, Out: os.Stdout, Err: os.Stderr,
		}, rest)
	}
	program, err := ghwrap.Real(os.Getenv("PATH"), layout.AgentBinary)
	if err != nil {
		return exitError{err, notFound}
	}
	return syscall.Exec(program, append([]string{"gh"}, args...), os.Environ())
}

// rail stands in for the program that args start with, and becomes that unless the command is denied.
func rail(ctx context.Context, args []string) error {
	s, err := readSession()
	if err != nil || len(args) == 0 {
		return cmp.Or(err, errUsage)
	}
	if i := slices.IndexFunc(s.Denied, func(command string) bool { return rails.Matches(command, args) }); i >= 0 {
		_, _ = inside.Post(ctx, report.EarlyRefusalPath, []byte(report.DeniedCommand)) // The user should see that it was tried.
		return exitError{profile.RefuseCommand(s.Denied[i]), cannotRun}
	}
	program, err := rails.Next(args[0])
	if err != nil {
		return exitError{err, notFound}
	}
	return syscall.Exec(program, append([]string{program}, args[1:]...), os.Environ())
}

func describe(err error) string {
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		text := refused.Text()
		return text[:len(text)-1]
	}
	return agentcmd.ErrorPrefix + plain.Line(err.Error())
}
