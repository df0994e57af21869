package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"

	"cage.dev/cage/cli/internal/volumes"
)

// isolateMounts stops this namespace's mounts from reaching the host, and
// gives it the /proc of its own PID namespace.
func isolateMounts() error {
	if err := mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return err
	}
	return mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
}

var covered = regexp.MustCompile(`^/(run|var/lib|var/log)/.`)

// furnish covers every folder that Kubernetes writes to. Components then use
// their usual short paths, however long the data folder's is.
func furnish(dataDir string, s Spec) error {
	if err := os.MkdirAll(filepath.Join(dataDir, libDir), 0o700); err != nil {
		return err
	}
	// Sources are opened first, because they may lie under a folder that gets covered.
	targets := map[string]string{"/var/lib": filepath.Join(dataDir, libDir), "/var/log": filepath.Join(dataDir, LogDir)}
	for _, tool := range s.Tools {
		targets[filepath.Join(binDir, tool.Name)] = tool.Path
	}
	for target, source := range targets {
		opened, err := os.Open(source)
		if err != nil {
			return err
		}
		defer opened.Close()
		targets[target] = fmt.Sprintf("/proc/self/fd/%d", opened.Fd())
	}
	// The kubelet measures a disk at its first mount point, so one that gets covered has to go.
	for dir := dataDir; covered.MatchString(dir); dir = filepath.Dir(dir) {
		opened, err := os.Open(dir)
		if err != nil {
			return err
		}
		defer opened.Close()
		defer unix.Unmount(fmt.Sprintf("/proc/self/fd/%d", opened.Fd()), unix.MNT_DETACH) //nolint:errcheck // Most are no mount point.
	}
	if err := mount("tmpfs", "/run", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return err
	}
	for _, tool := range s.Tools {
		if err := writeFile(filepath.Join(binDir, tool.Name), nil, 0o700); err != nil {
			return err
		}
	}
	for target, source := range targets {
		if err := place(source, target); err != nil {
			return err
		}
	}
	if err := errors.Join(os.Mkdir(runDir+"/tmp", 0o700), writeFile(runtimeScript, volumes.Runtime(binDir+"/"+Guest), 0o700), coverEtc(s), coverTunables()); err != nil {
		return err
	}
	// A pod with a user namespace can mount /proc only if its node has one that nothing covers.
	if err := errors.Join(os.Mkdir(runDir+"/proc", 0o700), mount("proc", runDir+"/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")); err != nil {
		return err
	}
	// Containers need shared mounts. These form new peer groups, apart from the host's.
	return mount("", "/", "", unix.MS_SHARED|unix.MS_REC, "")
}

// place binds source to target. runc is copied: it runs itself again through
// an overlay of its folder, which would show the empty file beneath a mount.
func place(source, target string) error {
	if target != binDir+"/runc" {
		return mount(source, target, "", unix.MS_BIND, "")
	}
	program, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return os.WriteFile(target, program, 0o700)
}

// coverEtc uses an overlay, because a mount over resolv.conf alone would be
// lost when the host replaces that file.
func coverEtc(s Spec) error {
	upper, work := runDir+"/etc", runDir+"/etc-work"
	if err := errors.Join(
		writeFile(upper+"/resolv.conf", []byte("nameserver "+s.resolver()+"\n"), 0o644),
		writeFile(upper+"/hosts", []byte("127.0.0.1 localhost\n"+nodeIP+" "+nodeName+"\n"), 0o644),
		os.Mkdir(work, 0o700),
	); err != nil {
		return err
	}
	return mount("overlay", "/etc", "overlay", 0, "lowerdir=/etc,upperdir="+upper+",workdir="+work)
}

// coverTunables shows the kubelet the values that it wants. It would otherwise
// set them for the whole host, which would then reboot after any kernel oops.
func coverTunables() error {
	for name, value := range map[string]string{
		"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
		"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
	} {
		source, target := runDir+"/sysctl/"+name, "/proc/sys/"+name
		if err := writeFile(source, []byte(value+"\n"), 0o600); err != nil {
			return err
		}
		if err := mount(source, target, "", unix.MS_BIND, ""); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}

func writeFile(path string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, mode)
}
