package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"cage.dev/cage/cli/internal/hosttool"
)

// maxOutput bounds what is kept of a program's output, which may come from the guest.
const maxOutput = 1 << 20

// rubyFrame is a line of the backtrace that follows the cause when Vagrant crashes.
var rubyFrame = regexp.MustCompile(`(?m)^\tfrom .*$`)

// call is one run of a program on the host.
type call struct {
	program string
	args    []string
	env     []string
	stdin   io.Reader
	// logged and loggedStdout copy stderr and stdout to the log.
	logged, loggedStdout bool
	// watch, if set, gets stderr too.
	watch io.Writer
}

func (m Machine) find(program string) (string, error) {
	dirs := slices.DeleteFunc(filepath.SplitList(m.getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	for _, dir := range dirs {
		// Links stay unresolved: a version manager's shim goes by the name that it is called.
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path, nil
		}
	}
	return "", &hosttool.MissingError{Tool: program}
}

// run returns stdout even on failure. Its error quotes the last line of stderr.
func (m Machine) run(ctx context.Context, c call) ([]byte, error) {
	path, err := m.find(c.program)
	if err != nil {
		return nil, err
	}
	var stdout, stderr tail
	outputs, diagnostics := []io.Writer{&stdout}, []io.Writer{&stderr}
	if c.logged {
		log, err := os.OpenFile(m.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		defer log.Close()
		fmt.Fprintln(log, "==", time.Now().Format(time.RFC3339), c.program, strings.Join(c.args, " "))
		diagnostics = append(diagnostics, log)
		if c.loggedStdout {
			outputs = append(outputs, log)
		}
	}
	if c.watch != nil {
		diagnostics = append(diagnostics, c.watch)
	}
	cmd := exec.CommandContext(ctx, path, c.args...)
	cmd.Env = slices.Concat(m.Env, []string{"SSH_AUTH_SOCK="}, c.env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.stdin, io.MultiWriter(outputs...), io.MultiWriter(diagnostics...)
	// Vagrant cleans up after one interrupt, but not after the second that a terminal would add.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = time.Minute
	err = cmd.Run()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		cause := strings.TrimPrefix(hosttool.LastWords(rubyFrame.ReplaceAll(stderr.kept, nil)), "error: ")
		return stdout.kept, fmt.Errorf("%s (%w)", cause, err)
	}
	return stdout.kept, nil
}

// tail keeps the end of what is written to it.
type tail struct{ kept []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-maxOutput):]
	return len(p), nil
}
