package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"cage.dev/cage/dispatcher/internal/git"
	"cage.dev/cage/dispatcher/internal/wire"
)

type Limits struct {
	// Pack is the bytes that the agent sends.
	Pack int64
	// Object is the bytes of one object, and Total of all the new ones, uncompressed.
	Object, Total int64
	Objects       uint32
}

// LimitError says which of the Limits a push passed.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// PackError means that git cannot use the pack. It can quote names from the pack.
type PackError string

func (e PackError) Error() string { return string(e) }

// Size words a number of bytes for a message.
func Size(bytes int64) string { return fmt.Sprintf("%.4g MiB", float64(bytes)/(1<<20)) }

// Quarantine holds one push's objects apart from the mirror. Its commands see both.
type Quarantine struct {
	mirror *Mirror
	repo   git.Repository
	limits Limits
}

// Quarantine starts an empty quarantine, in place of any that a kill left.
func (m *Mirror) Quarantine(limits Limits) (*Quarantine, error) {
	objects := filepath.Join(m.work, "objects")
	if err := errors.Join(os.RemoveAll(m.work), os.MkdirAll(filepath.Join(objects, "pack"), 0o700)); err != nil {
		return nil, fmt.Errorf("make the quarantine: %w", err)
	}
	repo := m.repo.With("GIT_OBJECT_DIRECTORY="+objects, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+m.objects())
	return &Quarantine{mirror: m, repo: repo, limits: limits}, nil
}

func (q *Quarantine) Close() error { return os.RemoveAll(q.mirror.work) }

func (q *Quarantine) incoming() string { return filepath.Join(q.mirror.work, "incoming.pack") }

// Receive stores the agent's pack, so that the agent need not wait on upstream to finish sending.
func (q *Quarantine) Receive(pack io.Reader) error {
	file, err := os.Create(q.incoming())
	if err != nil {
		return err
	}
	defer file.Close()
	limited := &io.LimitedReader{R: pack, N: q.limits.Pack + 1}
	_, count, err := packfile.NewScanner(io.TeeReader(limited, file)).Header()
	if unwritten := new(os.PathError); errors.As(err, &unwritten) {
		return err
	}
	if err != nil {
		return PackError("no pack follows the ref update")
	}
	if count > q.limits.Objects {
		return LimitError(fmt.Sprintf("the pack has more than %d objects", q.limits.Objects))
	}
	if _, err := io.Copy(file, limited); err != nil {
		return fmt.Errorf("store the pack: %w", err)
	}
	if limited.N == 0 {
		return LimitError("the pack is larger than " + Size(q.limits.Pack))
	}
	return file.Close()
}

// Index checks the pack's objects and their links, completes a thin pack from
// the mirror, and makes sure that tip is a commit.
func (q *Quarantine) Index(ctx context.Context, tip wire.ID) error {
	const strict = "--strict=zeroPaddedFilemode=ignore"
	err := q.index(ctx, strict)
	if git.ExitedWith(err, 128) { // A client that knows none of upstream's tips sends old history too, which may be as faulty as it likes.
		if old, listErr := q.listMirror(ctx); listErr == nil {
			err = q.index(ctx, strict+",skiplist="+old)
		}
	}
	if failure := new(git.Error); errors.As(err, &failure) && git.ExitedWith(err, 128) {
		// git has one exit status for all of these, and each is a refusal: its words choose only the message.
		switch {
		case strings.Contains(failure.Stderr, "over limit"):
			return LimitError("an object is larger than " + Size(q.limits.Object))
		case !strings.Contains(failure.Stderr, "No space left") && !strings.Contains(failure.Stderr, "Out of diskspace"):
			return PackError(failure.Stderr)
		}
	}
	if err != nil {
		return err
	}
	kind, err := q.repo.Output(ctx, lines("", tip), "cat-file", "--batch-check=%(objecttype)")
	if err != nil {
		return err
	}
	if kind != "commit\n" {
		return PackError("the new tip is missing or is not a commit")
	}
	return os.Remove(q.incoming())
}

func (q *Quarantine) index(ctx context.Context, checks string) error {
	file, err := os.Open(q.incoming())
	if err != nil {
		return err
	}
	defer file.Close()
	// A few bytes of delta can describe gigabytes. git must fail before it asks for that memory.
	const workingMemory = 64 << 20
	bounded := q.repo.With(fmt.Sprintf("GIT_ALLOC_LIMIT=%d", max(q.limits.Object+1, workingMemory)))
	_, err = bounded.Output(ctx, file, "index-pack", "--stdin", "--fix-thin", checks)
	return err
}

// listMirror returns the path of a file with the IDs of all that the mirror holds.
func (q *Quarantine) listMirror(ctx context.Context) (string, error) {
	file, err := os.Create(filepath.Join(q.mirror.work, "old-objects"))
	if err != nil {
		return "", err
	}
	defer file.Close()
	return file.Name(), q.mirror.repo.Stream(ctx, nil, func(ids io.Reader) error {
		_, err := io.Copy(file, ids)
		return err
	}, "cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
}

// Pack writes a pack of exactly these objects and returns its path. Each is
// compressed afresh, so no byte that the agent chose but the push scanner did not read goes on.
func (q *Quarantine) Pack(ctx context.Context, objects []Object) (string, error) {
	var list strings.Builder
	for _, o := range objects {
		fmt.Fprintf(&list, "%s %s\n", o.ID, o.Path[max(len(o.Path)-64, 0):]) // The path's end groups similar files.
	}
	stem := filepath.Join(q.mirror.work, "pack")
	name, err := q.repo.Output(ctx, strings.NewReader(list.String()), "pack-objects", "--quiet", "--no-reuse-object", "--window=4", "--end-of-options", stem)
	return stem + "-" + strings.TrimSpace(name) + ".pack", err
}

// Adopt moves a pack that upstream has accepted into the mirror, so that the next Sync need not fetch it.
func (q *Quarantine) Adopt(ctx context.Context, pack string, update wire.Update) error {
	m := q.mirror
	m.sound = false
	// git ignores a pack until its index is there.
	for _, file := range []string{pack, strings.TrimSuffix(pack, ".pack") + ".idx"} {
		if err := os.Rename(file, filepath.Join(m.objects(), "pack", filepath.Base(file))); err != nil {
			return err
		}
	}
	_, err := m.repo.Output(ctx, nil, "update-ref", "--end-of-options", update.Ref, string(update.New))
	m.sound = err == nil
	return err
}

// lines is input for git with one ID, after prefix, on each line.
func lines(prefix string, ids ...wire.ID) io.Reader {
	var b strings.Builder
	for _, id := range ids {
		b.WriteString(prefix + string(id) + "\n")
	}
	return strings.NewReader(b.String())
}
