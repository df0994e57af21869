// Package leftover deals with what an earlier container left on the volume. It is for a
// container's start, when no process lives that could hold a lock or listen on a socket.
package leftover

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/gitrun"
	"cage.dev/cage/cli/internal/transfer"
)

var (
	// Process IDs start again from 1 in each container, so an old one soon looks alive.
	pidFile = regexp.MustCompile(`([.-]pid|[.-]lock|^pid|^lock)$`)
	onlyPID = regexp.MustCompile(`^\s*\d{1,7}\s*$`)
	// PostgreSQL's files go on with its folder and its start time.
	postgresPID = regexp.MustCompile(`^-?\d{1,7}\n/.*\n\d+\n`)
	// Chromium and Firefox lock a profile with links that lead to no file of anybody's.
	browserLink = regexp.MustCompile(`^(Singleton(Lock|Socket|Cookie) .*|lock [\d.]+:\+?\d+)$`)
	// packages are large, and no program runs from a lock in them.
	packages = regexp.MustCompile(`/(node_modules|site-packages|_cacache|go-build|pkg/mod|\.cargo/registry|\.m2|\.rustup|\.pnpm-store|pnpm/store)$`)
	// Git keeps no lock among its objects' files.
	lockless = regexp.MustCompile(`/(objects/[0-9a-f]{2}|lfs/objects)$`)
)

// folder is one that is yet to be swept.
type folder struct {
	path string
	// scratch is set in the temporary folder, where no program counts on finding a file again.
	scratch bool
	// inGit is set in git's own folders, and tree is the working tree that holds any other.
	inGit bool
	tree  gitrun.Tree
}

// Sweep removes the sockets, locks and process ID files below scratch and the other roots, shallowest first,
// until ctx ends. In a working tree it removes only what git ignores. It returns what it removed.
func Sweep(ctx context.Context, scratch string, roots ...string) (removed []string) {
	queue := []folder{{path: scratch, scratch: true}}
	for _, root := range roots {
		queue = append(queue, folder{path: root})
	}
	for len(queue) > 0 && ctx.Err() == nil {
		dir := queue[0]
		queue = queue[1:]
		entries, _ := os.ReadDir(dir.path) // What cannot be read cannot be removed.
		has := func(name string) bool {
			return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
		}
		if has(".git") {
			dir.tree = gitrun.Tree(dir.path)
		}
		// A repository in a working tree, other than its .git, may be a fixture of its tests.
		dir.inGit = dir.inGit || (has("HEAD") && has("objects") && has("refs") && (dir.tree == "" || filepath.Base(dir.path) == ".git"))
		for _, entry := range entries {
			path := filepath.Join(dir.path, entry.Name())
			switch next := (folder{path, dir.scratch, dir.inGit, dir.tree}); {
			case dir.stale(ctx, path, entry) && os.RemoveAll(path) == nil:
				removed = append(removed, path)
			case !entry.IsDir() || packages.MatchString(path) || (dir.inGit && lockless.MatchString(path)):
			case dir.inGit || entry.Name() == ".git": // These matter most.
				queue = slices.Insert(queue, 0, next)
			default:
				queue = append(queue, next)
			}
		}
	}
	return removed
}

func (f folder) stale(ctx context.Context, path string, entry fs.DirEntry) bool {
	name, kind := entry.Name(), entry.Type()
	switch {
	case kind == fs.ModeSocket:
		return true
	case f.inGit || name == ".gitconfig.lock":
		// Git writes a lock's content again when it repeats the command.
		return kind.IsRegular() && (strings.HasSuffix(name, ".lock") || name == "gc.pid")
	case kind.IsDir() && strings.HasPrefix(name, transfer.StagingPrefix):
		return true
	case !f.isLock(path, kind):
		return false
	case f.tree == "":
		return true
	}
	_, err := f.tree.Run(ctx, "check-ignore", "--quiet", "--", path) // It fails for a tracked file too.
	return err == nil
}

// isLock goes by content as well as by name: yarn.lock is none.
func (f folder) isLock(path string, kind fs.FileMode) bool {
	switch name := filepath.Base(path); {
	case kind == fs.ModeSymlink:
		link, _ := os.Readlink(path)
		return browserLink.MatchString(name + " " + link)
	case kind.IsDir() && strings.HasSuffix(name, ".lock"): // The agents lock their settings so.
		entries, err := os.ReadDir(path)
		return err == nil && len(entries) == 0
	case kind.IsRegular() && pidFile.MatchString(name):
		if info, err := os.Stat(path); err == nil && info.Size() < 4096 {
			content, _ := os.ReadFile(path)
			return (f.scratch && info.Size() == 0) || onlyPID.Match(content) || postgresPID.Match(content)
		}
	}
	return false
}

// Restore moves what is in saved into dir, which is another mount. An interrupted call can be
// repeated. After a failure the copy stays under another name, so that it never replaces newer work.
func Restore(ctx context.Context, saved, dir string) error {
	// Some folders, such as Go's modules, cannot be written to.
	const script = `[ -d "$1" ] || exit 0
cp -af "$1/." "$2" || { mv "$1" "$1.$(date +%s)"; exit 1; }
mv "$1" "$1.done"; chmod -R u+rwX "$1.done"; rm -rf "$1.done"`
	if output, err := exec.CommandContext(ctx, "sh", "-ec", script, "-", saved, dir).CombinedOutput(); err != nil {
		return fmt.Errorf("restore %s from %s: %s", dir, saved, plain.Clip(string(output), 400))
	}
	return nil
}
