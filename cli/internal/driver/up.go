package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/install"
	"cage.dev/cage/cli/internal/instance"
)

// shortDisk is the free space below which this machine's disk may be why Up failed.
const shortDisk = 3 << 30

// ErrPrefersLocal means that the user has taken the local driver for a new instance, which needs another command line.
var ErrPrefersLocal = errors.New("the local driver was chosen")

type UpOptions struct {
	// Driver is empty unless the user has named one.
	Driver string
	// Change applies the other flags to the record, which has its driver.
	Change func(*instance.Record) error
	// Undecided says that no flag implies a driver.
	Undecided bool
}

// Up makes, starts or updates the instance. If the only one was not named and does not fit, it turns to "default".
func (s Selection) Up(ctx context.Context, o UpOptions) (Instance, error) {
	in, err := s.load()
	if err != nil {
		return in, err
	}
	was := in.Record.Driver
	other := o.Driver != "" && was != "" && o.Driver != was
	switch {
	case s.implied && (was == instance.Cluster || other):
		return s.Named(instance.Default).Up(ctx, o)
	case other:
		return in, hint.Usage(hint.With(fmt.Errorf("this instance has the driver %q, which cannot change", was), "make another instance with -I NAME"))
	}
	in.Record.Driver = cmp.Or(was, o.Driver, instance.Vagrant)
	if err := o.Change(&in.Record); err != nil {
		return in, hint.Usage(err)
	}
	if in, err = in.drive(); err != nil {
		return in, err
	}
	if was == "" && o.Undecided && in.prefersLocal(ctx) {
		return in, ErrPrefersLocal
	}
	if err := in.up(ctx); err != nil {
		return in, withShortDisk(err, in.store.Home)
	}
	if c, err := in.connect(ctx); err == nil {
		if err := in.checkLimits(ctx, c); err != nil {
			in.User.Warn("%v; %s", err, hint.Of(err))
		}
	}
	return in, nil
}

// Boundary says what stands between the sandboxes and this machine.
func Boundary(driver string) string {
	if driver == instance.Local {
		return "The local driver has no VM boundary: sandboxes share this machine's kernel."
	}
	return "Sandboxes run in a VM, which has its own kernel and none of this machine's folders."
}

// prefersLocal offers the local driver where no VM could run, whatever was installed.
func (in Instance) prefersLocal(ctx context.Context) bool {
	if _, err := os.Stat("/dev/kvm"); err == nil || runtime.GOOS != "linux" {
		return false
	}
	in.User.Say("This machine offers no hardware virtualization (KVM), so a VM would be very slow.")
	in.User.Say("%s", Boundary(instance.Local))
	return in.User.Confirm(ctx, "Make instance "+in.Name+" with the local driver, which needs root?") == nil
}

// withShortDisk adds to the failure of "cage up" a disk that is nearly full, which the failed program may not name.
func withShortDisk(err error, home string) error {
	cache, _ := os.UserCacheDir()
	for _, dir := range []string{home, cache, cmp.Or(os.Getenv("TMPDIR"), "/var/tmp")} {
		var disk syscall.Statfs_t
		if syscall.Statfs(dir, &disk) != nil {
			continue
		}
		if free := disk.Bavail * uint64(disk.Bsize); free < shortDisk {
			return hint.With(fmt.Errorf("%w; the disk of %s has only %d MiB free", err, dir, free>>20), "make room there, and run this again")
		}
	}
	return err
}

// checkLimits fails while an instance that cage made has volumes from before it limited their sizes.
func (in Instance) checkLimits(ctx context.Context, c *cluster.Cluster) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // Just after a start, the node may not yet have marked those that it moved.
	defer cancel()
	err := c.Until(ctx, func() (bool, error) {
		unlimited, err := c.Unlimited(context.WithoutCancel(ctx))
		return !unlimited, err
	}, cluster.Source{Kind: &corev1.PersistentVolumeList{}}, cluster.Source{Kind: &storagev1.StorageClassList{}})
	if errors.Is(err, context.DeadlineExceeded) {
		return hint.With(errors.New("some volumes have no size limit yet"),
			"they get one, if the disk has room for a copy of each, with: %s && %s", in.Command("down"), in.Command("up"))
	}
	return err
}

// installOperator stores the kubeconfig of a cluster that cage made, and installs on it.
func (s site) installOperator(ctx context.Context, kubeconfig []byte, refs images.Refs, clusterCIDRs ...string) error {
	s.User.Step("Installing the operator")
	if err := s.folder.SaveKubeconfig(kubeconfig); err != nil {
		return err
	}
	c, err := cluster.Connect([]string{s.folder.Kubeconfig()}, "", "", true)
	if err != nil {
		return err
	}
	uplink := s.Record.Uplink
	uplink.ClusterCIDRs = clusterCIDRs
	objects, err := install.Manifests(refs, settings.Settings{Uplink: uplink, Engine: s.Record.Engine}, settings.SandboxNamespace)
	if err != nil {
		return err
	}
	if err := install.Apply(ctx, c, objects); err != nil {
		return err
	}
	if err := install.WaitForOperator(ctx, c); err != nil {
		return err
	}
	return install.ProveOnce(ctx, c, s.User.Step)
}
