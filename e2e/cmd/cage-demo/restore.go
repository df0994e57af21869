package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/e2e/rig"
)

// show prints a cage command for the demo's repository, and runs it.
func show(ctx context.Context, r *rig.Rig, out io.Writer, args ...string) error {
	args = append(args, "--repo", repoURL)
	fmt.Fprintf(out, "\n$ cage %s\n", plain.Command(args...))
	cmd := r.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = out, out
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("cage %s: %w", args[0], err)
	}
	return nil
}

// deleteAndRestore deletes the sandbox with work that nothing else has, and checks that it comes back.
func deleteAndRestore(ctx context.Context, r *rig.Rig, out io.Writer) error {
	inside := func(script string) rig.Result {
		return r.Cage(ctx, "exec", "--repo", repoURL, branch, "--", "sh", "-ec", script)
	}
	notes := rand.Text()
	if err := inside("echo " + notes + " >~/notes.txt").Err(); err != nil {
		return fmt.Errorf("write a file: %w", err)
	}
	fmt.Fprintln(out, "\nNow a mistake: the sandbox is deleted with notes in its home folder.")
	if err := show(ctx, r, out, "delete", branch, "--force"); err != nil {
		return err
	}
	if err := show(ctx, r, out, "restore", branch); err != nil {
		return err
	}
	if got := inside("cat ~/notes.txt"); strings.TrimSpace(got.Stdout) != notes {
		return fmt.Errorf("the restored sandbox lacks its notes: %s", got.Output())
	}
	fmt.Fprintln(out, "\n  ok     the notes are back")
	return nil
}
