// Package hosttool finds the outside programs that cage runs on the host.
package hosttool

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"cage.dev/cage/api/plain"
)

// SystemPath lists the standard program folders. A person's PATH often lacks
// the sbin ones.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Dirs are the folders into which the cage-setup in binDir links the tools: beside
// itself or, for a user who cannot write there, in that user's cache.
func Dirs(binDir string) []string {
	dirs := []string{filepath.Join(binDir, "tools")}
	if cache, err := os.UserCacheDir(); err == nil {
		dirs = append(dirs, filepath.Join(cache, "cage", "tools", "bin"))
	}
	return dirs
}

// Setup runs the cage-setup in binDir, which installs the tools of a group that are missing.
func Setup(ctx context.Context, binDir, group string, progress io.Writer) error {
	cmd := exec.CommandContext(ctx, filepath.Join(binDir, "cage-setup"), group)
	cmd.Stdout, cmd.Stderr = progress, progress
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // Killed, apt would need repair.
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("install the tools: %w", err)
	}
	return nil
}

type MissingError struct {
	Tool string
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("the program %q is not installed", e.Tool)
}

// Find returns the real path of the first program called name in dirs, PATH or SystemPath.
func Find(name string, dirs []string) (string, error) {
	return FindIn(name, slices.Concat(dirs, filepath.SplitList(os.Getenv("PATH")), filepath.SplitList(SystemPath)))
}

// FindIn is Find, in dirs alone. It passes over a relative one, which would let the current folder choose what root runs.
func FindIn(name string, dirs []string) (string, error) {
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return filepath.EvalSymlinks(path)
		}
	}
	return "", &MissingError{Tool: name}
}

// LastWords returns the last line of a program's output, fit for an error message.
func LastWords(output []byte) string {
	text := strings.TrimSpace(string(output))
	return plain.Clip(text[strings.LastIndexByte(text, '\n')+1:], 400)
}

func OnWSL() bool {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease") // Only Linux has it.
	return strings.Contains(strings.ToLower(string(release)), "microsoft")
}
