package cluster

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/v1alpha1"
)

// leaseTerm is how long a pod outlives a command that was killed while it held a lease.
const leaseTerm = 2 * time.Minute

// Lease keeps the pod of a stopped sandbox until release. It leaves spec.suspended alone,
// so a sandbox that someone starts meanwhile goes on running.
func (c *Cluster) Lease(ctx context.Context, s Sandbox) (release func() error, err error) {
	name := rand.Text()
	ours := func(l v1alpha1.Lease) bool { return l.Name == name }
	term := func() metav1.Time { return metav1.NewTime(time.Now().Add(leaseTerm)) }
	err = c.Edit(ctx, s, func(spec *v1alpha1.AgentSandboxSpec) error {
		spec.Leases = slices.DeleteFunc(spec.Leases, func(l v1alpha1.Lease) bool { return l.ExpiresAt.Time.Before(time.Now()) })
		spec.Leases = append(spec.Leases, v1alpha1.Lease{Name: name, ExpiresAt: term()})
		return nil
	})
	if err != nil {
		return nil, err
	}
	own := Sandbox{s.DeepCopy(), s.Repo} // The caller goes on using s.
	renewing, stop := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for tick := time.Tick(leaseTerm / 4); ; {
			select {
			case <-renewing.Done():
				return
			case <-tick:
			}
			_ = c.Edit(renewing, own, func(spec *v1alpha1.AgentSandboxSpec) error { // There are three more tries.
				if i := slices.IndexFunc(spec.Leases, ours); i >= 0 { // "cage stop" ends every lease.
					spec.Leases[i].ExpiresAt = term()
				}
				return nil
			})
		}
	})
	return func() error {
		stop()
		renewer.Wait()
		return client.IgnoreNotFound(c.Edit(context.WithoutCancel(ctx), own, func(spec *v1alpha1.AgentSandboxSpec) error {
			spec.Leases = slices.DeleteFunc(spec.Leases, ours)
			return nil
		}))
	}, nil
}
