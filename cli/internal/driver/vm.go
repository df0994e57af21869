package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/driver/vm"
	"cage.dev/cage/cli/internal/guest"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
	"cage.dev/cage/cli/internal/instance"
)

type vmDriver struct {
	site
	machine vm.Machine
}

func newVMDriver(s site) vmDriver {
	return vmDriver{s, vm.Machine{Name: s.Name, Dir: s.folder.NodeDir(), BinDir: s.BinDir, Env: os.Environ()}}
}

func (d vmDriver) Describe() string {
	return fmt.Sprintf("%s (%s VM)", instance.Vagrant, d.Record.VM.Provider)
}

func (d vmDriver) Command(words ...string) string { return d.Cage(words...) }

func (d vmDriver) Kubeconfigs() []string { return []string{d.folder.Kubeconfig()} }

func (d vmDriver) Running(ctx context.Context) (bool, error) {
	running, err := d.machine.Running(ctx)
	return running, d.explain(err)
}

func (d vmDriver) down(ctx context.Context) error { return d.explain(d.machine.Down(ctx)) }

func (d vmDriver) destroy(ctx context.Context) error { return d.explain(d.machine.Destroy(ctx)) }

func (d vmDriver) storedImages(ctx context.Context) ([]string, error) {
	return d.machine.StoredImages(ctx)
}

func (d vmDriver) changeImages(ctx context.Context, r imagestore.Request) error {
	return d.machine.ChangeImages(ctx, r, d.User.Step)
}

func (d vmDriver) derive(ctx context.Context, r images.Recipe) (string, error) {
	// Listing waits for no other build.
	if stored, err := d.storedImages(ctx); err != nil || slices.Contains(stored, r.Ref()) {
		return r.Ref(), d.explain(err)
	}
	return r.Ref(), d.changeImages(ctx, imagestore.Request{Derive: &r})
}

func (d vmDriver) explain(err error) error {
	return hint.With(err, "find the cause with: %s", d.Command("doctor"))
}

// Permit refuses sudo, under which Vagrant would leave root's files in the user's folders.
func (d vmDriver) Permit(words ...string) error {
	if uid := d.Getenv("SUDO_UID"); os.Geteuid() == 0 && uid != "" && uid != "0" {
		return hint.With(errors.New("a VM instance is not for sudo"), "run as yourself: %s", d.Command(words...))
	}
	return nil
}

// orLocal adds to a remedy the way to do without a VM, while the instance can still take it.
func (d vmDriver) orLocal(err error) error {
	if _, loadErr := d.folder.Load(); runtime.GOOS != "linux" || !errors.Is(loadErr, instance.ErrNotFound) {
		return err
	}
	return hint.With(err, "%s. Or do without the VM boundary: %s", hint.Of(err), newLocalDriver(d.site).Command("up", "--driver", instance.Local))
}

func (d vmDriver) checkHost(ctx context.Context) error {
	if err := d.machine.CheckHost(ctx, vm.Options(d.Record.VM)); err != nil {
		return d.orLocal(err)
	}
	_, err := guest.Find(d.BinDir, runtime.GOARCH)
	return err
}

func (d vmDriver) checks() []check {
	return []check{
		{"host", func(ctx context.Context) (string, error) {
			return "has Vagrant and " + d.Record.VM.Provider, d.checkHost(ctx)
		}},
		{"VM", func(ctx context.Context) (string, error) {
			if running, err := d.machine.Running(ctx); err != nil || !running {
				return "", hint.With(errors.Join(errors.New("the VM is not running"), err), "start it with: %s", d.Command("up"))
			}
			seen, err := d.machine.Inspect(ctx)
			return "closed to all but cage; " + seen, hint.With(err, "repair it with: %s; or look inside with: %s", d.Command("up"), d.ssh())
		}},
	}
}

func (d vmDriver) ssh() string { return "ssh -F " + plain.Command(d.machine.SSHConfig()) + " default" }

func (d vmDriver) up(ctx context.Context) error {
	if err := d.checkHost(ctx); err != nil {
		return err
	}
	if err := d.Permit("up"); err != nil {
		return d.orLocal(err)
	}
	if err := d.machine.CheckChange(ctx, vm.Options(d.Record.VM)); err != nil {
		return err
	}
	if err := d.folder.Save(d.Record); err != nil {
		return err
	}
	cluster, err := d.machine.Up(ctx, vm.Options(d.Record.VM), vm.Network{DNS: d.Record.DNS, Pulls: d.Record.Uplink}, d.Record.Engine, d.User.Step)
	if err == nil {
		err = d.installOperator(ctx, cluster.Kubeconfig, cluster.Images, cluster.Ranges...)
	}
	if hint.Of(err) != "" {
		return err
	}
	advice := "running this again resumes; to give up: " + d.Command("destroy")
	if _, statErr := os.Stat(d.machine.Log()); statErr == nil {
		advice = "the full output is in " + d.machine.Log() + "; " + advice
	}
	return hint.With(err, "%s", advice)
}
