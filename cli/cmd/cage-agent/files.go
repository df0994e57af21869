package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/transfer"
)

func copyOut(args []string) error {
	if len(args) != 1 {
		return errUsage
	}
	return transfer.Pack(os.Stdout, resolve(args[0]))
}

func copyIn(args []string, replace bool) error {
	if len(args) != 2 {
		return errUsage
	}
	target := transfer.Target(args[1], resolve(args[0]))
	if err := transfer.OutsideGit(target); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	result, err := transfer.Unpack(os.Stdin, target, replace)
	for _, name := range result.LeftOut {
		fmt.Println(plain.Line(name))
	}
	return err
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
