// Package rails stops the commands that a sandbox's settings deny. A path or a copy of the program gets round it, so it is no guard.
package rails

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/profile"
)

// Verb is the one with which a shim calls cage-agent.
const Verb = "rail"

// Write puts a shim for each program, and Codex's rules, into the kit.
func Write(kit string, denied []string) error {
	dir := filepath.Join(kit, filepath.Base(layout.RailsDir))
	err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755))
	var codex strings.Builder
	for _, command := range denied {
		words := strings.Fields(command)
		shim := fmt.Sprintf("#!/bin/sh\nexec %s \"$@\"\n", plain.Command(layout.AgentBinary, Verb, words[0]))
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, filepath.Base(words[0])), []byte(shim), 0o755))
		for i, word := range words {
			words[i] = fmt.Sprintf("{token = %q}", word)
		}
		fmt.Fprintf(&codex, "[[rules.prefix_rules]]\npattern = [%s]\ndecision = \"forbidden\"\njustification = %q\n",
			strings.Join(words, ", "), profile.RefuseCommand(command).Error())
	}
	return errors.Join(err, os.WriteFile(filepath.Join(kit, layout.CodexRulesName), []byte(codex.String()), 0o644))
}

// ForClaude returns Claude Code's rules.
func ForClaude(denied []string) (rules []string) {
	for _, command := range denied {
		rules = append(rules, "Bash("+command+" *)")
	}
	return rules
}

// Matches reports whether args are the denied command. Options may come between its words, and anything before an option of its own.
func Matches(command string, args []string) bool {
	words, afterOption := strings.Fields(command), false
	for _, arg := range args {
		switch isOption := strings.HasPrefix(arg, "-"); {
		case len(words) == 0:
		case arg == words[0]:
			words, afterOption = words[1:], false
		case isOption || afterOption || strings.HasPrefix(words[0], "-"):
			afterOption = isOption && !strings.Contains(arg, "=")
		default:
			return false
		}
	}
	return len(words) == 0
}

// Next returns the program that a shim stands for. Another tool's shim may lead back here, so it notes in the environment where it was.
func Next(name string) (string, error) {
	const variable = "CAGE_RAIL"
	folders, after := filepath.SplitList(os.Getenv("PATH")), layout.RailsDir
	visit := fmt.Sprint(os.Getpid(), " ", name, " ")
	if last, again := strings.CutPrefix(os.Getenv(variable), visit); again && slices.Contains(folders, last) {
		after = last
	}
	for _, folder := range folders[slices.Index(folders, after)+1:] {
		if program, err := exec.LookPath(filepath.Join(folder, name)); err == nil && folder != layout.RailsDir {
			return program, os.Setenv(variable, visit+folder)
		}
	}
	return "", fmt.Errorf("%q: no such command in the sandbox", name)
}
