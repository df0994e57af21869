package inspect

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// maxInMemory is the size above which content goes to disk.
const maxInMemory = 4 << 20

// content is an object or an entry, which can be read many times.
type content struct {
	data io.ReaderAt
	size int64
}

func inMemory(data []byte) content { return content{bytes.NewReader(data), int64(len(data))} }

func (c content) reader() *io.SectionReader { return io.NewSectionReader(c.data, 0, c.size) }

// slice returns the bytes from offset on, at most size of them.
func (c content) slice(offset, size int64) ([]byte, error) {
	data := make([]byte, min(size, c.size-offset))
	if n, err := c.data.ReadAt(data, offset); n < len(data) {
		return nil, fmt.Errorf("read a temporary file: %w", err)
	}
	return data, nil
}

type span struct{ start, end int64 }

// without returns c with zeros in place of the spans.
func (c content) without(spans []span) content {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return content{blanked{c.data, spans}, c.size}
}

type blanked struct {
	data  io.ReaderAt
	spans []span
}

func (b blanked) ReadAt(p []byte, offset int64) (int, error) {
	n, err := b.data.ReadAt(p, offset)
	first, _ := slices.BinarySearchFunc(b.spans, offset, func(s span, at int64) int { return cmp.Compare(s.start, at) })
	for _, s := range b.spans[max(first-1, 0):] {
		if s.start >= offset+int64(n) {
			break
		}
		if start, end := max(s.start-offset, 0), min(s.end-offset, int64(n)); start < end {
			clear(p[start:end])
		}
	}
	return n, err
}

func (c content) close() {
	if file, ok := c.data.(*os.File); ok {
		_ = file.Close()
	}
}

// spool reads r to its end. Its file has no name, so a killed scanner leaves nothing behind.
func spool(r io.Reader) (content, error) {
	head, err := io.ReadAll(io.LimitReader(r, maxInMemory))
	if err != nil || len(head) < maxInMemory {
		return inMemory(head), err
	}
	file, err := os.CreateTemp("", "cage-gate-")
	if err != nil {
		return content{}, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return content{}, errors.Join(err, file.Close())
	}
	size, err := io.Copy(file, io.MultiReader(bytes.NewReader(head), r))
	if err != nil {
		return content{}, errors.Join(err, file.Close())
	}
	return content{file, size}, nil
}
