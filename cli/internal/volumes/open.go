package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// draftSuffix marks a volume that is still being made or copied.
	draftSuffix = ".new"
	// movedSuffix marks a folder whose copy is whole. Getting that name is what commits a move.
	movedSuffix = ".old"
)

// Open mounts the volumes in dir, and first moves into an image each that is a plain folder, as the
// first release made them. It must run before the kubelet does. It may be interrupted at any point.
func Open(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	disks, err := disksIn(dir)
	for _, d := range disks {
		if failure := d.move(); failure != nil {
			slog.Warn("a volume stays a plain folder, with no size limit", "volume", d, "error", failure)
		}
		if exists(d.image()) {
			err = errors.Join(err, d.mount())
		}
	}
	return err
}

// disksIn lists the volumes of which dir holds any part.
func disksIn(dir string) ([]disk, error) {
	entries, err := os.ReadDir(dir)
	var disks []disk
	seen := map[string]bool{}
	for _, entry := range entries {
		name := entry.Name()
		for _, suffix := range []string{imageSuffix, draftSuffix, movedSuffix} {
			name = strings.TrimSuffix(name, suffix)
		}
		if strings.Contains(name, namePrefix) && !seen[name] {
			seen[name], disks = true, append(disks, disk(filepath.Join(dir, name)))
		}
	}
	return disks, err
}

func (d disk) move() error {
	old := string(d) + movedSuffix
	if !exists(d.image()) && !exists(old) {
		if err := d.draft().remove(); err != nil || !exists(string(d)) {
			return err
		}
		slog.Info("moving a volume into an image", "volume", d)
		if err := d.copyToDraft(); err != nil {
			return errors.Join(err, d.draft().remove())
		}
		if err := rename(string(d), old); err != nil {
			return err
		}
	}
	if !exists(d.image()) {
		if err := rename(d.draft().image(), d.image()); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(old); err != nil {
		return err
	}
	return d.draft().remove()
}

func (d disk) copyToDraft() error {
	draft := d.draft()
	free, err := freeSpace(filepath.Dir(string(d)))
	if err != nil {
		return err
	}
	if err := draft.format(); err != nil {
		return err
	}
	if err := draft.mount(); err != nil {
		return err
	}
	// The copy must fail before the host's disk is full.
	if err := draft.allow(free - hostReserve); err != nil {
		return err
	}
	if err := run("cp", "--archive", "--preserve=xattr", string(d)+"/.", string(draft)); err != nil {
		return err
	}
	// Unlike unmounting, this reports a write that has failed.
	if err := run("sync", "--file-system", string(draft)); err != nil {
		return err
	}
	if err := unix.Unmount(string(draft), 0); err != nil {
		return &fs.PathError{Op: "unmount", Path: string(draft), Err: err}
	}
	return nil
}

func freeSpace(dir string) (int64, error) {
	var host unix.Statfs_t
	if err := unix.Statfs(dir, &host); err != nil {
		return 0, fmt.Errorf("measure the disk of %s: %w", dir, err)
	}
	return int64(host.Bavail) * host.Bsize, nil
}
