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
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stdin = string(t), input
	cmd.WaitDelay = time.Second // A helper of git's can outlive it, and hold its output open.
	// Options such as --git-dir=DIR come before the command's name.
	name := args[max(0, slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") }))]
	cmd.Env = append(os.Environ(), "GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0", "LC_ALL=C")
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		return "", fmt.Errorf("git %s: %s", name, strings.Join(strings.Fields(string(exit.Stderr)), " "))
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("git %s: %w", name, err)
	}
	return strings.TrimSuffix(string(out), "\n"), nil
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
