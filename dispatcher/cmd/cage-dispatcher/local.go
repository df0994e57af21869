package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/standin"
	"cage.dev/cage/internal/reload"
)

// exchange runs the verbs that the CLI calls for a repository with no git host.
// People who may not read credentials may run them, so all refuse in a
// sandbox that could hold one.
func exchange(ctx context.Context, verb agentcmd.Verb, o options) error {
	document, err := reload.Read(o.policy)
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
	switch upstream := standin.New(o.state); verb {
	case agentcmd.Refs:
		history, err := upstream.History(ctx)
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(history)
	case agentcmd.Receive:
		return upstream.Receive(ctx, p.Branch, os.Stdin)
	default:
		return upstream.Export(ctx, p.Branch, os.Stdin, os.Stdout)
	}
}
