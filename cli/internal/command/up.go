package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cage.dev/cage/cli/internal/driver"
	"cage.dev/cage/cli/internal/driver/vm"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/instance"
	"cage.dev/cage/cli/internal/spec"
)

const permitEngine = "permit sandboxes a container engine, for docker and compose; it exposes more of the kernel to them"

type upFlags struct {
	driver, netns, dns string
	engine             bool
	uplink             uplinkFlags
	vm                 vmFlags
}

func newUp(e *env) *cobra.Command {
	var f upFlags
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Make, start or update an instance",
		Long: `Make, start or update an instance. It is safe to repeat, and restarts no running
sandbox. The instance remembers each flag; give an empty value to clear one. A new
instance gets a VM. Where none can run, cage offers the local driver, and asks first.`,
		Example: "  cage up --cpus 8 --memory 16G\n  sudo cage up --driver local\n  cage up --proxy http://proxy.example.com:3128 --extra-ca company.pem",
		RunE:    func(cmd *cobra.Command, _ []string) error { return up(cmd.Context(), e, f, cmd.Flags()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.driver, "driver", "", `"vagrant" for a VM (the default), or "local" (Linux, root, no VM boundary)`)
	flags.BoolVar(&f.engine, "engine", false, permitEngine)
	f.vm.register(flags)
	f.uplink.register(flags, "the sidecars and image pulls")
	flags.StringVar(&f.dns, "dns", "", "resolver's `address` (default: the host's)")
	flags.StringVar(&f.netns, "uplink-netns", "", "local driver: network `namespace`, by name or path, that traffic leaves from (default: the host's)")
	return cmd
}

func up(ctx context.Context, e *env, f upFlags, flags *pflag.FlagSet) error {
	if flags.Changed("driver") && f.driver != instance.Vagrant && f.driver != instance.Local {
		return hint.Usage(fmt.Errorf("unknown driver %q: use %q or %q", f.driver, instance.Vagrant, instance.Local))
	}
	in, err := e.selection().Up(ctx, driver.UpOptions{
		Driver:    f.driver,
		Change:    func(record *instance.Record) error { return f.applyTo(record, flags) },
		Undecided: e.CanAsk() && f.driver == "" && changedVMFlag(flags) == "",
	})
	if errors.Is(err, driver.ErrPrefersLocal) {
		return rerunAsRoot(append(e.args, "--instance", in.Name, "--driver", instance.Local))
	} else if err != nil {
		return err
	}
	e.Step(fmt.Sprintf("Instance %q is ready", in.Name))
	e.Say("%s", driver.Boundary(in.Record.Driver))
	askForIntranet(e, in.Record.Uplink)
	return nil
}

// applyTo changes what the flags name, and keeps the rest of the record. It refuses a flag that the instance's driver would ignore.
func (f upFlags) applyTo(record *instance.Record, flags *pflag.FlagSet) (err error) {
	setIfGiven(flags, "engine", &record.Engine, f.engine)
	setIfGiven(flags, "uplink-netns", &record.UplinkNetns, f.netns)
	if record.Driver != instance.Local && record.UplinkNetns != "" {
		return errors.New("--uplink-netns is only for --driver local")
	}
	if flags.Changed("dns") {
		if record.DNS, err = netip.ParseAddr(f.dns); err != nil && f.dns != "" {
			return fmt.Errorf("--dns %q is not an IP address", f.dns)
		}
	}
	if err := f.uplink.applyTo(&record.Uplink, flags); err != nil {
		return err
	}
	if record.Driver == instance.Vagrant {
		return f.vm.applyTo((*vm.Options)(&record.VM), flags)
	}
	if name := changedVMFlag(flags); name != "" {
		return fmt.Errorf("--%s is only for a VM, and this instance has the driver %q", name, record.Driver)
	}
	return nil
}

// setIfGiven changes a remembered setting only if its flag is on the command line.
func setIfGiven[T any](flags *pflag.FlagSet, name string, setting *T, value T) {
	if flags.Changed(name) {
		*setting = value
	}
}

// rerunAsRoot replaces this process with another cage.
func rerunAsRoot(args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := append([]string{self}, args...)
	if os.Geteuid() != 0 {
		command = append([]string{"sudo", "--preserve-env=CAGE_HOME,XDG_STATE_HOME,http_proxy,https_proxy,no_proxy"}, command...)
	}
	program, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, command, os.Environ())
}

