package vm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/cli/internal/guest"
	"cage.dev/cage/cli/internal/imagestore"
	"cage.dev/cage/vagrant"
)

// sshOptions come before Vagrant's, and so win.
const sshOptions = `ForwardAgent no
ForwardX11 no
IdentityAgent none
BatchMode yes
ConnectTimeout 30
ServerAliveInterval 15
ServerAliveCountMax 8
`

var sshHostName = regexp.MustCompile(`(?m)^\s*HostName (\S+)$`)

// ssh runs a shell command in the guest. It is seconds quicker than "vagrant ssh".
func (m Machine) ssh(ctx context.Context, command string, c call) ([]byte, error) {
	c.program, c.args = "ssh", []string{"-F", m.SSHConfig(), "-T", "default", command}
	return m.run(ctx, c)
}

// provision runs one step of provision.sh. Its arguments hold nothing that a shell would read.
func (m Machine) provision(ctx context.Context, step string, c call) ([]byte, error) {
	output, err := m.ssh(ctx, "sudo -n -H bash "+vagrant.Provision+" "+step, c)
	if err != nil {
		return nil, fmt.Errorf("in the VM: %w", err)
	}
	return output, nil
}

// reach waits until the guest takes this cage's provision.sh, and returns the guest's address.
// A VM whose boot was interrupted counts as running long before that.
func (m Machine) reach(ctx context.Context, s state) (address netip.Addr, err error) {
	var arch string
	var silence error
	err = wait.PollUntilContextTimeout(ctx, time.Second, time.Duration(s.BootSeconds)*time.Second, true, func(context.Context) (bool, error) {
		if address, arch, silence = m.greet(ctx, s); silence == nil {
			return true, nil
		}
		if status, err := m.status(ctx, s); err != nil || !status.running() {
			return false, errors.Join(fmt.Errorf("the VM stopped before it answered: %w", silence), err)
		}
		return false, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return address, fmt.Errorf("the VM does not answer: %w", silence)
	} else if err == nil && arch != unameArch() {
		return address, fmt.Errorf("the VM is %q, and cage's programs are for %s", arch, unameArch())
	}
	return address, err
}

func (m Machine) greet(ctx context.Context, s state) (address netip.Addr, arch string, err error) {
	all, err := m.vagrant(ctx, s.Provider, "ssh-config")
	if err != nil {
		return address, "", err
	}
	config := strings.Join(all.values("ssh-config"), "")
	if match := sshHostName.FindStringSubmatch(config); match != nil {
		address, _ = netip.ParseAddr(match[1])
	}
	if !address.IsValid() {
		return address, "", errors.New("vagrant ssh-config gave no address")
	}
	script, err := vagrant.Files.ReadFile(vagrant.Provision)
	if err := errors.Join(err, m.write(sshConfigFile, []byte(sshOptions+config))); err != nil {
		return address, "", err
	}
	// A rename leaves the old file to a step that still runs.
	command := fmt.Sprintf("cat >%[1]s.new && mv %[1]s.new %[1]s && uname -m", vagrant.Provision)
	output, err := m.ssh(ctx, command, call{stdin: bytes.NewReader(script), logged: true})
	return address, strings.TrimSpace(string(output)), err
}

// sendPrograms copies cage's programs, unless the guest has the same.
func (m Machine) sendPrograms(ctx context.Context, step func(string)) error {
	hash := sha256.New()
	if err := guest.Pack(hash, m.BinDir); err != nil {
		return err
	}
	digest := fmt.Sprintf("%x", hash.Sum(nil))
	has, err := m.provision(ctx, "programs", call{logged: true})
	if err != nil || strings.TrimSpace(string(has)) == digest {
		return err
	}
	step("Copying cage's programs")
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(guest.Pack(w, m.BinDir)) }()
	_, err = m.provision(ctx, "receive "+digest, call{stdin: r, logged: true})
	return err
}

// Inspect returns how the guest is, or the first way in which it is not as Up left it.
func (m Machine) Inspect(ctx context.Context) (string, error) {
	output, err := m.provision(ctx, "inspect", call{})
	return strings.TrimSpace(string(output)), err
}

// StoredImages lists the names of the node's images.
func (m Machine) StoredImages(ctx context.Context) ([]string, error) {
	output, err := m.provision(ctx, "stored-images", call{})
	return strings.Fields(string(output)), err
}

// ChangeImages has cage-guest change the node's images.
func (m Machine) ChangeImages(ctx context.Context, r imagestore.Request, step func(string)) error {
	request, err := r.Encode()
	if err != nil {
		return err
	}
	_, err = m.provision(ctx, "change-images", call{stdin: request, logged: true, watch: guest.NewDiagnostics(step)})
	return err
}
