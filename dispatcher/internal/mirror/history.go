package mirror

import (
	"context"
	"errors"
	"io"
	"strings"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/dispatcher/internal/git"
	"cage.dev/cage/dispatcher/internal/wire"
)

// EmptyTree is the tree with no entries, which git always knows.
const EmptyTree wire.ID = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

// Commits lists, newest first, the commits that tip reaches and none of except does.
func (q *Quarantine) Commits(ctx context.Context, tip wire.ID, except []wire.ID) ([]wire.ID, error) {
	out, err := q.repo.Output(ctx, span(tip, except), "rev-list", "--stdin")
	return idsAfter("", out), err
}

// Boundary lists the commits of upstream's on which tip's new commits stand.
func (q *Quarantine) Boundary(ctx context.Context, tip wire.ID, upstream []wire.ID) ([]wire.ID, error) {
	out, err := q.repo.Output(ctx, span(tip, upstream), "rev-list", "--boundary", "--stdin")
	return idsAfter("-", out), err
}

// MergeBases lists the best common ancestors of a and b. There are none if their histories are unrelated.
func (q *Quarantine) MergeBases(ctx context.Context, a, b wire.ID) ([]wire.ID, error) {
	out, err := q.repo.Output(ctx, nil, "merge-base", "--all", string(a), string(b))
	if git.ExitedWith(err, 1) {
		return nil, nil
	}
	return idsAfter("", out), err
}

// UpstreamCommit returns the commit that id names or tags in the mirror, if there is one.
func (q *Quarantine) UpstreamCommit(ctx context.Context, id wire.ID) ([]wire.ID, error) {
	out, err := q.mirror.repo.Output(ctx, strings.NewReader(string(id)+"^{commit}\n"), "cat-file", "--batch-check=%(objectname)")
	return idsAfter("", out), err
}

// idsAfter returns the IDs of the lines that consist of prefix and an ID.
func idsAfter(prefix, out string) []wire.ID {
	var ids []wire.ID
	for line := range strings.Lines(out) {
		name, found := strings.CutPrefix(strings.TrimSpace(line), prefix)
		if id, err := wire.ParseID(name); found && err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// Change is one path that differs between two trees.
type Change struct {
	Path string
	// Old is the object that was there, or that was moved there; Zero if none, or a submodule.
	Old, New wire.ID
	// IsLink is set if either side is a symbolic link or a submodule.
	IsLink bool
}

// Changes lists the files that differ between two commits or trees. A move is a deletion and an addition.
func (q *Quarantine) Changes(ctx context.Context, from, to wire.ID) ([]Change, error) {
	return q.diff(ctx, from, to, "--no-renames")
}

// Patch writes the changes between two commits or trees, for git apply. A move is a deletion and an addition.
func (q *Quarantine) Patch(ctx context.Context, from, to wire.ID, style agentcmd.DiffStyle, w io.Writer) error {
	args := append([]string{"diff-tree", "-r", "--binary", "--full-index", "--no-renames", "--ignore-submodules=none"}, style.Options()...)
	return q.repo.Stream(ctx, nil, func(patch io.Reader) error {
		_, err := io.Copy(w, patch)
		return err
	}, append(args, string(from), string(to), "--")...)
}

// Origins lists the files and folders that differ between two commits, each with its earlier version, following moves.
func (q *Quarantine) Origins(ctx context.Context, from, to wire.ID) ([]Change, error) {
	changes, err := q.diff(ctx, from, to, "-t", "--find-renames")
	if err != nil {
		return nil, err
	}
	out, err := q.repo.Output(ctx, nil, "rev-parse", string(from)+"^{tree}", string(to)+"^{tree}")
	if roots := idsAfter("", out); len(roots) == 2 {
		changes = append(changes, Change{Old: roots[0], New: roots[1]})
	}
	return changes, err
}

func (q *Quarantine) diff(ctx context.Context, from, to wire.ID, options ...string) ([]Change, error) {
	args := append([]string{"diff-tree", "-r", "-z", "--raw", "--no-abbrev", "--ignore-submodules=none"}, options...)
	out, err := q.repo.Output(ctx, nil, append(args, string(from), string(to), "--")...)
	if err != nil {
		return nil, err
	}
	return parseChanges(out)
}

// parseChanges reads records of ":MODE MODE ID ID STATUS", NUL, and a path and NUL, or two for a move.
func parseChanges(out string) ([]Change, error) {
	const symlink, submodule = "120000", "160000"
	var changes []Change
	for out != "" {
		var header, path string
		header, out, _ = strings.Cut(out, "\x00")
		fields := strings.Fields(strings.TrimPrefix(header, ":"))
		if len(fields) != 5 {
			return nil, errors.New("git listed a change in an unknown form")
		}
		if path, out, _ = strings.Cut(out, "\x00"); fields[4][0] == 'R' {
			path, out, _ = strings.Cut(out, "\x00")
		}
		change := Change{Path: path, Old: wire.ID(fields[2]), New: wire.ID(fields[3])}
		change.IsLink = fields[0] == symlink || fields[0] == submodule || fields[1] == symlink || fields[1] == submodule
		if fields[0] == submodule {
			change.Old = wire.Zero
		}
		changes = append(changes, change)
	}
	return changes, nil
}
