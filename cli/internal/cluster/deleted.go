package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

// KeptFor is how long the volumes of a deleted sandbox stay.
const KeptFor = 7 * 24 * time.Hour

const recordVersion = 1

// record is a deleted sandbox, as its workspace volume holds it in v1alpha1.DeletedAnnotation.
type record struct {
	Version   int                       `json:"version"`
	Name      string                    `json:"name"`
	DeletedAt time.Time                 `json:"deletedAt"`
	Labels    map[string]string         `json:"labels,omitempty"`
	FromFiles string                    `json:"fromFiles,omitempty"`
	Spec      v1alpha1.AgentSandboxSpec `json:"spec"`
}

// Deleted is a sandbox that can be restored.
type Deleted struct {
	Sandbox
	Workspace Workspace
	At        time.Time
	// Fault says why its settings cannot be read.
	Fault error
}

// Deleted lists the sandboxes that can be restored, the last one deleted first.
func (c *Cluster) Deleted(ctx context.Context) ([]Deleted, error) {
	volumes, volumesErr := c.workspaceVolumes(ctx)
	live, err := c.Sandboxes(ctx)
	var all []Deleted
	for _, volume := range volumes {
		document, recorded := volume.Annotations[v1alpha1.DeletedAnnotation]
		held := slices.ContainsFunc(live, func(s Sandbox) bool { return string(s.UID) == volume.Annotations[v1alpha1.HolderAnnotation] })
		if held || (!recorded && !metav1.HasAnnotation(volume.ObjectMeta, v1alpha1.ExpiresAnnotation)) {
			continue
		}
		was, fault := policy.Decode[record]([]byte(document), recordVersion)
		d := Deleted{Workspace: workspaceOf(volume), At: was.DeletedAt, Fault: fault}
		d.AgentSandbox = &v1alpha1.AgentSandbox{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: was.Name, Labels: was.Labels}, Spec: was.Spec}
		d.Spec.Branch = v1alpha1.RefName(d.Workspace.Branch)
		d.Repo, _ = repo.Parse(d.Workspace.Repo) // The operator wrote it.
		if was.FromFiles != "" {
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, v1alpha1.FromFilesAnnotation, was.FromFiles)
		}
		all = append(all, d)
	}
	slices.SortStableFunc(all, func(a, b Deleted) int { return b.At.Compare(a.At) })
	return all, cmp.Or(volumesErr, err)
}

// SetAside deletes s, and keeps its volumes and settings for KeptFor. The mark that ends
// their life comes last, so an interruption leaves a workspace that never expires.
func (c *Cluster) SetAside(ctx context.Context, s Sandbox, volume string) (expires time.Time, err error) {
	now, spec := time.Now().UTC(), s.Spec
	spec.Suspended, spec.Leases, spec.Agent.StopAfterRun, spec.Agent.Task, spec.Wake = false, nil, "", nil, 0
	document, err := json.Marshal(record{recordVersion, s.Name, now, s.Labels, s.Annotations[v1alpha1.FromFilesAnnotation], spec})
	if err == nil {
		err = c.annotate(ctx, volume, s.UID, v1alpha1.DeletedAnnotation, string(document))
	}
	if err != nil {
		return expires, fmt.Errorf("keep the settings of sandbox %q, which is not deleted: %w", s.Branch(), err)
	}
	if err := c.Remove(ctx, s); err != nil {
		return expires, err
	}
	expires = now.Add(KeptFor)
	mark := expires.Format(time.RFC3339)
	if err := c.annotate(ctx, volume+v1alpha1.StateSuffix, "", v1alpha1.ExpiresAnnotation, mark); client.IgnoreNotFound(err) != nil {
		return expires, err
	}
	return expires, c.annotate(ctx, volume, s.UID, v1alpha1.ExpiresAnnotation, mark)
}

// Restore makes d a sandbox again. The branch must have no other, and no workspace that one left. The
// operator drops the record when the new sandbox takes the volume, so an interrupted Restore can be repeated.
func (c *Cluster) Restore(ctx context.Context, d Deleted) error {
	if d.Fault != nil {
		return fmt.Errorf("read the settings on volume %q: %w", d.Workspace.Name, d.Fault)
	}
	for i, pattern := range d.Spec.Git.ProtectedPaths { // The schema takes these only in an object that it holds already.
		if strings.HasPrefix(pattern, "!") || strings.HasPrefix(pattern, "#") {
			d.Spec.Git.ProtectedPaths[i] = `\` + pattern
		}
	}
	if err := c.Create(ctx, d.DeepCopy(), client.DryRunAll); err != nil {
		return err
	}
	if err := c.annotate(ctx, d.Workspace.Name, "", v1alpha1.ExpiresAnnotation, ""); err != nil {
		return err
	}
	if err := c.annotate(ctx, d.Workspace.Name+v1alpha1.StateSuffix, "", v1alpha1.ExpiresAnnotation, ""); client.IgnoreNotFound(err) != nil {
		return err
	}
	return c.Create(ctx, d.AgentSandbox)
}

// annotate sets one annotation of a volume, or removes it. Given a holder, it leaves alone a volume that has another by now.
func (c *Cluster) annotate(ctx context.Context, name string, holder types.UID, key, value string) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		volume := &corev1.PersistentVolumeClaim{}
		switch err := c.Get(ctx, c.key(name), volume); {
		case err != nil:
			return err
		case volume.DeletionTimestamp != nil:
			return errors.New("it is being deleted")
		case holder != "" && volume.Annotations[v1alpha1.HolderAnnotation] != string(holder):
			return errors.New("another sandbox has taken it")
		}
		patch := client.MergeFromWithOptions(volume.DeepCopy(), client.MergeFromWithOptimisticLock{})
		if metav1.SetMetaDataAnnotation(&volume.ObjectMeta, key, value); value == "" {
			delete(volume.Annotations, key)
		}
		return c.Patch(ctx, volume, patch)
	})
	if err != nil {
		return fmt.Errorf("change volume %q: %w", name, err)
	}
	return nil
}
