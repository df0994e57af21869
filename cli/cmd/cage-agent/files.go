package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/transfer"
)

// copyCommand serves "cage cp": "out PATH", or "add PATH NAME" for something called NAME on
// the other side. "in" is "add" that replaces what differs. Both print each name that they leave out.
func copyCommand(args []string) error {
	switch {
	case len(args) == 2 && args[0] == "out":
		return transfer.Pack(os.Stdout, resolve(args[1]))
	case len(args) == 3 && (args[0] == "add" || args[0] == "in"):
		target := transfer.Target(args[2], resolve(args[1]))
		if err := transfer.OutsideGit(target); err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		result, err := transfer.Unpack(os.Stdin, target, args[0] == "in")
		for _, name := range result.LeftOut {
			fmt.Println(plain.Line(name))
		}
		return err
	}
	return errors.New(usage)
}

// resolve reads a path as the agent's shell would in /workspace.
func resolve(path string) string {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok {
		return filepath.Join(layout.HomeDir, rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(layout.WorkspaceDir, path)
}
