package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

// workspaceVolumes lists the namespace's workspace volumes that are not on their way out.
func (c *Cluster) workspaceVolumes(ctx context.Context) ([]corev1.PersistentVolumeClaim, error) {
	var list corev1.PersistentVolumeClaimList
	if err := c.List(ctx, &list, client.InNamespace(c.Namespace), client.MatchingLabels{v1alpha1.RoleLabel: v1alpha1.RoleWorkspace}); err != nil {
		return nil, fmt.Errorf("list workspaces: %w", err)
	}
	return slices.DeleteFunc(list.Items, func(v corev1.PersistentVolumeClaim) bool { return v.DeletionTimestamp != nil }), nil
}

// HeldWorkspace names the workspace volume that is s's own, or is "".
func (c *Cluster) HeldWorkspace(ctx context.Context, s Sandbox) (string, error) {
	volumes, err := c.workspaceVolumes(ctx)
	for _, volume := range volumes {
		if volume.Annotations[v1alpha1.HolderAnnotation] == string(s.UID) {
			return volume.Name, nil
		}
	}
	return "", err
}

// Remove deletes a sandbox and keeps its volumes. It returns when the pod is gone.
func (c *Cluster) Remove(ctx context.Context, s Sandbox) error {
	if err := c.Delete(ctx, s.AgentSandbox, client.Preconditions{UID: &s.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete sandbox %q: %w", s.Branch(), err)
	}
	// The garbage collector can be slow to get to the pod.
	pod := &corev1.Pod{}
	if err := c.Get(ctx, c.key(repo.ObjectName(s.Repo, s.Branch())), pod); err != nil || !metav1.IsControlledBy(pod, s) {
		return client.IgnoreNotFound(err)
	}
	return c.deleteAndWait(ctx, pod, &corev1.PodList{})
}

// RemoveWorkspace deletes a workspace volume and the sidecars' volume beside it, and returns when they are gone.
func (c *Cluster) RemoveWorkspace(ctx context.Context, name string) error {
	for _, name := range []string{name + v1alpha1.StateSuffix, name} { // The one that is listed goes last.
		volume := &corev1.PersistentVolumeClaim{}
		err := c.Get(ctx, c.key(name), volume)
		if err == nil {
			err = c.deleteAndWait(ctx, volume, &corev1.PersistentVolumeClaimList{})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) deleteAndWait(ctx context.Context, object client.Object, kind client.ObjectList) error {
	name, uid := object.GetName(), object.GetUID()
	if err := c.Delete(ctx, object, client.Preconditions{UID: &uid}); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete %q: %w", name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	err := c.Until(ctx, func() (bool, error) {
		err := c.Get(ctx, c.key(name), object)
		return apierrors.IsNotFound(err) || object.GetUID() != uid, client.IgnoreNotFound(err)
	}, Source{kind, name})
	if err != nil {
		return fmt.Errorf("wait for %q to go: %w", name, err)
	}
	return nil
}

// Unlimited reports whether a node that cage made has, or would make, a volume with no size limit.
func (c *Cluster) Unlimited(ctx context.Context) (bool, error) {
	var classes storagev1.StorageClassList
	var volumes corev1.PersistentVolumeList
	if err := errors.Join(c.List(ctx, &classes), c.List(ctx, &volumes)); err != nil {
		return false, fmt.Errorf("list the volumes: %w", err)
	}
	own := map[string]bool{}
	for _, class := range classes.Items {
		if metav1.HasAnnotation(class.ObjectMeta, v1alpha1.LimitedAnnotation) {
			own[class.Name] = true
		}
	}
	return len(own) == 0 || slices.ContainsFunc(volumes.Items, func(v corev1.PersistentVolume) bool {
		return own[v.Spec.StorageClassName] && !metav1.HasAnnotation(v.ObjectMeta, v1alpha1.LimitedAnnotation)
	}), nil
}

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
