package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/guest"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
	"cage.dev/cage/cli/internal/instance"
	"cage.dev/cage/cli/internal/vm"
)

// vmDriver runs MicroK8s in a VM.
type vmDriver struct {
	a       *app
	h       host
	machine vm.Machine
}

func newVMDriver(a *app, h host) vmDriver {
	return vmDriver{a, h, vm.Machine{Name: h.Name, Dir: h.NodeDir(), BinDir: a.BinDir, Env: os.Environ()}}
}

func (d vmDriver) describe() string {
	return fmt.Sprintf("%s (%s VM)", instance.Vagrant, d.h.record.VM.Provider)
}

func (d vmDriver) spell(words ...string) string { return d.a.line(words...) }

func (d vmDriver) kubeconfig() string { return d.h.Kubeconfig() }

func (d vmDriver) running(ctx context.Context) (bool, error) {
	running, err := d.machine.Running(ctx)
	return running, d.explain(err)
}

func (d vmDriver) down(ctx context.Context) error { return d.explain(d.machine.Down(ctx)) }

func (d vmDriver) destroy(ctx context.Context) error { return d.explain(d.machine.Destroy(ctx)) }

func (d vmDriver) storedImages(ctx context.Context) ([]string, error) {
	return d.machine.StoredImages(ctx)
}

func (d vmDriver) changeImages(ctx context.Context, r imagestore.Request, step func(string)) error {
	err := d.machine.ChangeImages(ctx, r, step)
	if errors.Is(err, vm.ErrOldGuest) {
		return hint.With(err, "update it with: %s", d.spell("up"))
	}
	return err
}

func (d vmDriver) derive(ctx context.Context, r images.Recipe, step func(string)) (string, error) {
	// Listing waits for no other build.
	if stored, err := d.storedImages(ctx); err != nil || slices.Contains(stored, r.Ref()) {
		return r.Ref(), d.explain(err)
	}
	return r.Ref(), d.changeImages(ctx, imagestore.Request{Derive: &r}, step)
}

func (d vmDriver) explain(err error) error {
	return hint.With(err, "find the cause with: %s", d.spell("doctor"))
}

// permit refuses sudo, under which Vagrant would leave root's files in the person's folders.
func (d vmDriver) permit(verb string) error {
	if uid := d.a.Getenv("SUDO_UID"); os.Geteuid() == 0 && uid != "" && uid != "0" {
		return hint.With(errors.New("a VM instance is not for sudo"), "run as yourself: %s", d.spell(verb))
	}
	return nil
}

// orLocal adds to a remedy the way to do without a VM, while the instance can still take it.
func (d vmDriver) orLocal(err error) error {
	if _, loadErr := d.h.Load(); runtime.GOOS != "linux" || !errors.Is(loadErr, instance.ErrNotFound) {
		return err
	}
	return hint.With(err, "%s. Or do without the VM boundary: %s", hint.Of(err), newLocalDriver(d.a, d.h).spell("up", "--driver", instance.Local))
}

func (d vmDriver) checkHost(ctx context.Context) error {
	if err := d.machine.CheckHost(ctx, d.h.record.VM); err != nil {
		return d.orLocal(err)
	}
	_, err := guest.Find(d.a.BinDir, runtime.GOARCH)
	return err
}

func (d vmDriver) checks() []check {
	return []check{
		{"host", func(ctx context.Context) (string, error) {
			return "has Vagrant and " + d.h.record.VM.Provider, d.checkHost(ctx)
		}},
		{"VM", func(ctx context.Context) (string, error) {
			if running, err := d.machine.Running(ctx); err != nil || !running {
				return "", hint.With(errors.Join(errors.New("the VM is not running"), err), "start it with: %s", d.spell("up"))
			}
			seen, err := d.machine.Inspect(ctx)
			return "closed to all but cage; " + seen, hint.With(err, "repair it with: %s; or look inside with: %s", d.spell("up"), d.ssh())
		}},
	}
}

func (d vmDriver) ssh() string { return "ssh -F " + plain.Command(d.machine.SSHConfig()) + " default" }

func (d vmDriver) up(ctx context.Context, step func(string)) error {
	if err := d.checkHost(ctx); err != nil {
		return err
	}
	if err := d.permit("up"); err != nil {
		return d.orLocal(err)
	}
	if err := d.machine.CheckChange(ctx, d.h.record.VM); err != nil {
		return err
	}
	if err := d.h.Save(d.h.record); err != nil {
		return err
	}
	cluster, err := d.machine.Up(ctx, d.h.record.VM, vm.Network{DNS: d.h.record.DNS, Pulls: d.h.record.Uplink}, step)
	if err == nil {
		err = installOperator(ctx, d.h, cluster.Kubeconfig, cluster.Images, step, cluster.Ranges...)
	}
	if hint.Of(err) != "" {
		return err
	}
	advice := "running this again resumes; to give up: " + d.spell("destroy")
	if _, statErr := os.Stat(d.machine.Log()); statErr == nil {
		advice = "the full output is in " + d.machine.Log() + "; " + advice
	}
	return hint.With(err, "%s", advice)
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

// applyTo changes what the flags name. It refuses a flag that the instance's driver would ignore.
func (f vmFlags) applyTo(record *instance.Record, flags *pflag.FlagSet) error {
	if record.Driver != instance.Local && record.UplinkNetns != "" {
		return errors.New("--uplink-netns is only for --driver local")
	}
	o := &record.VM
	for _, flag := range []struct {
		name  string
		apply func() error
	}{
		{"provider", func() error {
			if f.provider != o.Provider { // The old one's default may not suit it.
				o.Provider, o.DiskGiB = f.provider, 0
			}
			return nil
		}},
		{"cpus", func() error { o.CPUs = f.cpus; return nil }},
		{"memory", func() (err error) { o.MemoryMiB, err = optionalMiB(f.memory); return err }},
		{"disk", func() error { mib, err := optionalMiB(f.disk); o.DiskGiB = (mib + 1023) >> 10; return err }},
		{"box", func() error { return setBox(o, f.box) }},
		{"box-checksum", func() error { o.BoxChecksum = strings.ToLower(strings.TrimPrefix(f.checksum, "sha256:")); return nil }},
		{"emulate", func() error { o.Emulate = f.emulate; return nil }},
	} {
		if !flags.Changed(flag.name) {
			continue
		}
		if record.Driver != instance.Vagrant {
			return fmt.Errorf("--%s is only for a VM, and this instance has the driver %q", flag.name, record.Driver)
		}
		if err := flag.apply(); err != nil {
			return fmt.Errorf("--%s: %w", flag.name, err)
		}
	}
	if record.Driver != instance.Vagrant {
		return nil
	}
	*o = o.WithDefaults()
	if flags.Changed("cpus") { // Zero is a mistake, not the default.
		o.CPUs = f.cpus
	}
	return o.Validate()
}

func optionalMiB(text string) (int, error) {
	if text == "" {
		return 0, nil
	}
	return vm.ParseMiB(text)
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
