// Command cage-demo starts the instance "demo" in a simulated internet, and shows
// what its sandbox can and cannot do there.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
)

const (
	repoURL = "https://github.com/acme/app"
	branch  = "feature-x"

	next = `
The instance is still up. Try:

  bin/cage -I demo list
  bin/cage -I demo logs feature-x --denied
  bin/cage -I demo verify feature-x
  bin/cage -I demo shell feature-x
  bin/cage -I demo attach feature-x                 # Claude Code on the scripted model; detach with Ctrl-b d
  bin/cage -I demo create x --repo ` + repoURL + `
  bin/tools/kubectl --kubeconfig "$(bin/cage -I demo status --kubeconfig)" get agentsandboxes
  make demo-down
`
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cage-demo: error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	self, err := os.Executable()
	switch {
	case err != nil:
		return err
	case len(args) != 1 || (args[0] != "up" && args[0] != "down"):
		return errors.New("usage: cage-demo up | down")
	case os.Geteuid() != 0:
		return errors.New(`it needs root; "make demo" asks for that`)
	}
	r := &rig.Rig{Bin: filepath.Dir(self), Instance: "demo", WorldDir: "/var/lib/cage-worlds/demo"}
	if args[0] == "down" {
		if err := r.Down(ctx); err != nil {
			return err
		}
		fmt.Println("The demo's instance and world are gone.")
		return nil
	}

	fmt.Println(`Starting the instance "demo" in the simulated internet, a small internet with no way off this machine.`)
	if err := r.Up(ctx, os.Stdout); err != nil {
		return err
	}
	// A second run keeps the sandbox, and whatever was tried in it.
	if r.Cage(ctx, "start", branch, "--repo", repoURL).Status != 0 {
		if err := show(ctx, r, os.Stdout, "create", branch, "--allow", world.EchoHost); err != nil {
			return err
		}
	}
	if err := play(ctx, r, os.Stdout); err != nil {
		return err
	}
	if err := runAgent(ctx, r, os.Stdout); err != nil {
		return err
	}
	if err := deleteAndRestore(ctx, r, os.Stdout); err != nil {
		return err
	}
	fmt.Print(next)
	return nil
}
