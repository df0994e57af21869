// Package ghwrap stands in front of the real gh. It is a courtesy, not a guard:
// it says no early and clearly where the dispatcher would say no on the wire.
package ghwrap

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/report"
)

// Refuse returns the refusal for gh's arguments, or nil if gh may run.
func Refuse(args []string) *refusal.Error {
	if slices.Contains(args, "--help") {
		return nil
	}
	name := Command(args)
	refused := &refusal.Error{Rule: report.EarlyRefusals()[name], What: `"gh ` + name + `"`}
	switch name {
	case "api":
		refused.Why = "this sandbox cannot make raw API calls"
		refused.Hint = instead(args)
	case "pr merge":
		refused.Why, refused.Hint = "only a person merges", `mark the pull request with "gh pr ready", and leave it for review`
	case "repo delete":
		refused.Why, refused.Hint = "this sandbox cannot delete anything on the git host", "if something should go, say so in the pull request"
	default:
		return nil
	}
	return refused
}

// Command names the gh command in args, such as "pr merge".
func Command(args []string) string {
	words, _ := command(args)
	if words[0] == "api" { // Its second word is a path.
		return words[0]
	}
	return words[0] + " " + words[1]
}

// Threads reports whether args are cage's own "gh pr threads", and returns what follows.
func Threads(args []string) ([]string, bool) {
	words, rest := command(args)
	return rest, words == [2]string{"pr", "threads"}
}

// command returns gh's first two words, which flags may precede or part, and the arguments after them.
func command(args []string) (words [2]string, rest []string) {
	found := 0
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-R" || arg == "--repo":
			i++
		case !strings.HasPrefix(arg, "-"):
			words[found] = arg
			if found++; found == len(words) {
				return words, args[i+1:]
			}
		}
	}
	return words, nil
}

// Real returns the first gh on path that is not the program self.
func Real(path, self string) (string, error) {
	wrapper, err := os.Stat(self)
	if err != nil {
		return "", err
	}
	for _, dir := range filepath.SplitList(path) {
		candidate := filepath.Join(dir, "gh")
		info, err := os.Stat(candidate)
		if err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 && !os.SameFile(info, wrapper) {
			return candidate, nil
		}
	}
	return "", errors.New("this image has no gh")
}
