package volumes

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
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

// copyMirror gives d a copy of source's, and reports whether d now has one. The source may be in use: the
// dispatcher mends or discards what was copied half-way, and serves nothing before its own fetch has succeeded.
func (d disk) copyMirror(source disk) bool {
	if exists(d.mirror()) || !source.sharesMirror() {
		return exists(d.mirror())
	}
	draft := d.mirror() + draftSuffix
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
	if err := os.CopyFS(to, root.FS()); err != nil {
		return err
	}
	return filepath.WalkDir(to, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, owner, owner))
	})
}
