package gateway

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Memory is what tells this sandbox's doings from those of its token's owner. It outlasts policies and restarts.
type Memory struct {
	// Dir is the dispatcher's state folder.
	Dir string
	// Pushed reports whether this sandbox brought a commit to its branch.
	Pushed func(commit string) bool
}

// path holds the IDs of the comments that it wrote and of the pull requests that it has had.
func (m Memory) path() string { return filepath.Join(m.Dir, "github-nodes") }

// Has reports false for what cannot be read, which only makes the rules stricter.
func (m Memory) Has(id string) bool {
	ids, _ := os.ReadFile(m.path())
	return slices.Contains(strings.Fields(string(ids)), id)
}

func (m Memory) Add(id string) {
	if id == "" || m.Has(id) {
		return
	}
	file, err := os.OpenFile(m.path(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		_, err = file.WriteString("\n" + id) // A kill may have cut the last one short.
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		slog.Error("remember what is this sandbox's on the git host", "error", err)
	}
}
