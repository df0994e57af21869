package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/api/waiver"
	"cage.dev/cage/cli/internal/hint"
)

// Stored is a credential's Secret, without the value.
type Stored struct {
	credential.Scope
	Secret string
	// Failure says why its token was not renewed.
	Failure string
	// Fault is set, and Scope holds at most a name, when the Secret cannot be read as a credential.
	Fault error
}

func (c *Cluster) Credentials(ctx context.Context) ([]Stored, error) {
	var secrets corev1.SecretList
	if err := c.List(ctx, &secrets, client.InNamespace(c.Namespace), client.MatchingLabels{v1alpha1.RoleLabel: v1alpha1.RoleCredential}); err != nil {
		if apierrors.IsForbidden(err) {
			return nil, hint.With(fmt.Errorf("your role does not reach the credentials in namespace %q: %w", c.Namespace, err),
				`ask an administrator to run the "cage auth" command with -n %s; your sandboxes then use the credential`, c.Namespace)
		}
		return nil, fmt.Errorf("list credentials: %w", err)
	}
	stored := make([]Stored, len(secrets.Items))
	for i := range secrets.Items {
		read, err := credential.FromSecret(&secrets.Items[i])
		stored[i] = Stored{Scope: read.Scope, Secret: secrets.Items[i].Name, Fault: err, Failure: read.Access.Failure}
		if err != nil {
			stored[i].Name = credential.Salvage(&secrets.Items[i]).Name
		}
	}
	slices.SortStableFunc(stored, func(a, b Stored) int { return cmp.Compare(a.Name, b.Name) })
	return stored, nil
}

// LacksKey reports whether s's agent is known to have no key for its model.
func (c *Cluster) LacksKey(ctx context.Context, s Sandbox) bool {
	p := s.Profile()
	if p == nil || p.Key() == "" {
		return false
	}
	stored, err := c.Credentials(ctx)
	return err == nil && !slices.ContainsFunc(stored, func(k Stored) bool {
		return k.Fit(s.Repo) > 0 && k.Serves(p) && cmp.Or(s.Spec.Agent.Provider, k.Name) == k.Name
	})
}

// Lacks reports whether it is known that no credential of that name is granted to r.
// Not everyone who may use a sandbox may look; the operator decides either way.
func (c *Cluster) Lacks(ctx context.Context, r repo.Repo, name string) bool {
	stored, err := c.Credentials(ctx)
	return err == nil && !slices.ContainsFunc(stored, func(k Stored) bool { return k.Name == name && k.Fit(r) > 0 })
}

// Withholds reports whether it is known that the git token of own's sandboxes may not be used for other.
func (c *Cluster) Withholds(ctx context.Context, own, other repo.Repo) bool {
	stored, err := c.Credentials(ctx)
	var token Stored
	for _, s := range stored {
		if s.Kind == credential.Forge && s.Fit(own) > token.Fit(own) {
			token = s
		}
	}
	return err == nil && token.Fit(other) == 0
}

// SetCredential stores a credential, in place of one with the same name and repositories.
func (c *Cluster) SetCredential(ctx context.Context, cred credential.Credential) error {
	want, err := cred.Secret(c.Namespace)
	if err != nil {
		return err
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: want.Namespace, Name: want.Name}}
	_, err = controllerutil.CreateOrUpdate(ctx, c, secret, func() error {
		secret.Labels, secret.Data = want.Labels, want.Data
		return nil
	})
	if err != nil {
		return fmt.Errorf("store credential %q: %w", cred.Name, err)
	}
	return nil
}

func (c *Cluster) RemoveCredential(ctx context.Context, s Stored) error {
	if err := c.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: s.Secret}}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("remove credential %q: %w", s.Name, err)
	}
	return nil
}

// repoGrants returns the ConfigMap with what every sandbox of r is allowed. It is empty if there is none.
func (c *Cluster) repoGrants(ctx context.Context, r repo.Repo) (*corev1.ConfigMap, error) {
	cm := &corev1.ConfigMap{}
	if err := c.Get(ctx, c.key(waiver.ConfigMapName(r)), cm); client.IgnoreNotFound(err) != nil {
		return cm, fmt.Errorf("read the exceptions of %s: %w", r, err)
	}
	return cm, nil
}

// RepoWaivers returns the findings that are let through in every sandbox of r.
func (c *Cluster) RepoWaivers(ctx context.Context, r repo.Repo) ([]string, error) {
	cm, err := c.repoGrants(ctx, r)
	fingerprints, readErr := waiver.Read(cm)
	return fingerprints, cmp.Or(err, readErr)
}

// RepoApprovals returns the answers that hold for every sandbox of r.
func (c *Cluster) RepoApprovals(ctx context.Context, r repo.Repo) ([]v1alpha1.Approval, error) {
	cm, err := c.repoGrants(ctx, r)
	approvals, readErr := waiver.ReadApprovals(cm)
	return approvals, cmp.Or(err, readErr)
}

// EditRepoWaivers changes them. change may run more than once.
func (c *Cluster) EditRepoWaivers(ctx context.Context, r repo.Repo, change func([]string) []string) error {
	return editRepo(ctx, c, r, waiver.Read, change, waiver.Write)
}

// EditRepoApprovals changes them. change may run more than once.
func (c *Cluster) EditRepoApprovals(ctx context.Context, r repo.Repo, change func([]v1alpha1.Approval) []v1alpha1.Approval) error {
	return editRepo(ctx, c, r, waiver.ReadApprovals, change, waiver.WriteApprovals)
}

func editRepo[T any](ctx context.Context, c *Cluster, r repo.Repo,
	read func(*corev1.ConfigMap) (T, error), change func(T) T, write func(*corev1.ConfigMap, repo.Repo, T) error,
) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: waiver.ConfigMapName(r)}}
		_, err := controllerutil.CreateOrUpdate(ctx, c, cm, func() error {
			has, err := read(cm)
			if err != nil {
				return err
			}
			return write(cm, r, change(has))
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("store the exceptions of %s: %w", r, err)
	}
	return nil
}
