//go:build linux

// Package runner starts the coding agent inside its container, on a terminal or
// without one, and keeps the record of what it did in the home folder.
package runner

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/session"
	"cage.dev/cage/internal/stored"
)

// lockFile, in the folder ~/.cage, is held for as long as the agent runs.
const lockFile = "lock"

// ErrBusy means that an agent runs already. Two would trip over each other in one workspace.
var ErrBusy = errors.New("the agent is running already")

type Agent struct {
	session.Session
	Home, Workspace string
	// Memory is a folder that takes small files even when the disk is full, and does not outlive the pod.
	Memory string
	// Services are those of this pod.
	Services []session.Service
	// Program is cage-agent. Mise is the image's mise, or "".
	Program, Mise string
	// Inherited is the environment before the session's variables were set.
	Inherited []string
}

func (a Agent) path(name string) string { return filepath.Join(a.Home, ".cage", name) }

// lock takes the right to run the agent or the setup, until the file and all its copies are closed.
func (a Agent) lock(name string) (*os.File, error) {
	if err := os.MkdirAll(a.path(""), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(a.path(name), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	if unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) != nil {
		file.Close()
		return nil, ErrBusy
	}
	return file, nil
}

// alone calls do while no other process of the sandbox does, under that name.
func (a Agent) alone(name string, do func() error) error {
	lock := flock.New(filepath.Join(a.Memory, ".cage-"+name+".lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	return do()
}

func (a Agent) running() bool { return a.locked(lockFile) }

// locked asks about a lock without taking it, so that looking never makes a start fail.
func (a Agent) locked(name string) bool {
	file, err := os.Open(a.path(name))
	if err != nil {
		return false
	}
	defer file.Close()
	holder := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &holder) == nil && holder.Type != unix.F_UNLCK
}

// command is one of the profile's, for a conversation.
func (a Agent) command(ctx context.Context, argv []string, conversation string) *exec.Cmd {
	if script, err := exec.LookPath(argv[0]); err == nil && a.Profile.Node != "" {
		argv = slices.Concat([]string{a.node(ctx), script}, argv[1:])
	}
	cmd := exec.CommandContext(ctx, argv[0])
	for _, arg := range argv[1:] {
		cmd.Args = append(cmd.Args, strings.ReplaceAll(arg, profile.ConversationVariable, conversation))
	}
	cmd.Dir = a.Workspace
	return cmd
}

// prepare waits for the services and the setup, installs the agent if the image
// lacks it, and writes what it reads at its start.
func (a Agent) prepare(ctx context.Context, progress io.Writer) error {
	if err := a.awaitProject(ctx, progress); err != nil {
		return err
	}
	if err := a.SetEnvironment(); err != nil { // There may be new tools.
		return err
	}
	p := a.Profile
	if err := a.install(ctx, progress); err != nil {
		return err
	}
	for _, file := range p.Files {
		path := filepath.Join(a.Home, file.Path)
		if _, err := os.Lstat(path); file.Managed() || errors.Is(err, fs.ErrNotExist) {
			if err := stored.WriteFile(path, []byte(file.Content)); err != nil {
				return err
			}
		}
	}
	if err := a.keepGeminiHooks(); err != nil || p.Instructions == "" {
		return err
	}
	path := filepath.Join(a.Home, p.Instructions)
	own, _ := os.ReadFile(path) // The user may have none.
	return stored.WriteFile(path, []byte(withBriefing(string(own), a.Session)))
}

// detach starts a worker that outlives the caller and its terminal. It gets the lock as its first extra file.
func detach(worker *exec.Cmd, lock *os.File) error {
	worker.ExtraFiles, worker.SysProcAttr = []*os.File{lock}, &syscall.SysProcAttr{Setsid: true}
	if err := worker.Start(); err != nil {
		return err
	}
	go worker.Wait() //nolint:errcheck // A caller that lives on must collect it, and its record says how it ended.
	return nil
}

// endsSoon is asked after a failure. The pod's end is signalled to all at once, so a child can die of it before its worker hears of it.
func endsSoon(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return true
	case <-time.After(time.Second):
		return false
	}
}

// tail copies a file to w as it grows, for as long as going says.
func tail(ctx context.Context, w io.Writer, file *os.File, going func() bool) error {
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		ended := !going()
		_, err := io.Copy(w, file)
		return ended, err
	})
}
