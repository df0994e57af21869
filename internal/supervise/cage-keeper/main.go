//go:build linux

// Command cage-keeper is a sidecar's first process. Each sandbox runs two, so it links almost nothing.
package main

import (
	"fmt"
	"os"

	"cage.dev/cage/internal/supervise"
)

func main() {
	if err := supervise.Keep(); err != nil {
		fmt.Fprintln(os.Stderr, supervise.Keeper+": error:", err)
		os.Exit(1)
	}
}
