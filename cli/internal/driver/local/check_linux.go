package local

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"cage.dev/cage/cli/internal/driver/local/cgroup"
	"cage.dev/cage/cli/internal/driver/local/supervisor"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/hosttool"
)

// Check returns the first reason why Up could not start the node. It creates nothing.
func (n Node) Check() error {
	if err := n.checkCaller(); err != nil {
		return err
	}
	if _, err := cgroup.Detect(); err != nil {
		return hint.With(err, "%s", kernelRemedy("add cgroup_enable=memory to the kernel's command line, and reboot"))
	}
	if err := checkFilesystem(n.Dir); err != nil {
		return hint.With(err, "keep the instances on a local disk, as in: export CAGE_HOME=/var/lib/cage")
	}
	load := kernelRemedy("run: sudo modprobe -a overlay tun veth bridge nf_tables nft_masq loop")
	if _, err := os.Stat("/dev/loop-control"); err != nil {
		return hint.With(fmt.Errorf("the kernel offers no loop devices: %w", err), "%s", load)
	}
	if err := supervisor.CheckKernel(); err != nil {
		return hint.With(err, "%s", load)
	}
	_, err := n.findTools()
	return err
}

// kernelRemedy is the usual one, except under WSL, whose kernel comes from Windows.
func kernelRemedy(usual string) string {
	if hosttool.OnWSL() {
		return `in Windows, run "wsl --update" and "wsl --shutdown"; the distribution must have version 2 in "wsl --list --verbose"`
	}
	return usual
}

func (n Node) checkCaller() error {
	if os.Geteuid() != 0 {
		return ErrNotRoot
	}
	if !filepath.IsAbs(n.Dir) {
		return fmt.Errorf("the node's folder %q is not an absolute path", n.Dir)
	}
	return nil
}

func (n Node) findTools() ([]supervisor.Tool, error) {
	var tools []supervisor.Tool
	for _, name := range []string{
		"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet",
		"containerd", "containerd-shim-runc-v2", "ctr", "runc", "slirp4netns", "mount", "umount", "mkfs.ext4", supervisor.Guest,
	} {
		path, err := hosttool.Find(name, append([]string{n.BinDir}, n.toolDirs()...))
		if err != nil {
			return nil, err
		}
		tools = append(tools, supervisor.Tool{Name: name, Path: path})
	}
	// The plugins are never sought on PATH, where iproute2 has a "bridge" too.
	var pluginDirs []string
	for _, dir := range n.toolDirs() {
		pluginDirs = append(pluginDirs, filepath.Join(dir, "cni"))
	}
	for _, name := range []string{"bridge", "host-local", "loopback"} {
		path, err := hosttool.FindIn(name, pluginDirs)
		if err != nil {
			return nil, &hosttool.MissingError{Tool: "cni/" + name}
		}
		tools = append(tools, supervisor.Tool{Name: "cni/" + name, Path: path})
	}
	return tools, nil
}

// checkFilesystem refuses a folder that overlayfs cannot write through.
func checkFilesystem(dir string) error {
	var info unix.Statfs_t
	for existing := dir; unix.Statfs(existing, &info) != nil && existing != "/"; {
		existing = filepath.Dir(existing)
	}
	switch info.Type {
	case unix.OVERLAYFS_SUPER_MAGIC, unix.NFS_SUPER_MAGIC, unix.ECRYPTFS_SUPER_MAGIC, unix.V9FS_MAGIC:
		return fmt.Errorf("%s is on an overlay, eCryptfs or network filesystem, which cannot hold containers", dir)
	}
	return nil
}
