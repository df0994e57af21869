package mirror

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cage.dev/cage/dispatcher/internal/wire"
	"cage.dev/cage/internal/bulk"
	"cage.dev/cage/internal/stored"
)

// firstTips is a file with the newest branches' tips at the first download.
const firstTips = "first-tips"

func (m *Mirror) noteFirstTips(ctx context.Context) error {
	if m.FirstTips() != nil {
		return nil
	}
	tips, err := m.repo.Output(ctx, nil, "for-each-ref", "--sort=-committerdate", "--count=32", "--format=%(objectname)", wire.Heads)
	if err != nil {
		return err
	}
	return stored.WriteFile(filepath.Join(m.repo.Dir, firstTips), []byte(tips))
}

// FirstTips returns commits that the mirror keeps whatever upstream does, and that a clone made since is likely to have.
// Any user of the mirror may call it at any time.
func (m *Mirror) FirstTips() []wire.ID {
	tips, _ := os.ReadFile(filepath.Join(m.repo.Dir, firstTips)) // Without them a push is only larger.
	return idsAfter("", string(tips))
}

// Shallow reports whether the mirror lacks some history, as upstream then does.
func (m *Mirror) Shallow() bool {
	_, err := os.Stat(filepath.Join(m.repo.Dir, "shallow"))
	return err == nil
}

// WriteClone writes, as a tar archive, the files that a clone with these refs has in its .git. The
// packs come with their indexes, which take most of a clone's time to make. The refs come last.
func (m *Mirror) WriteClone(w io.Writer, refs wire.Refs, defaultBranch string) error {
	archive := tar.NewWriter(w)
	add := func(name string, size int64, content io.Reader, files ...*os.File) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: size}); err != nil {
			return err
		}
		return bulk.Copy(archive, content, size, files...)
	}
	entries, err := os.ReadDir(filepath.Join(m.objects(), "pack"))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := filepath.Join("objects", "pack", entry.Name())
		info, statErr := entry.Info()
		file, err := os.Open(filepath.Join(m.repo.Dir, name))
		if err = errors.Join(statErr, err); err == nil {
			err = errors.Join(add(name, info.Size(), file, file), file.Close())
		}
		if err != nil {
			return err
		}
	}
	var list strings.Builder
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		tip := refs[name]
		if branch, ok := strings.CutPrefix(name, wire.Heads); ok {
			name = "refs/remotes/origin/" + branch
		}
		fmt.Fprintln(&list, tip, name)
	}
	if err := add("packed-refs", int64(list.Len()), strings.NewReader(list.String())); err != nil {
		return err
	}
	if _, ok := refs[wire.Heads+defaultBranch]; ok {
		head := "ref: refs/remotes/origin/" + defaultBranch + "\n"
		if err := add("refs/remotes/origin/HEAD", int64(len(head)), strings.NewReader(head)); err != nil {
			return err
		}
	}
	return archive.Close()
}
