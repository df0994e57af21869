package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
	"cage.dev/cage/cli/internal/instance"
	"cage.dev/cage/cli/internal/local"
)

// localDriver runs Kubernetes on this machine.
type localDriver struct {
	a    *app
	h    host
	node local.Node
}

func newLocalDriver(a *app, h host) localDriver {
	return localDriver{a, h, local.Node{Name: h.Name, Dir: h.NodeDir(), BinDir: a.BinDir}}
}

func (localDriver) describe() string { return instance.Local + " (no VM boundary)" }

func (d localDriver) kubeconfig() string { return d.h.Kubeconfig() }

func (d localDriver) running(context.Context) (bool, error) { return d.node.Running(), nil }

func (d localDriver) down(ctx context.Context) error { return d.node.Down(ctx) }

func (d localDriver) destroy(ctx context.Context) error { return d.node.Destroy(ctx) }

// spell adds sudo, which would drop the variable that says where the instances are.
func (d localDriver) spell(words ...string) string {
	if d.a.Getenv("CAGE_HOME") != "" || d.a.Getenv("XDG_STATE_HOME") != "" {
		return "sudo CAGE_HOME=" + plain.Command(d.h.store.Home) + " " + d.a.line(words...)
	}
	return "sudo " + d.a.line(words...)
}

func (d localDriver) permit(verb string) error {
	if os.Geteuid() != 0 {
		return hint.With(local.ErrNotRoot, "run: %s", d.spell(verb))
	}
	return nil
}

// check returns the first reason why the node could not start, with its remedy.
func (d localDriver) check(words ...string) error {
	err := d.node.Check()
	if errors.Is(err, local.ErrNotRoot) {
		return hint.With(err, "run: %s", d.spell(words...))
	}
	if _, missing := errors.AsType[*local.MissingToolError](err); missing {
		return hint.With(err, "install it with: %s", d.setup())
	}
	return err
}

// setup spells the command that installs the outside tools.
func (d localDriver) setup() string {
	return plain.Command(filepath.Join(d.a.BinDir, "cage-setup")) + " local"
}

func (d localDriver) checks() []check {
	return []check{{"host", func(context.Context) (string, error) {
		if os.Geteuid() != 0 {
			return "not examined; that needs: " + d.spell("doctor"), nil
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

func (d localDriver) changeImages(ctx context.Context, r imagestore.Request, step func(string)) error {
	return d.node.ChangeImages(ctx, r, step)
}

func (d localDriver) derive(ctx context.Context, r images.Recipe, step func(string)) (string, error) {
	err := d.changeImages(ctx, imagestore.Request{Derive: &r}, step)
	if !errors.Is(err, local.ErrNotRoot) {
		return r.Ref(), err
	}
	if d.node.Holds(r.Ref()) {
		return r.Ref(), nil
	}
	return "", hint.With(fmt.Errorf("%w to build an image with new packages", err), "run this once, then try again: %s", d.spell(buildWords(r.Packages)...))
}

func (d localDriver) up(ctx context.Context, step func(string)) error {
	// What the tools cannot mend is reported before they are installed.
	err := d.check("up", "--driver", instance.Local)
	if _, missing := errors.AsType[*local.MissingToolError](err); err != nil && !missing {
		return err
	}
	set, err := d.a.buildImages(ctx, "local", step)
	if err != nil {
		return err
	}
	if err := d.h.Save(d.h.record); err != nil {
		return err
	}
	if err := d.start(ctx, set, step); err != nil {
		return hint.With(err, "running this again resumes; to give up: %s", d.spell("destroy"))
	}
	return nil
}

func (d localDriver) start(ctx context.Context, set images.Set, step func(string)) error {
	record := d.h.record
	err := d.node.Up(ctx, local.Options{UplinkNetns: record.UplinkNetns, DNS: record.DNS, Pulls: record.Uplink, Images: set.All(), Step: step})
	if err := errors.Join(err, d.h.ShareNode()); err != nil {
		return err
	}
	kubeconfig, err := d.node.Kubeconfig()
	if err != nil {
		return err
	}
	return installOperator(ctx, d.h, kubeconfig, set.Refs(), step, local.ClusterCIDR)
}

// newLocalNode is how the local driver starts its own processes.
func newLocalNode() *cobra.Command {
	return &cobra.Command{
		Use:                local.ServeCommand,
		Hidden:             true,
		DisableFlagParsing: true,
		RunE:               func(cmd *cobra.Command, args []string) error { return local.Serve(cmd.Context(), args) },
	}
}
