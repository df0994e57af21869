// Package git is the only place where the dispatcher starts git: with no shell,
// an environment built from nothing, no global or system configuration, a
// deadline and capped output.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// deadline ends a command whose caller set no earlier one.
	deadline = time.Hour
	// maxOutput caps what Output holds in memory.
	maxOutput = 64 << 20
	maxStderr = 4 << 10
)

// ErrOutputTooLarge means that a command printed more than Output holds.
var ErrOutputTooLarge = errors.New("git printed more than 64 MiB")

// Setting is one configuration value. It reaches git through the environment,
// so a credential in it is neither in the arguments nor on disk.
type Setting struct{ Key, Value string }

// Repository runs commands in one bare repository.
type Repository struct {
	Dir      string
	Settings []Setting
	// Env holds further variables, as NAME=value.
	Env []string
}

// Error is a command's failure. Stderr can quote names from the repository.
type Error struct {
	Command string
	Stderr  string
	Err     error
}

func (e *Error) Error() string { return fmt.Sprintf("git %s: %v: %s", e.Command, e.Err, e.Stderr) }

// Unwrap returns the exit status, or the context's error if that ended the command.
func (e *Error) Unwrap() error { return e.Err }

// ExitedWith reports whether err is git's exit with that status.
func ExitedWith(err error, status int) bool {
	var exit *exec.ExitError
	return errors.As(err, &exit) && exit.ExitCode() == status
}

// With returns a copy of r that has more variables.
func (r Repository) With(env ...string) Repository {
	r.Env = slices.Concat(r.Env, env)
	return r
}

// Output runs a command and returns what it printed.
func (r Repository) Output(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	var out strings.Builder
	err := r.Stream(ctx, stdin, func(stdout io.Reader) error {
		if n, err := io.Copy(&out, io.LimitReader(stdout, maxOutput+1)); n <= maxOutput {
			return err
		}
		return ErrOutputTooLarge
	}, args...)
	return out.String(), err
}

// Stream runs a command while read consumes its output. An error from read stops the command.
func (r Repository) Stream(ctx context.Context, stdin io.Reader, read func(stdout io.Reader) error, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	var stderr head
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = "/", r.environment(), stdin, &stderr
	// git starts helpers of its own, which must end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return &Error{Command: args[0], Err: err}
	}
	if err = read(stdout); err == nil {
		_, err = io.Copy(io.Discard, stdout)
	}
	if err != nil {
		cancel()
		_ = cmd.Wait() // It was killed for the reason in err.
		return err
	}
	if err := cmd.Wait(); err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return &Error{Command: args[0], Stderr: string(bytes.TrimSpace(stderr)), Err: err}
	}
	return nil
}

func (r Repository) environment() []string {
	settings := append([]Setting{
		{"core.hooksPath", "/dev/null"},
		// Nothing runs in the background, and what a finished command wrote survives a power cut.
		{"gc.auto", "0"}, {"maintenance.auto", "false"}, {"core.fsync", "objects,pack-metadata,reference"},
		{"protocol.allow", "never"}, {"protocol.https.allow", "always"},
		// git shares the container's memory with the push scanner.
		{"pack.threads", "1"}, {"pack.windowMemory", "32m"}, {"pack.deltaCacheSize", "32m"},
		{"core.deltaBaseCacheLimit", "32m"}, {"core.bigFileThreshold", "16m"},
		{"core.packedGitWindowSize", "16m"}, {"core.packedGitLimit", "128m"},
	}, r.Settings...)
	env := []string{
		"PATH=/usr/local/bin:/usr/bin:/bin", "LC_ALL=C", "GIT_DIR=" + r.Dir,
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1",
		"GIT_TERMINAL_PROMPT=0", "GIT_NO_REPLACE_OBJECTS=1",
		fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(settings)),
	}
	for i, s := range settings {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s.Key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s.Value))
	}
	return append(env, r.Env...)
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxStderr-len(*h))]...)
	return len(p), nil
}
