package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/driver/local"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/hosttool"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
	"cage.dev/cage/cli/internal/instance"
)

// usernsRestriction is a setting of Ubuntu's kernel.
const usernsRestriction = "apparmor_restrict_unprivileged_userns"

type localDriver struct {
	site
	node local.Node
}

func newLocalDriver(s site) localDriver {
	return localDriver{s, local.Node{Name: s.Name, Dir: s.folder.NodeDir(), BinDir: s.BinDir}}
}

func (localDriver) Describe() string { return instance.Local + " (no VM boundary)" }

func (d localDriver) Kubeconfigs() []string { return []string{d.folder.Kubeconfig()} }

func (d localDriver) Running(context.Context) (bool, error) { return d.node.Running(), nil }

func (d localDriver) down(ctx context.Context) error { return d.node.Down(ctx) }

func (d localDriver) destroy(ctx context.Context) error { return d.node.Destroy(ctx) }

// Command adds sudo, which would drop the variable that says where the instances are.
func (d localDriver) Command(words ...string) string {
	if d.Getenv("CAGE_HOME") != "" || d.Getenv("XDG_STATE_HOME") != "" {
		return "sudo CAGE_HOME=" + plain.Command(d.store.Home) + " " + d.Cage(words...)
	}
	return "sudo " + d.Cage(words...)
}

func (d localDriver) Permit(words ...string) error {
	if os.Geteuid() != 0 {
		return hint.With(local.ErrNotRoot, "run: %s", d.Command(words...))
	}
	return nil
}

// check returns the first reason why the node could not start, with its remedy.
func (d localDriver) check(words ...string) error {
	if restricted, _ := os.ReadFile("/proc/sys/kernel/" + usernsRestriction); d.Record.Engine && string(restricted) == "1\n" {
		return hint.With(errors.New("AppArmor gives a user namespace no rights here, so the container engine cannot run"),
			"lift that for the whole machine with: sudo sysctl kernel.%s=0; or do without: %s", usernsRestriction, d.Command("up", "--engine=false"))
	}
	err := d.node.Check()
	if errors.Is(err, local.ErrNotRoot) {
		return hint.With(err, "run: %s", d.Command(words...))
	}
	if _, missing := errors.AsType[*hosttool.MissingError](err); missing {
		return hint.With(err, "install it with: %s", d.setup())
	}
	return err
}

// setup formats the command that installs the outside tools.
func (d localDriver) setup() string {
	return plain.Command(filepath.Join(d.BinDir, "cage-setup")) + " local"
}

func (d localDriver) checks() []check {
	return []check{{"host", func(context.Context) (string, error) {
		if os.Geteuid() != 0 {
			return "not examined; that needs: " + d.Command("doctor"), nil
		}
		return "has the tools and the kernel features", d.check("doctor")
	}}}
}

func (d localDriver) storedImages(ctx context.Context) ([]string, error) {
	names, err := d.node.StoredImages(ctx)
	if errors.Is(err, local.ErrNotRoot) {
		return nil, errors.ErrUnsupported
	}
	return names, err
}

func (d localDriver) changeImages(ctx context.Context, r imagestore.Request) error {
	return d.node.ChangeImages(ctx, r, d.User.Step)
}

func (d localDriver) derive(ctx context.Context, r images.Recipe) (string, error) {
	err := d.changeImages(ctx, imagestore.Request{Derive: &r})
	if !errors.Is(err, local.ErrNotRoot) {
		return r.Ref(), err
	}
	if d.node.Holds(r.Ref()) {
		return r.Ref(), nil
	}
	return "", hint.With(fmt.Errorf("%w to build an image with new packages", err), "run this once, then try again: %s", d.Command(append([]string{"image", "build"}, r.Packages...)...))
}

func (d localDriver) up(ctx context.Context) error {
	// What the tools cannot fix is reported before they are installed.
	err := d.check("up", "--driver", instance.Local)
	if _, missing := errors.AsType[*hosttool.MissingError](err); err != nil && !missing {
		return err
	}
	set, err := d.buildImages(ctx, "local", d.Record.Engine)
	if err != nil {
		return err
	}
	if err := d.folder.Save(d.Record); err != nil {
		return err
	}
	if err := d.start(ctx, set); err != nil {
		return hint.With(err, "running this again resumes; to give up: %s", d.Command("destroy"))
	}
	return nil
}

func (d localDriver) start(ctx context.Context, set images.Set) error {
	record := d.Record
	err := d.node.Up(ctx, local.Options{UplinkNetns: record.UplinkNetns, DNS: record.DNS, Pulls: record.Uplink, Images: set.All(), Step: d.User.Step})
	if err := errors.Join(err, d.folder.ShareNode()); err != nil {
		return err
	}
	kubeconfig, err := d.node.Kubeconfig()
	if err != nil {
		return err
	}
	return d.installOperator(ctx, kubeconfig, set.Refs(), local.ClusterCIDR)
}
