//go:build linux

// Command cage-engine is the first process of the engine's container. It runs Podman when the agent asks for it,
// in a network of its own that reaches the pod's only through a relay.
//
// It starts inside the engine's user namespace, where the agent's containers can take it over. So only its system-call
// filter is a guard: what the relay sends on meets the pod's firewall like anything else of the agent's.
//
//	cage-engine serve
//	cage-engine crun ARGS...   what Podman calls in place of crun
package main

import (
	"errors"
	"fmt"
	"os"
)

func main() {
	err := errors.New("usage: cage-engine serve, as the pod calls it")
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "serve":
		err = serve()
	case len(args) > 0 && args[0] == "crun":
		err = crun(args[1:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cage: error:", err)
		os.Exit(1)
	}
}
