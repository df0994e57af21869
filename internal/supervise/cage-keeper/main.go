//go:build linux

// Command cage-keeper is a sidecar's first process. Each sandbox runs two, so it links almost nothing.
package main

import "cage.dev/cage/internal/supervise"

func main() { supervise.Keep() }
