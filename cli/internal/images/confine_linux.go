package images

import (
	"context"
	"os"
	"os/exec"
	"syscall"

	"cage.dev/cage/cli/internal/hosttool"
)

// firstID starts the host's IDs for a namespace that root makes. It lies above
// those of accounts, of /etc/subuid's defaults and of systemd's containers.
const firstID = 0x70ca0000

// confined is argv as the root of new namespaces. On the host that is an ID which owns
// nothing or, for a caller other than root, the caller. All its processes end with it.
func confined(ctx context.Context, argv ...string) (*exec.Cmd, error) {
	unshare, err := hosttool.Find("unshare", nil)
	if err != nil {
		return nil, err
	}
	args := []string{"--mount", "--pid", "--net", "--ipc", "--uts", "--fork", "--kill-child"}
	attributes := &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() == 0 {
		ids := []syscall.SysProcIDMap{{HostID: firstID, Size: 1 << 16}}
		attributes.Cloneflags, attributes.Credential = syscall.CLONE_NEWUSER, &syscall.Credential{}
		attributes.UidMappings, attributes.GidMappings, attributes.GidMappingsEnableSetgroups = ids, ids, true
	} else {
		args = append(args, "--map-root-user", "--map-auto") // From /etc/subuid, as for mmdebstrap.
	}
	cmd := exec.CommandContext(ctx, unshare, append(args, argv...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{"PATH=" + hosttool.SystemPath, "LC_ALL=C"}, attributes
	return cmd, nil
}

// makeConfinedDir makes a folder that only a confined command can enter.
func makeConfinedDir(path string) error {
	if err := os.Mkdir(path, 0o700); err != nil || os.Geteuid() != 0 {
		return err
	}
	return os.Chown(path, firstID, firstID)
}
