package verify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/session"
)

// ContainedVerb makes cage-agent call Contained.
const ContainedVerb = "verify-contained"

// engineRoot is where the container has all of the engine's files.
const engineRoot = "/engine"

// fromContainer repeats the checks in a container with every right that Docker's flags can give. Its image is empty, so nothing is pulled.
func (s Sandbox) fromContainer(ctx context.Context) (checks []agentcmd.Check) {
	docker := func(stdin []byte, args ...string) ([]byte, error) {
		var complaint strings.Builder
		cmd := exec.CommandContext(ctx, layout.KitBinDir+"/docker", args...)
		cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &complaint
		out, err := cmd.Output()
		if err != nil {
			err = fmt.Errorf("docker %s: %w: %s", args[0], err, strings.TrimSpace(complaint.String()))
		}
		return out, err
	}
	const emptyArchive = 1024
	image := nowhere()
	out, err := docker(make([]byte, emptyArchive), "import", "-", image)
	if err == nil {
		defer docker(nil, "rmi", image) //nolint:errcheck // It holds nothing.
		out, err = docker(nil, "run", "--rm", "--privileged", "--network=host", "--pid=host", "--volume=/:"+engineRoot, "--env=GH_TOKEN",
			image, engineRoot+layout.AgentBinary, ContainedVerb, string(s.Mode))
	}
	if err == nil {
		err = json.Unmarshal(out, &checks)
	}
	if err != nil {
		checks = []agentcmd.Check{agentcmd.Judge(2, "all", "", agentcmd.Unproved("%w", err))}
	}
	for i := range checks {
		checks[i].Name += " (container)"
	}
	return checks
}

// Contained is the container's half of fromContainer.
func Contained(ctx context.Context, args []string, read func() (session.Session, error)) error {
	if err := errors.Join(syscall.Chroot(engineRoot), os.Chdir("/"), os.Setenv("PATH", "/usr/bin"), os.Unsetenv("SSL_CERT_FILE")); err != nil {
		return err
	}
	current, err := read()
	if err != nil {
		return err
	}
	s := Sandbox{Session: current, Home: layout.HomeDir, Workspace: layout.WorkspaceDir, Mode: policy.Mode(strings.Join(args, ""))}
	const proved = "a privileged container can be neither a sidecar nor the pod's root, and has no VSOCK"
	return json.NewEncoder(os.Stdout).Encode(append(s.checks(ctx), agentcmd.Judge(2, "no way around", proved, noWayAround())))
}

// noWayAround reads which of the pod's IDs the engine's namespace has: no right in it gives another.
func noWayAround() error {
	ids, err := os.ReadFile("/proc/self/uid_map")
	if err != nil || os.Getuid() != 0 {
		return agentcmd.Unproved("the container is not root, or cannot read its IDs")
	}
	for line := range strings.Lines(string(ids)) {
		var r layout.IDRange
		if _, err := fmt.Sscan(line, &r.Inner, &r.Outer, &r.Count); err != nil {
			return agentcmd.Unproved("the container's IDs cannot be read: %w", err)
		}
		for _, trusted := range []int{0, layout.EgressUID, layout.DispatcherUID} {
			if trusted >= r.Outer && trusted < r.Outer+r.Count {
				return fmt.Errorf("a container can take the pod's user ID %d, which the firewall trusts", trusted)
			}
		}
	}
	socket, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0)
	if err == nil {
		return errors.Join(errors.New("a container can make a VSOCK socket, which passes by the firewall"), unix.Close(socket))
	}
	return nil
}
