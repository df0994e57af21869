package cgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

const mountPoint = "/sys/fs/cgroup"

// Detect returns the host's version, or an error if the kubelet could not use its cgroups.
func Detect() (Version, error) {
	if err := unix.Access(filepath.Join(cmp.Or(cmp.Or(hierarchies()...), mountPoint), "cgroup.procs"), unix.W_OK); err != nil {
		return 0, fmt.Errorf("no writable cgroups at %s: %w", mountPoint, err)
	}
	version, needed := V1, []string{"cpu", "cpuacct", "cpuset", "devices", "memory", "pids"}
	has := func(controller string) bool { return isCgroup(filepath.Join(mountPoint, controller)) }
	if isCgroup(mountPoint) {
		offered, err := controllers()
		if err != nil {
			return 0, err
		}
		version, needed = V2, []string{"cpu", "cpuset", "memory", "pids"}
		has = func(controller string) bool { return slices.Contains(offered, controller) }
	}
	for _, controller := range needed {
		if !has(controller) {
			return 0, fmt.Errorf("the kernel's %s cgroup controller is not enabled", controller)
		}
	}
	return version, nil
}

// Create makes root, such as "/cage-1234", in every hierarchy. The kubelet
// refuses a root that is missing or lacks a controller.
func Create(root string) error {
	if isCgroup(mountPoint) {
		offered, err := controllers()
		if err != nil {
			return err
		}
		for _, controller := range offered {
			if !slices.Contains([]string{"cpu", "cpuset", "hugetlb", "memory", "pids"}, controller) {
				continue
			}
			if err := os.WriteFile(filepath.Join(mountPoint, "cgroup.subtree_control"), []byte("+"+controller), 0); err != nil {
				return fmt.Errorf("enable the %s cgroup controller: %w", controller, err)
			}
		}
	}
	for _, hierarchy := range hierarchies() {
		if err := os.MkdirAll(filepath.Join(hierarchy, root), 0o755); err != nil {
			return fmt.Errorf("create the node's cgroup: %w", err)
		}
	}
	return nil
}

// Remove removes root and all below it, waiting a little for processes that are ending.
func Remove(ctx context.Context, root string) error {
	busy := func(err error) bool { return errors.Is(err, unix.EBUSY) && ctx.Err() == nil }
	for _, hierarchy := range hierarchies() {
		err := retry.OnError(wait.Backoff{Steps: 500, Duration: 20 * time.Millisecond}, busy, func() error { return removeTree(filepath.Join(hierarchy, root)) })
		if err != nil {
			return fmt.Errorf("remove the node's cgroup: %w", err)
		}
	}
	return nil
}

// removeTree removes folders alone: a cgroup's files cannot be unlinked.
func removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeTree(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return os.Remove(dir)
}

func controllers() ([]string, error) {
	list, err := os.ReadFile(filepath.Join(mountPoint, "cgroup.controllers"))
	return strings.Fields(string(list)), err
}

func hierarchies() []string {
	if isCgroup(mountPoint) {
		return []string{mountPoint}
	}
	entries, _ := os.ReadDir(mountPoint) // Detect reports a host without cgroups.
	var found []string
	for _, entry := range entries {
		if dir := filepath.Join(mountPoint, entry.Name()); entry.IsDir() && isCgroup(dir) {
			found = append(found, dir)
		}
	}
	return found
}

func isCgroup(dir string) bool {
	var info unix.Statfs_t
	return unix.Statfs(dir, &info) == nil && (info.Type == unix.CGROUP_SUPER_MAGIC || info.Type == unix.CGROUP2_SUPER_MAGIC)
}
