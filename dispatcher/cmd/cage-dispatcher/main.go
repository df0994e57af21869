// Cage-dispatcher is the sidecar that holds the git token. It takes the agent's
// requests to git hosts from the egress, and lets through only the sandbox's
// own fetches, pushes and API operations.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/dispatcher/internal/server"
	"cage.dev/cage/internal/journal"
)

// options are the places that the dispatcher uses. A pod needs only the defaults.
type options struct {
	policy, forgeSocket, reportSocket, state, scratch, gate string
}

func main() {
	o, err := parse(os.Args[1:])
	if err == nil {
		err = run(context.Background(), agentcmd.Verb(os.Args[1]), o)
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, agentcmd.ErrorPrefix+plain.Line(err.Error()))
		os.Exit(1)
	}
}

func run(ctx context.Context, verb agentcmd.Verb, o options) error {
	switch verb {
	case "serve":
		return serve(ctx, o)
	case agentcmd.Audit:
		return journal.New(o.state, nil).Print(os.Stdout)
	case agentcmd.Diff:
		return server.Diff(ctx, o.reportSocket, agentcmd.DiffStyle{}, os.Stdout)
	case agentcmd.Compare:
		var style agentcmd.DiffStyle
		if err := json.NewDecoder(os.Stdin).Decode(&style); err != nil {
			return fmt.Errorf("read the style: %w", err)
		}
		return server.Diff(ctx, o.reportSocket, style, os.Stdout)
	default:
		return exchange(ctx, verb, o)
	}
}

func parse(args []string) (options, error) {
	verbs := []agentcmd.Verb{"serve", agentcmd.Audit, agentcmd.Diff, agentcmd.Compare, agentcmd.Refs, agentcmd.Receive, agentcmd.Export}
	if len(args) == 0 || !slices.Contains(verbs, agentcmd.Verb(args[0])) {
		return options{}, errors.New("usage: cage-dispatcher serve | audit | diff | compare | refs | receive | export [flags]")
	}
	self, err := os.Executable()
	if err != nil {
		return options{}, fmt.Errorf("find this program: %w", err)
	}
	var o options
	flags := flag.NewFlagSet("cage-dispatcher "+args[0], flag.ContinueOnError)
	flags.StringVar(&o.policy, "policy", layout.PolicyFile, "the policy `file`, followed as it changes")
	flags.StringVar(&o.forgeSocket, "forge-socket", layout.ForgeSocket, "the `socket` that takes requests to git hosts")
	flags.StringVar(&o.reportSocket, "report-socket", layout.ReportSocket, "the `socket` that serves the report")
	flags.StringVar(&o.state, "state", layout.StateDir, "the `folder` for the mirror and the record of pushes")
	flags.StringVar(&o.scratch, "scratch", layout.ScratchDir, "the `folder` in which the push scanner unpacks archives")
	flags.StringVar(&o.gate, "gate", filepath.Join(filepath.Dir(self), "cage-gate"), "the cage-gate `program`")
	if err := flags.Parse(args[1:]); err != nil {
		return options{}, err
	}
	if flags.NArg() > 0 {
		return options{}, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	o.state, err = filepath.Abs(o.state)
	return o, err
}
