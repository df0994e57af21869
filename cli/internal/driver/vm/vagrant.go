package vm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cage.dev/cage/api/plain"
)

// event is one line of Vagrant's machine-readable output.
type event struct {
	target, kind string
	data         []string
}

type events []event

// parseEvents reads "TIME,TARGET,KIND,DATA..." lines, which are not CSV.
func parseEvents(output string) events {
	unescape := strings.NewReplacer("%!(VAGRANT_COMMA)", ",", `\n`, "\n", `\r`, "\r")
	var all events
	for line := range strings.Lines(output) {
		fields := strings.Split(strings.TrimRight(line, "\r\n"), ",")
		if len(fields) < 4 {
			continue
		}
		for i := range fields {
			fields[i] = unescape.Replace(fields[i])
		}
		all = append(all, event{target: fields[1], kind: fields[2], data: fields[3:]})
	}
	return all
}

// values returns the last field of each event of a kind.
func (all events) values(kind string) []string {
	var values []string
	for _, e := range all {
		if e.kind == kind {
			values = append(values, e.data[len(e.data)-1])
		}
	}
	return values
}

// vagrant runs a command. Those that change something go to the log.
func (m Machine) vagrant(ctx context.Context, provider string, args ...string) (events, error) {
	logged := !slices.Contains([]string{"status", "plugin"}, args[0])
	env := []string{"VAGRANT_CHECKPOINT_DISABLE=1", "VAGRANT_VAGRANTFILE=Vagrantfile", "VAGRANT_DEFAULT_PROVIDER=" + provider}
	if args[0] == "plugin" { // Asked before the folder exists.
		env = append(env, "VAGRANT_CWD=/")
	} else {
		env = append(env, "VAGRANT_CWD="+m.Dir, "VAGRANT_DOTFILE_PATH="+m.path(".vagrant"))
	}
	output, err := m.run(ctx, call{program: "vagrant", args: append(args, "--machine-readable"), env: env, logged: logged, loggedStdout: logged})
	all := parseEvents(string(output))
	if err == nil {
		return all, nil
	}
	if messages := all.values("error-exit"); len(messages) > 0 {
		err = errors.New(plain.Clip(strings.Join(strings.Fields(messages[0]), " "), 600))
	}
	return nil, fmt.Errorf("vagrant %s: %w", args[0], err)
}

// status is Vagrant's word for a VM's state. Each provider has its own for "off".
type status string

const notCreated status = "not_created"

// running includes libvirt's state for a VM that has no address yet.
func (s status) running() bool { return s == "running" || s == "inaccessible" }

func (m Machine) status(ctx context.Context, s state) (status, error) {
	if s.ID == "" {
		return notCreated, nil
	}
	all, err := m.vagrant(ctx, s.Provider, "status")
	if err != nil {
		return "", err
	}
	states := all.values("state")
	if len(states) != 1 {
		return "", fmt.Errorf("vagrant status reported %d states, not one", len(states))
	}
	return status(states[0]), nil
}

// removeBox removes the VM's box, and the copies that libvirt keeps when Vagrant has destroyed the VM.
func (m Machine) removeBox(ctx context.Context, s state) error {
	if s.ID == "" {
		return nil
	}
	boxes, err := m.vagrant(ctx, s.Provider, "box", "list")
	if err == nil && slices.Contains(boxes.values("box-name"), s.boxName()) {
		_, err = m.vagrant(ctx, s.Provider, "box", "remove", "--force", s.boxName())
	}
	if err != nil || s.Provider != Libvirt {
		return err
	}
	pools, err := m.virsh(ctx, "pool-list", "--name")
	if err != nil || !slices.Contains(pools, storagePool) {
		return err
	}
	volumes, err := m.virsh(ctx, "vol-list", storagePool)
	for _, name := range volumes {
		if err == nil && strings.HasPrefix(name, s.ID+"-") {
			_, err = m.virsh(ctx, "vol-delete", "--pool", storagePool, name)
		}
	}
	return err
}

func (s state) boxName() string { return s.ID + "-box" }

const storagePool = "default"

// virsh returns the words of a command's output.
func (m Machine) virsh(ctx context.Context, args ...string) ([]string, error) {
	output, err := m.run(ctx, call{program: "virsh", args: append([]string{"--quiet", "--connect", "qemu:///system"}, args...)})
	if err != nil {
		return nil, fmt.Errorf("virsh %s: %w", args[0], err)
	}
	return strings.Fields(string(output)), nil
}