// vmFlags are the flags of "up" that only a VM takes.
type vmFlags struct {
	provider, memory, disk, box, checksum string
	cpus                                  int
	emulate                               bool
}

func (f *vmFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.provider, "provider", "", "Vagrant's `provider`: "+strings.Join(vm.Providers(), ", ")+" (default: libvirt on Linux, qemu on macOS)")
	flags.IntVar(&f.cpus, "cpus", 0, "the VM's `number` of CPUs (default: 4, or all if fewer)")
	flags.StringVar(&f.memory, "memory", "", "`size` of the VM's memory (default: 8G, or half of this machine's if less)")
	flags.StringVar(&f.disk, "disk", "", "`size` that the VM's disk may grow to (default 60G)")
	flags.StringVar(&f.box, "box", "", "`URL` or file of a cloud image or a Vagrant box (default: Ubuntu 24.04's cloud image)")
	flags.StringVar(&f.checksum, "box-checksum", "", "its `SHA256` (default: from the SHA256SUMS beside the URL)")
	flags.BoolVar(&f.emulate, "emulate", false, "do without hardware virtualization; very slow")
}

// changedVMFlag names one of them that is on the command line, or is "".
func changedVMFlag(flags *pflag.FlagSet) string {
	for _, name := range []string{"provider", "cpus", "memory", "disk", "box", "box-checksum", "emulate"} {
		if flags.Changed(name) {
			return name
		}
	}
	return ""
}

func (f vmFlags) applyTo(o *vm.Options, flags *pflag.FlagSet) error {
	if flags.Changed("provider") && f.provider != o.Provider { // The old one's default disk may not suit it.
		o.Provider, o.DiskGiB = f.provider, 0
	}
	memory, memoryErr := mebibytes("--memory", f.memory)
	disk, diskErr := mebibytes("--disk", f.disk)
	if err := cmp.Or(memoryErr, diskErr); err != nil {
		return err
	}
	if flags.Changed("box") {
		if err := setBox(o, f.box); err != nil {
			return fmt.Errorf("--box: %w", err)
		}
	}
	setIfGiven(flags, "memory", &o.MemoryMiB, memory)
	setIfGiven(flags, "disk", &o.DiskGiB, (disk+1023)>>10)
	setIfGiven(flags, "box-checksum", &o.BoxChecksum, strings.ToLower(strings.TrimPrefix(f.checksum, "sha256:")))
	setIfGiven(flags, "emulate", &o.Emulate, f.emulate)
	*o = o.WithDefaults()
	setIfGiven(flags, "cpus", &o.CPUs, f.cpus) // Zero is a mistake, not the default.
	return o.Validate()
}

// mebibytes reads a size. Empty text is zero, which stands for the default.
func mebibytes(flag, text string) (int, error) {
	if text == "" {
		return 0, nil
	}
	size, err := spec.Size(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", flag, err)
	}
	return int(size.Value() >> 20), nil
}

// setBox makes a file's path absolute. Another box does not inherit the checksum.
func setBox(o *vm.Options, box string) (err error) {
	if box != "" && !strings.Contains(box, "://") {
		if box, err = filepath.Abs(box); err != nil {
			return err
		}
		if info, err := os.Stat(box); box != o.Box && (err != nil || !info.Mode().IsRegular()) {
			return fmt.Errorf("%s is not a file, and a box registry's names are not supported", box)
		}
	}
	if box != o.Box {
		o.Box, o.BoxChecksum = box, ""
	}
	return nil
}
