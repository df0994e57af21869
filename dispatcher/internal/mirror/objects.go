package mirror

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"cage.dev/cage/dispatcher/internal/wire"
)

type Type string

// The types that a commit can reach.
const (
	Commit Type = "commit"
	Tree   Type = "tree"
	Blob   Type = "blob"
)

// LFS stands for an object that is stored beside the repository.
const LFS Type = "lfs"

// Object is an object that a push would add upstream.
type Object struct {
	ID   wire.ID
	Type Type
	Size int64
	// Commit is the oldest new commit that holds it, and Path a place where it does, up to any newline.
	Commit wire.ID
	Path   string
}

// Lacking lists, oldest commit first, every object that tip reaches and upstream's
// tips do not. git stops at the edge of the new commits, so the cost does not
// grow with history, and the list may also hold objects from upstream's past.
func (q *Quarantine) Lacking(ctx context.Context, tip wire.ID, upstream []wire.ID) ([]Object, error) {
	listing, err := q.repo.Output(ctx, span(tip, upstream), "rev-list", "--objects", "--in-commit-order", "--topo-order", "--reverse", "--stdin")
	if err != nil {
		return nil, err
	}
	var objects []Object
	var ids []wire.ID
	for line := range strings.Lines(listing) {
		name, path, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		id, err := wire.ParseID(name)
		if err != nil {
			return nil, fmt.Errorf("list the new objects: %w", err)
		}
		objects, ids = append(objects, Object{ID: id, Path: path}), append(ids, id)
	}
	return objects, q.repo.Stream(ctx, lines("", ids...), func(stdout io.Reader) error {
		headers := bufio.NewReader(stdout)
		var commit wire.ID
		for i := range objects {
			o := &objects[i]
			if o.Type, o.Size, err = readHeader(headers, o.ID); err != nil {
				return err
			}
			if o.Type == Commit {
				commit = o.ID
			}
			o.Commit = commit
		}
		return nil
	}, "cat-file", "--batch-check", "--buffer")
}

// Read calls visit with the type and content of each object in turn.
func (q *Quarantine) Read(ctx context.Context, ids []wire.ID, visit func(i int, kind Type, content io.Reader) error) error {
	return q.repo.Stream(ctx, lines("", ids...), func(stdout io.Reader) error {
		stream := bufio.NewReaderSize(stdout, 64<<10)
		for i, id := range ids {
			kind, size, err := readHeader(stream, id)
			if err != nil {
				return err
			}
			content := &io.LimitedReader{R: stream, N: size}
			if err := visit(i, kind, content); err != nil {
				return err
			}
			// If git died midway, visit saw only a part, and the closing newline is missing.
			if _, err := io.CopyN(io.Discard, stream, content.N+1); err != nil {
				return fmt.Errorf("read object %s: %w", id, err)
			}
		}
		return nil
	}, "cat-file", "--batch", "--buffer")
}

func readHeader(r *bufio.Reader, want wire.ID) (kind Type, size int64, err error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return "", 0, fmt.Errorf("read object %s: %w", want, err)
	}
	if _, err := fmt.Sscanf(line, string(want)+" %s %d\n", &kind, &size); err != nil {
		return "", 0, fmt.Errorf("read object %s: git says %q", want, line)
	}
	return kind, size, nil
}

// Held reports which of ids upstream's tips reach. It reads all history.
func (q *Quarantine) Held(ctx context.Context, ids, upstream []wire.ID) (map[wire.ID]bool, error) {
	held := make(map[wire.ID]bool, len(ids))
	// The mirror alone tells at once of most objects that upstream never had them.
	present, err := q.mirror.repo.Output(ctx, lines("", ids...), "cat-file", "--batch-check=%(objectname)")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(present) {
		if id, err := wire.ParseID(strings.TrimSpace(line)); err == nil {
			held[id] = false
		}
	}
	if len(held) == 0 {
		return held, nil
	}
	return held, q.mirror.repo.Stream(ctx, lines("", upstream...), func(stdout io.Reader) error {
		names := bufio.NewScanner(stdout)
		for names.Scan() {
			if _, asked := held[wire.ID(names.Bytes())]; asked {
				held[wire.ID(names.Text())] = true
			}
		}
		return names.Err()
	}, "rev-list", "--objects", "--no-object-names", "--stdin")
}

// maxSearched bounds what Files reads in all, and maxSearchedFile each file.
const maxSearched, maxSearchedFile = 1 << 30, 16 << 20

// Files shows visit each version of each file that upstream's tips reach, the newest first, until it returns false.
func (q *Quarantine) Files(ctx context.Context, upstream []wire.ID, visit func(content []byte) bool) error {
	done := errors.New("enough is read")
	read := func(stdout io.Reader) error {
		stream := bufio.NewReaderSize(stdout, 64<<10)
		var content bytes.Buffer
		for total := int64(0); total < maxSearched; total += int64(content.Len()) {
			var size int64
			if _, err := fmt.Fscanln(stream, &size); err != nil {
				return ignoreEOF(err)
			}
			content.Reset()
			if _, err := io.CopyN(&content, stream, size+1); err != nil {
				return err
			}
			if !visit(content.Bytes()) {
				break
			}
		}
		return done
	}
	err := q.mirror.repo.Stream(ctx, lines("", upstream...), func(ids io.Reader) error {
		return q.mirror.repo.Stream(ctx, ids, read, "cat-file", "--batch=%(objectsize)", "--buffer")
	}, "rev-list", "--objects", "--in-commit-order", "--no-object-names", "--filter-provided-objects",
		fmt.Sprintf("--filter=combine:object:type=blob+blob:limit=%d", maxSearchedFile), "--stdin")
	if errors.Is(err, done) {
		return nil
	}
	return err
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// span is input for rev-list: what tip reaches and none of except does.
func span(tip wire.ID, except []wire.ID) io.Reader {
	return io.MultiReader(lines("", tip), lines("^", except...))
}
