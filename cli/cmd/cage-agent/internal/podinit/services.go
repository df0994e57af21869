package podinit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"cage.dev/cage/api/session"
)

// MakeDataFolders gives each service its folders on a volume. When a service's user has changed, its data follows.
func MakeDataFolders(volume string, services []session.Service) error {
	for _, service := range services {
		for _, folder := range service.Folders {
			path, uid := filepath.Join(volume, folder), int(service.User)
			if err := os.Mkdir(path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("make the folders of service %q: %w", service.Name, err)
			}
			info, err := os.Lstat(path)
			if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != uid {
				err = handOver(path, info.IsDir(), uid)
			}
			if err != nil {
				return fmt.Errorf("give service %q its data: %w", service.Name, err)
			}
		}
	}
	return nil
}

// handOver follows no link. The init container may change owners and nothing else, so it
// owns each folder while it is in there. The top one comes last, and marks the work as done.
func handOver(path string, isFolder bool, uid int) error {
	if isFolder {
		if err := os.Lchown(path, os.Getuid(), os.Getgid()); err != nil {
			return err
		}
		entries, _ := os.ReadDir(path) // What its owner cannot read is of no use to the service either.
		for _, entry := range entries {
			if err := handOver(filepath.Join(path, entry.Name()), entry.IsDir(), uid); err != nil && !errors.Is(err, fs.ErrPermission) {
				return err
			}
		}
	}
	return os.Lchown(path, uid, uid)
}
