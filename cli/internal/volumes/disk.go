// Package volumes provides the volumes of a node that cage made, each with a size limit.
//
// A volume is a sparse ext4 image, mounted on the folder that its PersistentVolume names.
// Every image is as large as a volume can get, and ext4's reserved_clusters holds back all
// that lies past the limit. So growing is one write, which no power cut can interrupt.
package volumes

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"cage.dev/cage/cli/internal/hosttool"
)

const (
	imageSuffix = ".img"
	imageSize   = 1 << 40
	blockSize   = 4096
	inodeSize   = 256
	// ownReserve is the number of blocks that ext4 holds back by itself.
	ownReserve = 4096
)

// disk is the path of a volume's folder. Its image lies beside it.
type disk string

func (d disk) image() string { return string(d) + imageSuffix }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// create makes a volume, unless there is one, and mounts it. It is a copy of source, or empty if that cannot be had.
func (d disk) create(source disk) error {
	if !exists(d.image()) {
		if source == "" || !d.draft().copy(source) {
			if err := d.draft().format(); err != nil {
				return err
			}
		}
		if err := rename(d.draft().image(), d.image()); err != nil {
			return err
		}
	}
	return d.mount()
}

// draft is where d is made until it is whole.
func (d disk) draft() disk { return d + draftSuffix }

// copy gives d the image of a source that nothing writes to, and reports whether it could.
func (d disk) copy(source disk) bool {
	free, freeErr := freeSpace(filepath.Dir(string(d)))
	used, err := source.usage()
	if err = errors.Join(freeErr, err); err == nil && free-used.stored < hostReserve {
		err = unix.ENOSPC
	}
	for _, command := range [][]string{
		{"sync", "--file-system", string(source)}, {"cp", "--sparse=always", "--reflink=auto", source.image(), d.image()}, {"sync", d.image()},
	} {
		if err == nil {
			err = run(command[0], command[1:]...)
		}
	}
	if err != nil {
		slog.Warn("a volume starts without its cache", "volume", d, "error", err)
	}
	return err == nil
}

func (d disk) format() error {
	file, err := os.OpenFile(d.image(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Truncate(imageSize), file.Close()); err != nil {
		return err
	}
	// These options keep an empty image at 3 MiB.
	return run("mkfs.ext4", "-q", "-F", "-m", "0", "-b", strconv.Itoa(blockSize), "-I", strconv.Itoa(inodeSize), "-i", "65536", "-J", "size=64",
		"-O", "sparse_super2,^resize_inode", "-E", "lazy_itable_init=1,lazy_journal_init=1,num_backup_sb=1", d.image())
}

func (d disk) mounted() bool {
	var folder, parent unix.Stat_t
	return unix.Stat(string(d), &folder) == nil && unix.Stat(filepath.Dir(string(d)), &parent) == nil && folder.Dev != parent.Dev
}

// mount leaves a volume that was not mounted with no room, until allow gives it some.
func (d disk) mount() error {
	if !d.mounted() {
		// Should the image ever be missing, no pod can write to the folder beneath.
		if err := os.MkdirAll(string(d), 0); err != nil {
			return err
		}
		if err := run("mount", "-t", "ext4", "-o", "loop,discard,nosuid,nodev,noinit_itable,no_prefetch_block_bitmaps", d.image(), string(d)); err != nil {
			return err
		}
		if err := d.allow(0); err != nil {
			return err
		}
		d.bypassCache()
	}
	// A hostPath volume ignores fsGroup, so any user of the pod must be able to write.
	return os.Chmod(string(d), 0o777)
}

// device returns the name of a mounted volume's loop device.
func (d disk) device() (string, error) {
	var folder unix.Stat_t
	if err := unix.Stat(string(d), &folder); err != nil {
		return "", err
	}
	if !d.mounted() { // The device would be the host's own.
		return "", fmt.Errorf("%s is not mounted", d)
	}
	path, err := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(folder.Dev), unix.Minor(folder.Dev)))
	return filepath.Base(path), err
}

// bypassCache keeps the host from holding a second copy of all that is written to the volume. Not every file system can.
func (d disk) bypassCache() {
	if device, err := d.device(); err == nil {
		_ = run("losetup", "--direct-io=on", "/dev/"+device)
	}
}

// allow lets a mounted volume's blocks hold that many bytes, whoever writes them.
func (d disk) allow(bytes int64) error {
	var fs unix.Statfs_t
	device, err := d.device()
	if err := errors.Join(err, unix.Statfs(string(d), &fs)); err != nil {
		return err
	}
	reserved := max(int64(fs.Blocks)-max(bytes, 0)/blockSize, ownReserve)
	return os.WriteFile(filepath.Join("/sys/fs/ext4", device, "reserved_clusters"), strconv.AppendInt(nil, reserved, 10), 0)
}

// usage is what a mounted volume takes up, in bytes.
type usage struct {
	blocks, inodes int64
	// stored is what the host has given its image so far.
	stored int64
}

func (d disk) usage() (usage, error) {
	var image unix.Stat_t
	var fs unix.Statfs_t
	err := errors.Join(unix.Stat(d.image(), &image), unix.Statfs(string(d), &fs))
	return usage{blocks: int64(fs.Blocks-fs.Bfree) * blockSize, inodes: int64(fs.Files-fs.Ffree) * inodeSize, stored: image.Blocks * 512}, err
}

func (d disk) remove() error {
	if d.mounted() {
		if err := unix.Unmount(string(d), unix.MNT_DETACH); err != nil {
			return fmt.Errorf("unmount %s: %w", d, err)
		}
	}
	return errors.Join(os.RemoveAll(d.image()), os.RemoveAll(string(d)))
}

// rename returns once the new name would survive a power cut.
func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func run(program string, args ...string) error {
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, hosttool.LastWords(output))
	}
	return nil
}
