package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/cmd/cage-agent/internal/runner"
)

// ask is the command with which the agent gives its reason for a request, and waits for the answer.
func ask(ctx context.Context, a runner.Agent, args []string) error {
	flags := pflag.NewFlagSet(approval.Program+" ID...", pflag.ContinueOnError)
	reason := flags.String("reason", "", "why the task needs it, for the user to read")
	patience := flags.Duration("wait", 90*time.Second, "how long to wait for the answer") // The agents end a command after two minutes.
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() == 0 {
		for _, r := range a.Requests {
			fmt.Println(approval.ShortID(r.ID), r.State, r.What)
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, *patience)
	defer cancel()
	asked, err := a.Ask(ctx, readSession, slices.Compact(slices.Sorted(slices.Values(flags.Args()))), *reason)
	for _, r := range asked {
		fmt.Println(runner.Answer(r))
		if r.State == approval.Pending && err == nil {
			err = exitError{errors.New("there is no answer yet"), session.TimeoutStatus}
		} else if r.State != approval.Allowed && r.State != approval.Pending {
			err = errors.New("it is not allowed")
		}
	}
	return err
}
