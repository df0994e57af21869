package sandbox

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/cli/internal/cluster"
)

const (
	// shortDisk is the free space below which a volume counts as short, if that is also under a tenth of it.
	shortDisk = 3 << 30
	// maxPurgeable bounds the list of what to purge.
	maxPurgeable = 10
)

func (s Sandbox) Resize(ctx context.Context, size resource.Quantity) error {
	return s.svc.Cluster.Resize(ctx, s.Sandbox, size)
}

// checkDisk asks a running sandbox how much room its volume has, and warns if that is little.
func (s Sandbox) checkDisk(ctx context.Context) {
	var free, unused, blocks, size int64
	answer, _ := s.svc.Cluster.Output(ctx, s.Sandbox, "stat", "-f", "-c", "%a %f %b %S", layout.WorkspaceDir) // An image need not have stat.
	if _, err := fmt.Sscan(answer, &free, &unused, &blocks, &size); err == nil && free*size < shortDisk && free < (blocks-unused+free)/10 {
		s.svc.warnOfDisk(ctx, s.Sandbox, fmt.Sprintf("has %d MiB left", free*size>>20))
	}
}

// WarnOfFullDisks warns once if one of the sandboxes has no room now.
func (svc *Service) WarnOfFullDisks(ctx context.Context, sandboxes ...cluster.Sandbox) {
	if i := slices.IndexFunc(sandboxes, cluster.Sandbox.DiskIsFull); i >= 0 {
		svc.warnOfDisk(ctx, sandboxes[i], "is full")
	}
}

// warnOfDisk says what is short, and which deleted sandboxes still take up room, the oldest first.
func (svc *Service) warnOfDisk(ctx context.Context, s cluster.Sandbox, what string) {
	svc.User.Warn("the disk of sandbox %q %s", s.Branch(), what)
	if size := s.Status.WorkspaceSize; size != nil {
		double := resource.NewQuantity(2*size.Value(), resource.BinarySI)
		svc.User.Say("If the node's own disk has room, grow it with: %s", svc.Cage("resize", s.Branch(), double.String(), "--repo", s.Repo.URL()))
	}
	if caches, _ := svc.Cluster.Caches(ctx); len(caches) > 0 {
		svc.User.Say("Caches take up room on that disk (%d now). To remove them: %s", len(caches), svc.Cage("cache", "clear"))
	}
	deleted, _ := svc.Cluster.Deleted(ctx) // The warning stands without them.
	live, _ := svc.Cluster.Sandboxes(ctx)
	if len(deleted) > 0 {
		svc.User.Say("Deleted sandboxes keep their files for seven days (%d now). To purge them:", len(deleted))
	}
	for _, d := range slices.Backward(deleted[max(len(deleted)-maxPurgeable, 0):]) {
		command := svc.Cage("delete", d.Branch(), "--purge", "--repo", d.Repo.URL())
		if slices.ContainsFunc(live, d.SameBranch) { // That would take the one in use.
			command = svc.Cage("workspaces", "remove", d.Workspace.Name)
		}
		svc.User.Say("  %s", command)
	}
}
