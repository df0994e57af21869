// Package gitrun runs git in a working tree that belongs to the caller: the
// person's checkout, or the agent's workspace from inside its own container.
// Their configuration is theirs to have, so git gets their environment.
package gitrun

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// Tree is a working tree's folder.
type Tree string

// Run returns git's output without its last newline. An error carries git's own words.
func (t Tree) Run(ctx context.Context, args ...string) (string, error) {
	return t.Feed(ctx, nil, args...)
}

// Feed is Run with input.
func (t Tree) Feed(ctx context.Context, input io.Reader, args ...string) (string, error) {
	var out strings.Builder
	if err := t.Stream(ctx, input, &out, args...); err != nil {
		return "", err
	}
	return strings.TrimSuffix(out.String(), "\n"), nil
}

// Stream is Feed for output of any size.
func (t Tree) Stream(ctx context.Context, input io.Reader, out io.Writer, args ...string) error {
	_, err := t.Warnings(ctx, input, out, args...)
	return err
}

// Warnings is Stream, and returns what git said beside its output.
func (t Tree) Warnings(ctx context.Context, input io.Reader, out io.Writer, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = string(t), input, out, &stderr
	cmd.WaitDelay = time.Second // A helper of git's can outlive it, and hold its output open.
	// Options such as --git-dir=DIR come before the command's name.
	name := args[max(0, slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") }))]
	cmd.Env = append(os.Environ(), "GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0", "LC_ALL=C")
	switch err := cmd.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stderr.String(), nil
	case stderr.Len() > 0:
		return "", fmt.Errorf("git %s: %s", name, strings.Join(strings.Fields(stderr.String()), " "))
	default:
		return "", fmt.Errorf("git %s: %w", name, err)
	}
}

// Lines is Run for output with one item a line.
func (t Tree) Lines(ctx context.Context, args ...string) ([]string, error) {
	out, err := t.Run(ctx, args...)
	if out == "" {
		return nil, err
	}
	return strings.Split(out, "\n"), nil
}

// Commit returns the commit that name stands for, if there is one.
func (t Tree) Commit(ctx context.Context, name string) (string, bool) {
	commit, err := t.Run(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", name+"^{commit}")
	return commit, err == nil
}
