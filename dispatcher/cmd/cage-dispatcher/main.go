// Cage-dispatcher is the sidecar that holds the forge token. It takes the agent's
// requests to forge hosts from the egress, and lets through only the sandbox's
// own fetches, pushes and API operations.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/dispatcher/internal/server"
	"cage.dev/cage/internal/journal"
)

// options are the places that the dispatcher uses. A pod needs only the defaults.
type options struct {
	policy, forgeSocket, reportSocket, state, scratch, gate string
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("cage-dispatcher: ")
	o, err := parse(os.Args[1:])
	if err == nil {
		err = run(context.Background(), os.Args[1], o)
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, verb string, o options) error {
	switch verb {
	case "serve":
		return serve(ctx, o)
	case "audit":
		return journal.New(o.state, nil).Print(os.Stdout)
	case "diff":
		return server.Diff(ctx, o.reportSocket, os.Stdout)
	default:
		return exchange(ctx, verb, o)
	}
}

func parse(args []string) (options, error) {
	if len(args) == 0 || !slices.Contains([]string{"serve", "audit", "diff", "seed", "export"}, args[0]) {
		return options{}, errors.New("usage: cage-dispatcher serve | audit | diff | seed | export [flags]")
	}
	self, err := os.Executable()
	if err != nil {
		return options{}, fmt.Errorf("find this program: %w", err)
	}
	var o options
	flags := flag.NewFlagSet("cage-dispatcher "+args[0], flag.ContinueOnError)
	flags.StringVar(&o.policy, "policy", layout.PolicyFile, "the policy `file`, followed as it changes")
	flags.StringVar(&o.forgeSocket, "forge-socket", layout.ForgeSocket, "the `socket` that takes requests to forge hosts")
	flags.StringVar(&o.reportSocket, "report-socket", layout.ReportSocket, "the `socket` that serves the report")
	flags.StringVar(&o.state, "state", layout.StateDir, "the `folder` for the mirror and the record of pushes")
	flags.StringVar(&o.scratch, "scratch", layout.ScratchDir, "the `folder` in which the gate unpacks archives")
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
