package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/standin"
)

// exchange runs "seed" or "export", which the CLI calls for a repository with no
// forge. People who may not read credentials may run them, so both refuse in a
// sandbox that could hold one.
func exchange(ctx context.Context, verb agentcmd.Verb, o options) error {
	document, err := os.ReadFile(o.policy)
	if err != nil {
		return fmt.Errorf("read dispatcher policy: %w", err)
	}
	p, err := policy.DecodeDispatcher(document)
	if err != nil {
		return err
	}
	if !p.Repo.IsLocal() {
		return errors.New("this sandbox's repository is on a git host")
	}
	if verb == agentcmd.Seed {
		return standin.New(o.state).Seed(ctx, os.Stdin)
	}
	return standin.New(o.state).Export(ctx, p.Branch, os.Stdout)
}
