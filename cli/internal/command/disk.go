package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/spec"
)

// shortDisk is the free space below which a disk counts as short. A volume's must also be under a tenth of it.
const shortDisk = 3 << 30

// maxPurgeable bounds the list of what to purge.
const maxPurgeable = 10

// checkDisk asks a running sandbox how much room its volume has, and warns if that is little.
func (a *app) checkDisk(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) {
	var free, unused, blocks, size int64
	answer, _ := c.Output(ctx, s, "stat", "-f", "-c", "%a %f %b %S", layout.WorkspaceDir) // An image need not have stat.
	if _, err := fmt.Sscan(answer, &free, &unused, &blocks, &size); err == nil && free*size < shortDisk && free < (blocks-unused+free)/10 {
		a.warnOfDisk(ctx, c, s, fmt.Sprintf("has %d MiB left", free*size>>20))
	}
}

func diskIsFull(s cluster.Sandbox) bool {
	return slices.ContainsFunc(s.Status.Shortages, func(short v1alpha1.Shortage) bool { return short.Resource == report.Disk && short.Ongoing })
}

// warnOfFullDisks warns once if one of the sandboxes has no room now.
func (a *app) warnOfFullDisks(ctx context.Context, c *cluster.Cluster, sandboxes ...cluster.Sandbox) {
	for _, s := range sandboxes {
		if diskIsFull(s) {
			a.warnOfDisk(ctx, c, s, "is full")
			return
		}
	}
}

// warnOfDisk says what is short, and which deleted sandboxes still take up room, the oldest first.
func (a *app) warnOfDisk(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, what string) {
	a.say("cage: warning: the disk of sandbox %q %s", s.Branch(), what)
	if size := s.Status.WorkspaceSize; size != nil {
		double := resource.NewQuantity(2*size.Value(), resource.BinarySI)
		a.say("If the node's own disk has room, grow it with: %s", a.line("resize", s.Branch(), double.String(), "--repo", s.Repo.URL()))
	}
	deleted, _ := c.Deleted(ctx) // The warning stands without them.
	live, _ := c.Sandboxes(ctx)
	if len(deleted) > 0 {
		a.say("Deleted sandboxes keep their files for seven days (%d now). To purge them:", len(deleted))
	}
	for _, d := range slices.Backward(deleted[max(len(deleted)-maxPurgeable, 0):]) {
		command := a.line("delete", d.Branch(), "--purge", "--repo", d.Repo.URL())
		if slices.ContainsFunc(live, d.SameBranch) { // That would take the one in use.
			command = a.line("workspaces", "remove", d.Workspace.Name)
		}
		a.say("  %s", command)
	}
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
func checkLimits(ctx context.Context, c *cluster.Cluster, h host) error {
	var unlimited bool
	var err error
	// Just after a start, the node may not yet have marked those that it moved.
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 2*time.Second, true, func(context.Context) (bool, error) {
		unlimited, err = c.Unlimited(ctx)
		return !unlimited, nil
	})
	if unlimited {
		return hint.With(errors.New("some volumes have no size limit yet"),
			"they get one, if the disk has room for a copy of each, with: %s && %s", h.spell("down"), h.spell("up"))
	}
	return err
}

func (a *app) newResize() *cobra.Command {
	return &cobra.Command{
		Use:     "resize BRANCH SIZE",
		Short:   "Give a sandbox more disk",
		Long:    `Grow the volume that holds /workspace, the home folder and /tmp. The agent goes on running.`,
		Example: "  cage resize fix-login 40Gi",
		Args:    needs("BRANCH", "SIZE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			size, err := spec.DiskSize(args[1])
			if err != nil {
				return usageError{err}
			}
			c, s, err := a.findOwn(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if err := c.Resize(cmd.Context(), s, *size); err != nil {
				return err
			}
			a.say("The disk of sandbox %q has %s.", s.Branch(), s.Status.WorkspaceSize)
			return nil
		},
	}
}
