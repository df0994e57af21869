package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

// Workspace is one element of "cage workspaces --json". Scripts rely on its fields.
type Workspace struct {
	Name    string    `json:"name"`
	Repo    string    `json:"repo"`
	Branch  string    `json:"branch"`
	Created time.Time `json:"created"`
	// Expires is set if "cage delete" has set the workspace aside.
	Expires time.Time `json:"expires,omitzero"`
}

func workspaceOf(volume corev1.PersistentVolumeClaim) Workspace {
	notes := volume.Annotations
	w := Workspace{Name: volume.Name, Repo: notes[v1alpha1.RepoAnnotation], Branch: notes[v1alpha1.BranchAnnotation], Created: volume.CreationTimestamp.UTC()}
	w.Expires, _ = time.Parse(time.RFC3339, notes[v1alpha1.ExpiresAnnotation]) // Without one that can be read, it never expires.
	return w
}

// LeftWorkspaces lists the workspaces that no sandbox wants, and that the next one on their branch would get.
func (c *Cluster) LeftWorkspaces(ctx context.Context) ([]Workspace, error) {
	volumes, volumesErr := c.workspaceVolumes(ctx)
	sandboxes, err := c.Sandboxes(ctx)
	left := []Workspace{}
	for _, volume := range volumes {
		wanted := slices.ContainsFunc(sandboxes, func(s Sandbox) bool {
			return repo.ObjectName(s.Repo, s.Branch()) == volume.Labels[v1alpha1.WorkspaceLabel]
		})
		if !wanted && !metav1.HasAnnotation(volume.ObjectMeta, v1alpha1.ExpiresAnnotation) {
			left = append(left, workspaceOf(volume))
		}
	}
	return left, cmp.Or(volumesErr, err)
}

// LeftWorkspace names the one that a new sandbox on s's branch would get, or is "".
func (c *Cluster) LeftWorkspace(ctx context.Context, s Sandbox) (string, error) {
	left, err := c.LeftWorkspaces(ctx)
	if i := slices.IndexFunc(left, func(w Workspace) bool { return w.Repo == s.Repo.URL() && w.Branch == s.Branch() }); i >= 0 {
		return left[i].Name, err
	}
	return "", err
}
