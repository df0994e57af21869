package scaffold

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cage.dev/cage/api/v1alpha1"
)

const (
	maxSettings = 1 << 20
	maxLockfile = 32 << 20
	// maxDepth is how many folders down a project is looked for, and maxAlike how many files of one kind are read.
	maxDepth, maxAlike = 2, 32
)

// repository is a working tree, read so that no path or link leads out of it.
type repository struct {
	root *os.Root
	// dir has no symbolic link in it.
	dir string
	// files are those near the top, the nearest first.
	files []string
}

func openRepository(dir string) (*repository, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	r := &repository{dir: dir}
	if err == nil {
		r.root, err = os.OpenRoot(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("open the repository: %w", err)
	}
	// A folder that cannot be read is one in which nothing is found.
	_ = fs.WalkDir(r.root.FS(), ".", func(name string, entry fs.DirEntry, _ error) error {
		switch base := path.Base(name); {
		case name == ".":
		case !entry.IsDir():
			r.files = append(r.files, name)
		case strings.Count(name, "/") >= maxDepth || base[0] == '.' || slices.Contains([]string{"node_modules", "vendor", "testdata", "target", "venv"}, base):
			return fs.SkipDir
		}
		return nil
	})
	slices.SortStableFunc(r.files, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	return r, nil
}

// named returns the files whose last part matches one of the patterns.
func (r *repository) named(patterns ...string) []string {
	var found []string
	for _, file := range r.files {
		matches := func(pattern string) bool { ok, _ := path.Match(pattern, path.Base(file)); return ok }
		if len(found) < maxAlike && slices.ContainsFunc(patterns, matches) {
			found = append(found, file)
		}
	}
	return found
}

func (r *repository) has(name string) bool {
	_, err := r.root.Lstat(name)
	return err == nil
}

// holds reports whether an absolute path is in the repository, as it is written or once its links are followed.
func (r *repository) holds(name string) bool {
	inside := func(name string) bool { return strings.HasPrefix(name+"/", r.dir+"/") }
	for name = filepath.Clean(name); filepath.IsAbs(name) && name != "/"; name = filepath.Dir(name) {
		if real, _ := filepath.EvalSymlinks(name); inside(name) || inside(real) {
			return true
		}
	}
	return false
}

// check returns nil for an ordinary file inside the repository, of at most limit bytes.
func (r *repository) check(name string, limit int64) error {
	switch info, err := r.root.Stat(name); {
	case errors.Is(err, fs.ErrNotExist):
		return fs.ErrNotExist
	case err != nil:
		return errors.New("it is outside the repository, or cannot be read")
	case !info.Mode().IsRegular():
		return errors.New("it is not an ordinary file")
	case info.Size() > limit:
		return fmt.Errorf("it is larger than %d MiB", limit>>20)
	}
	return nil
}

// read returns a file of the repository as UTF-8. It is empty if the file is missing, or is listed as left out.
func (d *drafter) read(name string, limit int64) string {
	err := d.repo.check(name, limit)
	var file *os.File
	if err == nil {
		file, err = d.repo.root.Open(name)
	}
	var text []byte
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(transform.NewReader(io.LimitReader(file, limit), unicode.BOMOverride(transform.Nop)))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		d.leave("%s: %v", name, err)
	}
	return string(text)
}

// agent is the one whose files the repository has. AGENTS.md says nothing: many agents read it.
func (r *repository) agent() v1alpha1.AgentName {
	switch {
	case r.has(".claude") || r.has("CLAUDE.md"):
		return v1alpha1.AgentClaude
	case r.has(".gemini") || r.has("GEMINI.md"):
		return v1alpha1.AgentGemini
	case r.has(".codex"):
		return v1alpha1.AgentCodex
	}
	return v1alpha1.AgentClaude
}
