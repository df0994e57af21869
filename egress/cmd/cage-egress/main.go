// Command cage-egress is a sandbox's one way out. "fence" installs the rules
// that send the agent's traffic to it, "serve" judges that traffic, and "audit"
// prints the record.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/egress/internal/fence"
	"cage.dev/cage/internal/journal"
)

const usage = "usage: cage-egress fence | serve [--policy FILE] [--sockets DIR] [--scratch DIR] [--state DIR] | audit"

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "cage-egress: error:", plain.Line(err.Error()))
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 1 && args[0] == "fence":
		return fence.Install()
	case len(args) == 1 && args[0] == string(agentcmd.Audit):
		return journal.New(layout.StateDir, nil).Print(os.Stdout)
	case len(args) > 0 && args[0] == "serve":
		var p paths
		flags := flag.NewFlagSet("serve", flag.ContinueOnError)
		flags.SetOutput(io.Discard)
		flags.StringVar(&p.policy, "policy", layout.PolicyFile, "")
		flags.StringVar(&p.sockets, "sockets", layout.SocketDir, "")
		flags.StringVar(&p.scratch, "scratch", layout.ScratchDir, "")
		flags.StringVar(&p.state, "state", layout.StateDir, "")
		if flags.Parse(args[1:]) == nil && flags.NArg() == 0 {
			return serve(ctx, p)
		}
	}
	return errors.New(usage)
}
