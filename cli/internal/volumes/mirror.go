package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/internal/bulk"
)

// mirrorLife bounds for how long the objects of a deleted branch pass from one sandbox to the next.
const mirrorLife = 7 * 24 * time.Hour

// mirrorsFor lists, the newest first, the disks whose dispatchers follow the repository that claim's will.
func (p provisioner) mirrorsFor(claim corev1.PersistentVolumeClaim, claims []corev1.PersistentVolumeClaim) (disks []disk) {
	address := claim.Annotations[v1alpha1.RepoAnnotation]
	if r, err := repo.Parse(address); err != nil || r.IsLocal() || !strings.HasSuffix(claim.Name, v1alpha1.StateSuffix) {
		return nil
	}
	for _, c := range slices.SortedFunc(slices.Values(claims), func(a, b corev1.PersistentVolumeClaim) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	}) {
		if c.Namespace == claim.Namespace && c.Annotations[v1alpha1.RepoAnnotation] == address && c.Spec.VolumeName != "" {
			disks = append(disks, disk(filepath.Join(p.dir, c.Spec.VolumeName)))
		}
	}
	return disks
}

func (d disk) mirror() string {
	return filepath.Join(string(d), layout.DispatcherSubPath, layout.MirrorName)
}

func (d disk) sharesMirror() bool {
	text, _ := os.ReadFile(filepath.Join(d.mirror(), layout.ShareableName)) // No text is no time.
	born, err := time.Parse(time.RFC3339, string(text))
	return err == nil && time.Since(born) < mirrorLife
}

// draftMirror is where a mirror is copied to. No sidecar can reach it.
func (d disk) draftMirror() string { return filepath.Join(string(d), layout.MirrorName+draftSuffix) }

// holdDispatcher keeps the dispatcher from using its mirror until the folder is closed, or this program ends.
func (d disk) holdDispatcher() (*os.File, error) {
	path := filepath.Dir(d.mirror())
	if err := os.MkdirAll(path, 0o755); err != nil {
		return nil, err
	}
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// copyMirror gives d a copy of source's, and reports whether it could. The source may be in use: the
// dispatcher mends or discards what was copied half-way, and serves nothing before its own fetch has succeeded.
func (d disk) copyMirror(source disk) bool {
	if !source.sharesMirror() {
		return false
	}
	draft := d.draftMirror()
	err := copyAs(layout.DispatcherUID, source.mirror(), draft)
	if err == nil && source.sharesMirror() { // Or it has begun to take in another repository.
		err = errors.Join(run("sync", "--file-system", draft), rename(draft, d.mirror()))
	}
	if err := errors.Join(err, os.RemoveAll(draft)); err != nil {
		slog.Warn("a volume starts without a mirror", "volume", d, "error", err)
	}
	return exists(d.mirror())
}

// copyAs follows no link out of from.
func copyAs(owner int, from, to string) error {
	root, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		target := filepath.Join(to, path)
		switch {
		case err != nil:
		case entry.IsDir():
			err = os.Mkdir(target, 0o755)
		case entry.Type().IsRegular():
			err = copyFile(root, path, target)
		default:
			err = fmt.Errorf("%q is no plain file", path)
		}
		return errors.Join(err, os.Lchown(target, owner, owner))
	})
}

func copyFile(root *os.Root, path, target string) error {
	from, err := root.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil {
		return err
	}
	to, err := os.Create(target)
	if err != nil {
		return err
	}
	return errors.Join(bulk.Copy(to, from, info.Size(), to, from), to.Close())
}
