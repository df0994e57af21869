package leftover

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Restore moves what is in saved into dir, which may be another mount, and replaces nothing newer.
// Each file arrives whole before its original goes, so a second call finishes what one left undone.
func Restore(saved, dir string) error {
	if _, err := os.Lstat(saved); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := moveContent(saved, dir); err != nil {
		return fmt.Errorf("restore %s: %w", dir, err)
	}
	return os.Remove(saved)
}

func moveContent(from, to string) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		err = errors.Join(err, move(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())))
	}
	return err
}

func move(from, to string) error {
	saved, err := os.Lstat(from)
	if err != nil {
		return err
	}
	present, absent := os.Lstat(to)
	switch {
	case absent == nil && present.IsDir() != saved.IsDir():
		return fmt.Errorf("%s stays where it is: %s is in its way", from, to)
	case saved.IsDir():
		// Some folders, such as Go's modules, cannot be written to.
		if err = errors.Join(os.MkdirAll(to, 0o700), os.Chmod(to, 0o700), os.Chmod(from, saved.Mode()|0o700)); err == nil {
			err = errors.Join(moveContent(from, to), os.Chmod(to, saved.Mode()))
		}
	case absent == nil && present.ModTime().After(saved.ModTime()):
	case saved.Mode().IsRegular() || saved.Mode().Type() == fs.ModeSymlink:
		draft := filepath.Join(filepath.Dir(to), ".cage-restoring")
		if err = errors.Join(os.RemoveAll(draft), duplicate(from, draft, saved)); err == nil {
			err = os.Rename(draft, to)
		}
	}
	if err != nil {
		return err
	}
	return os.Remove(from)
}

func duplicate(from, to string, info fs.FileInfo) error {
	if link, err := os.Readlink(from); err == nil {
		return os.Symlink(link, to)
	}
	original, err := os.Open(from)
	if err != nil {
		return err
	}
	defer original.Close()
	file, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, original)
	return errors.Join(err, file.Chmod(info.Mode()), file.Close(), os.Chtimes(to, info.ModTime(), info.ModTime()))
}
