// Package rig runs an instance in a simulated internet, through the built programs
// alone. The demo and the end-to-end tests share it. It needs root.
package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
)

// Rig is an instance and its world.
type Rig struct {
	// Bin holds the built programs.
	Bin string
	// Program is a cage to use in place of the one in Bin.
	Program  string
	Instance string
	// Home is $CAGE_HOME; empty leaves the choice to cage.
	Home     string
	WorldDir string
	// World is set by Up.
	World *world.Client
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	// Status is -1 if the command did not start, or was killed.
	Status int
}

// Output is both streams.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// Err is nil for status 0.
func (r Result) Err() error {
	if r.Status == 0 {
		return nil
	}
	return fmt.Errorf("status %d: %s", r.Status, strings.TrimSpace(r.Output()))
}

// Run runs cmd to its end, with stdin.
func Run(cmd *exec.Cmd, stdin string) Result {
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil && cmd.ProcessState == nil {
		stderr.WriteString(err.Error())
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Command is cage on this instance, run outside any checkout.
func (r *Rig) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, cmp.Or(r.Program, filepath.Join(r.Bin, "cage")), append([]string{"-I", r.Instance}, args...)...)
	cmd.Dir, cmd.Env = "/", os.Environ()
	if r.Home != "" {
		cmd.Env = append(cmd.Env, "CAGE_HOME="+r.Home, "XDG_CONFIG_HOME="+filepath.Join(r.Home, ".config")) // Never the developer's own settings.
	}
	return cmd
}

// Cage runs cage on this instance.
func (r *Rig) Cage(ctx context.Context, args ...string) Result {
	return Run(r.Command(ctx, args...), "")
}

// Up starts the world and the instance, or brings them up to date, and stores the world's credentials.
func (r *Rig) Up(ctx context.Context, progress io.Writer) error {
	schema := filepath.Join(r.Bin, "tools", "github-schema.graphql")
	if err := r.runWorld(ctx, "up", "--schema", schema); err != nil {
		return err
	}
	var err error
	if r.World, err = world.Open(r.WorldDir); err != nil {
		return err
	}
	up := r.Command(ctx, "up", "--driver", "local", "--uplink-netns", r.World.Namespace, "--dns", r.World.DNS.String(), "--extra-ca", r.World.CAFile)
	up.Stdout, up.Stderr = progress, progress
	if err := up.Run(); err != nil {
		return fmt.Errorf("cage up: %w", err)
	}
	return r.setCredentials(ctx)
}

// Borrow uses an instance and a world that are running, and needs no root. The
// instance must reach that world, and hold no credential that the world's would replace.
func (r *Rig) Borrow(ctx context.Context) error {
	var err error
	if r.World, err = world.Open(r.WorldDir); err != nil {
		return err
	}
	stored := r.Cage(ctx, "auth", "list", "--json")
	if err := stored.Err(); err != nil {
		return fmt.Errorf("cage auth list: %w", err)
	}
	if strings.TrimSpace(stored.Stdout) != "[]" {
		return fmt.Errorf("instance %q has credentials, and the tests need a spare one", r.Instance)
	}
	return r.setCredentials(ctx)
}

// GiveBack removes the world's credentials from the instance.
func (r *Rig) GiveBack(ctx context.Context) error {
	var err error
	for _, c := range r.credentials() {
		err = errors.Join(err, r.Cage(ctx, "auth", "remove", strings.Fields(c.args)[0]).Err())
	}
	return err
}

type credential struct{ args, value string }

func (r *Rig) credentials() []credential {
	keys := r.World.ModelKeys
	return []credential{
		{"github", r.World.Token}, {"plain-git --git --host " + forge.PlainHost, r.World.PlainToken},
		{"anthropic", keys.Anthropic}, {"openai", keys.OpenAI}, {"gemini", keys.Gemini},
	}
}

func (r *Rig) setCredentials(ctx context.Context) error {
	for _, c := range r.credentials() {
		if err := Run(r.Command(ctx, strings.Fields("auth set "+c.args)...), c.value).Err(); err != nil {
			return fmt.Errorf("cage auth set %s: %w", c.args, err)
		}
	}
	return nil
}

// Down removes the instance and the world, where they exist.
func (r *Rig) Down(ctx context.Context) error {
	var destroyErr error
	if r.Cage(ctx, "status", "--kubeconfig").Status == 0 {
		destroyErr = r.Cage(ctx, "destroy", "--force").Err()
	}
	if err := errors.Join(destroyErr, r.runWorld(ctx, "down"), os.RemoveAll(r.WorldDir)); err != nil {
		return err
	}
	_ = os.Remove(filepath.Dir(r.WorldDir)) // Only if no other world is there.
	return nil
}

func (r *Rig) runWorld(ctx context.Context, verb string, args ...string) error {
	cmd := exec.CommandContext(ctx, filepath.Join(r.Bin, "cage-world"), append([]string{verb, "--dir", r.WorldDir}, args...)...)
	if err := Run(cmd, "").Err(); err != nil {
		return fmt.Errorf("cage-world %s: %w", verb, err)
	}
	return nil
}
