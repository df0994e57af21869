package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/hosttool"
)

// armFirmware is what libvirt boots an arm64 guest with.
const armFirmware = "/usr/share/qemu-efi-aarch64/QEMU_EFI.fd"

// installAdvice gives the commands that install Vagrant and all that it needs for a provider.
// osRelease is the content of /etc/os-release, or "" on a Mac.
func installAdvice(provider, osRelease string) string {
	emulator := "qemu-system-x86"
	if runtime.GOARCH == "arm64" {
		emulator = "qemu-system-arm qemu-efi-aarch64"
	}
	libvirt := "libvirt-daemon-system libvirt-clients qemu-utils " + emulator
	const (
		join = ` && sudo usermod -aG libvirt "$USER", then log in again`
		// Ubuntu 24.04 has no Vagrant, and that of 22.04 is too old.
		hashiCorp = `curl -fsSL https://apt.releases.hashicorp.com/gpg | sudo tee /usr/share/keyrings/hashicorp.asc >/dev/null` +
			` && echo "deb [signed-by=/usr/share/keyrings/hashicorp.asc] https://apt.releases.hashicorp.com $(. /etc/os-release && echo $UBUNTU_CODENAME) main"` +
			` | sudo tee /etc/apt/sources.list.d/hashicorp.list && sudo apt-get update`
		vagrant = "install Vagrant (https://developer.hashicorp.com/vagrant/install)"
	)
	switch {
	case provider == Libvirt && strings.Contains(osRelease, "UBUNTU_CODENAME="):
		return "run: " + hashiCorp + " && sudo apt-get install vagrant libvirt-dev gcc make pkg-config " + libvirt + " && vagrant plugin install vagrant-libvirt" + join
	case provider == Libvirt && strings.Contains(osRelease, "debian"):
		return "run: sudo apt-get install vagrant vagrant-libvirt " + libvirt + join
	case provider == QEMU && osRelease == "":
		return "run: brew install qemu hashicorp/tap/hashicorp-vagrant && vagrant plugin install vagrant-qemu"
	case provider == VirtualBox:
		return vagrant + " and VirtualBox 7"
	}
	return vagrant + " and " + provider + ", then run: vagrant plugin install " + plugin(provider)
}

func plugin(provider string) string { return "vagrant-" + strings.ReplaceAll(provider, "_", "-") }

// CheckHost returns the first thing that this machine lacks, with the remedy. It creates nothing.
func (m Machine) CheckHost(ctx context.Context, o Options) error {
	if host := hostMemoryMiB(); o.MemoryMiB > host-1<<10 {
		return hint.With(fmt.Errorf("the VM would take %d MiB of memory, and this machine has %d", o.MemoryMiB, host), "ask for less, as in: --memory %dM", defaultMemoryMiB(host))
	}
	osRelease, _ := os.ReadFile("/etc/os-release") // A Mac has none.
	advice := installAdvice(o.Provider, string(osRelease))
	programs := []string{"vagrant", "ssh"}
	switch o.Provider {
	case Libvirt:
		programs = append(programs, "virsh", "qemu-img")
	case QEMU:
		programs = append(programs, "qemu-img", "qemu-system-"+unameArch())
	}
	for _, program := range programs {
		if _, err := m.find(program); err != nil {
			return hint.With(err, "%s", advice)
		}
	}
	if o.Provider == Libvirt {
		if err := m.checkLibvirt(ctx, o); err != nil {
			return err
		}
	}
	if o.Provider == VirtualBox { // Built into Vagrant.
		return nil
	}
	plugins, err := m.vagrant(ctx, o.Provider, "plugin", "list")
	if err == nil && !slices.Contains(plugins.values("plugin-name"), plugin(o.Provider)) {
		err = fmt.Errorf("the Vagrant plugin %s is not installed", plugin(o.Provider))
	}
	if err == nil && o.Provider == QEMU && slices.ContainsFunc(plugins, isOldQEMUPlugin) {
		return hint.With(errors.New("the Vagrant plugin vagrant-qemu is older than 0.4"), "run: vagrant plugin update vagrant-qemu")
	}
	return hint.With(err, "%s", advice)
}

// isOldQEMUPlugin finds a version that can neither boot a box with two disks nor shut down gently.
func isOldQEMUPlugin(e event) bool {
	return e.target == plugin(QEMU) && e.kind == "plugin-version" && regexp.MustCompile(`^0\.[0-3]\.`).MatchString(e.data[0])
}

func (m Machine) checkLibvirt(ctx context.Context, o Options) error {
	if _, err := m.virsh(ctx, "version"); err != nil {
		remedy := `run: sudo apt-get install libvirt-daemon-system && sudo systemctl start libvirtd && sudo usermod -aG libvirt "$USER", then log in again`
		if hosttool.OnWSL() {
			remedy += "; WSL needs systemd=true under [boot] in /etc/wsl.conf"
		}
		return hint.With(fmt.Errorf("libvirt does not answer: %w", err), "%s", remedy)
	}
	if o.Emulate {
		return nil
	}
	if _, err := m.virsh(ctx, "domcapabilities", "--virttype", "kvm"); err != nil {
		remedy := "turn it on in the firmware's settings"
		if hosttool.OnWSL() {
			remedy = `put nestedVirtualization=true under [wsl2] in Windows' .wslconfig, and run "wsl --shutdown" there`
		}
		return hint.With(errors.New("libvirt cannot use hardware virtualization (KVM)"), "%s, or add --emulate, which is very slow", remedy)
	}
	return nil
}

// CheckChange returns an error if the VM exists, and cannot take these options.
func (m Machine) CheckChange(ctx context.Context, o Options) error {
	s, err := m.readState()
	if err != nil || o.fixedChange(s.Options) == "" {
		return err
	}
	status, err := m.status(ctx, s)
	if err != nil || status == notCreated {
		return err
	}
	return hint.With(fmt.Errorf("%s cannot change once the VM is made", o.fixedChange(s.Options)), "make another instance with -I NAME, or destroy this one")
}

// unameArch is this machine's architecture as QEMU and the guest's kernel name it.
func unameArch() string {
	if runtime.GOARCH == "arm64" {
		return "aarch64"
	}
	return "x86_64"
}
