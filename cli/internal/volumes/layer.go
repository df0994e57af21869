package volumes

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"golang.org/x/sys/unix"

	"cage.dev/cage/api/layout"
)

// minLayerRoom is the room below which a layer goes into memory, so that a full sandbox can still start.
const minLayerRoom = 4 << 20

// podIDs is how many IDs a pod with a user namespace has. They start at a multiple of that, which is another at each start.
const podIDs = 1 << 16

// Runtime is the script that containerd runs in place of runc. guest is the path of cage-guest.
// Only "runc create" has --bundle, and containerd reports the last error in runc's log.
func Runtime(guest string) []byte {
	return fmt.Appendf(nil, `#!/bin/sh
for argument; do
	case $previous in
	--log) log=$argument ;;
	--bundle) if grep -q '"%s"' "$argument/config.json"; then %s layer "$argument" 2>>"$log" || exit; fi ;;
	esac
	previous=$argument
done
exec runc "$@"
`, layout.LayerDir, guest)
}

// MoveLayer makes all that a container writes outside its volumes go to the volume that it
// has at layout.LayerDir, and so count towards that volume's size. bundle is runc's.
func MoveLayer(bundle string) error {
	path := filepath.Join(bundle, "config.json")
	document, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	document, folder, err := takeLayerMount(document)
	if err != nil || folder == "" {
		return err
	}
	var spec specs.Spec
	if err := json.Unmarshal(document, &spec); err != nil {
		return err
	}
	root := 0
	if spec.Linux != nil && len(spec.Linux.UIDMappings) > 0 {
		root = int(spec.Linux.UIDMappings[0].HostID)
	}
	if err := mountLayer(filepath.Join(bundle, "rootfs"), folder, root); err != nil {
		return err
	}
	return os.WriteFile(path, document, 0o600)
}

// takeLayerMount returns the source of the mount at layout.LayerDir, if any, and a configuration without it. The
// termination log goes too: it is a file on the node's own disk that any user may write without limit.
func takeLayerMount(document []byte) (rest []byte, folder string, err error) {
	var config map[string]json.RawMessage // Fields that are not known here must stay.
	var mounts []json.RawMessage
	if err := json.Unmarshal(document, &config); err != nil {
		return nil, "", err
	}
	if err := json.Unmarshal(config["mounts"], &mounts); err != nil {
		return nil, "", err
	}
	mounts = slices.DeleteFunc(mounts, func(raw json.RawMessage) bool {
		var mount struct{ Destination, Source string }
		_ = json.Unmarshal(raw, &mount) // runc refuses one that is malformed.
		if mount.Destination == layout.LayerDir {
			folder = mount.Source
		}
		return mount.Destination == layout.LayerDir || mount.Destination == "/dev/termination-log"
	})
	if config["mounts"], err = json.Marshal(mounts); err != nil {
		return nil, "", err
	}
	rest, err = json.Marshal(config)
	return rest, folder, err
}

// mountLayer covers rootfs with an overlay that writes to folder. containerd unmounts both when the container ends.
// root is the node's ID for the container's root.
func mountLayer(rootfs, folder string, root int) error {
	layer := filepath.Join(folder, "layer")
	if err := clearLayer(rootfs, layer); err != nil {
		return err
	}
	rootMode := fs.ModeSticky | 0o777 // As in "git worktree add ../x".
	if free, err := freeSpace(folder); err != nil || free < minLayerRoom {
		layer, rootMode = rootfs+"-layer", 0o755
		if err := os.MkdirAll(layer, 0o700); err != nil {
			return err
		}
		if err := unix.Mount("tmpfs", layer, "tmpfs", 0, "size=16m"); err != nil {
			return fmt.Errorf("mount %s: %w", layer, err)
		}
		defer unix.Unmount(layer, unix.MNT_DETACH) //nolint:errcheck // The overlay keeps it for as long as it is needed.
	}
	upper, work := filepath.Join(layer, "upper"), filepath.Join(layer, "work")
	if err := errors.Join(os.MkdirAll(upper, 0o755), shiftOwners(upper, root), os.Chmod(upper, rootMode), os.Mkdir(work, 0o700)); err != nil {
		return err
	}
	if err := unix.Mount("overlay", rootfs, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,index=off", rootfs, upper, work)); err != nil {
		return fmt.Errorf("mount the container's layer: %w", err)
	}
	return nil
}

// clearLayer removes what the last container changed in its image. What it put beside /workspace may be work, and stays.
func clearLayer(rootfs, layer string) error {
	upper := filepath.Join(layer, "upper")
	entries, _ := os.ReadDir(upper) // The first container finds none.
	err := os.RemoveAll(filepath.Join(layer, "work"))
	for _, entry := range entries {
		var file unix.Stat_t
		path := filepath.Join(upper, entry.Name())
		if unix.Lstat(path, &file) != nil || file.Uid%podIDs != layout.AgentUID || exists(filepath.Join(rootfs, entry.Name())) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}

// shiftOwners gives what is kept in a layer to the same users of the pod that now starts. path comes last, and marks the work as done.
func shiftOwners(path string, root int) error {
	var file unix.Stat_t
	if err := unix.Lstat(path, &file); errors.Is(err, unix.ENAMETOOLONG) {
		return nil // It stays as it is, and the sandbox still starts.
	} else if err != nil || int(file.Uid/podIDs) == root/podIDs {
		return err
	}
	if file.Mode&unix.S_IFMT == unix.S_IFDIR {
		entries, err := os.ReadDir(path)
		for _, entry := range entries {
			err = errors.Join(err, shiftOwners(filepath.Join(path, entry.Name()), root))
		}
		if err != nil {
			return err
		}
	}
	return os.Lchown(path, root+int(file.Uid%podIDs), root+int(file.Gid%podIDs))
}
