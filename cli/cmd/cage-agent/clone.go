package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/cli/cmd/cage-agent/internal/podinit"
	"cage.dev/cage/cli/cmd/cage-agent/internal/runner"
	"cage.dev/cage/cli/cmd/cage-agent/internal/workspace"
	"cage.dev/cage/cli/internal/gitrun"
)

const (
	// fetchTries is how often a fetch may fail from a repository that does answer.
	fetchTries = 3
	maxPause   = 10 * time.Second
)

// clone prepares the workspace and starts its setup. Its error is the container's last line, which the operator shows.
func clone(ctx context.Context) error {
	for hasEngine() && !engineListens() {
		time.Sleep(50 * time.Millisecond) // The setup may need it. The operator says why one does not start.
	}
	if err := tidy(ctx); err != nil {
		return err
	}
	if err := podinit.LinkGitConfig(layout.HomeDir); err != nil {
		fmt.Fprintln(os.Stderr, describe(err)) // A full volume must not keep the user from their work.
	}
	a, err := enter()
	if err != nil || (a.FillsCache && workspace.FromCache(a.Workspace)) { // A cache that is filled stays as it is.
		return err
	}
	hadWork, _ := workspace.Cloned(a.Workspace) // The clone meets the same error.
	if err := cloneWhenReachable(ctx, a); err != nil || a.Awaits() {
		return err
	}
	if err := a.StartSetup(false); err != nil {
		fmt.Fprintln(os.Stderr, describe(err)) // "cage setup" tries again, and shows it.
	}
	if !hadWork {
		_ = a.Tell(ctx) // That makes the sandbox ready. The watch would first count work that cannot be there.
	}
	return nil
}

// cloneWhenReachable waits for as long as the repository does not answer: the
// sidecars may start late, and the user may yet fix a token. The dispatcher
// reports those causes, and exiting would only add the kubelet's back-off.
func cloneWhenReachable(ctx context.Context, a runner.Agent) error {
	failures := 0
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, maxPause) {
		err := a.Clone(ctx)
		if !errors.Is(err, workspace.ErrFetch) {
			return err
		}
		if _, silent := gitrun.Tree("/").Run(ctx, "ls-remote", a.Repo.CloneURL(), "HEAD"); silent == nil {
			if failures++; failures == fetchTries {
				return err
			}
			continue
		}
		fmt.Fprintln(os.Stderr, describe(err))
		time.Sleep(pause)
	}
}

func engineListens() bool {
	_, err := os.Stat(layout.EngineSocket)
	return err == nil
}
