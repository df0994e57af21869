package command

import (
	"context"
	"fmt"
	"slices"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
)

// shortDisk is the free space below which a disk counts as short, if that is also under a tenth of it.
const shortDisk = 2 << 30

// maxPurgeable bounds the list of what to purge.
const maxPurgeable = 10

// checkDisk asks a running sandbox how much room its volume has, and warns if that is little.
func (a *app) checkDisk(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) {
	var free, blocks, size int64
	answer, _ := c.Output(ctx, s, "stat", "-f", "-c", "%a %b %S", layout.WorkspaceDir) // An image need not have stat.
	if _, err := fmt.Sscan(answer, &free, &blocks, &size); err == nil && free*size < shortDisk && free < blocks/10 {
		a.warnOfDisk(ctx, c, fmt.Sprintf("the disk of sandbox %q has %d MiB left", s.Branch(), free*size>>20))
	}
}

// warnOfFullDisks warns once if one of the sandboxes has no room now.
func (a *app) warnOfFullDisks(ctx context.Context, c *cluster.Cluster, sandboxes ...cluster.Sandbox) {
	for _, s := range sandboxes {
		if slices.ContainsFunc(s.Status.Shortages, func(short v1alpha1.Shortage) bool { return short.Resource == report.Disk && short.Ongoing }) {
			a.warnOfDisk(ctx, c, fmt.Sprintf("the disk of sandbox %q is full", s.Branch()))
			return
		}
	}
}

// warnOfDisk says what is short, and which deleted sandboxes still take up room, the oldest first.
func (a *app) warnOfDisk(ctx context.Context, c *cluster.Cluster, what string) {
	a.say("cage: warning: %s", what)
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
