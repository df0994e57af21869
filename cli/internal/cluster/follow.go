package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/v1alpha1"
)

// Follow passes the Sandboxes to show, at once and at each change, until ctx ends or show fails. It lists them
// only when it connects. While the cluster does not answer, show gets the last that were known, with the cause.
func (c *Cluster) Follow(ctx context.Context, show func(all []Sandbox, lost error) error) error {
	known := map[string]Sandbox{}
	var failed error
	tell := func(lost error) bool {
		failed = show(slices.SortedFunc(maps.Values(known), inOrder), lost)
		return failed == nil
	}
	for {
		if err := c.followOnce(ctx, known, tell); err != nil && ctx.Err() == nil {
			tell(err)
		}
		if failed != nil {
			return failed
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(reconnectPause):
		}
	}
}

// followOnce keeps known current, until the connection ends or tell says no.
func (c *Cluster) followOnce(ctx context.Context, known map[string]Sandbox, tell func(error) bool) error {
	var list v1alpha1.AgentSandboxList
	if err := c.List(ctx, &list, client.InNamespace(c.Namespace)); err != nil {
		return err
	}
	events, err := c.Watch(ctx, &v1alpha1.AgentSandboxList{},
		&client.ListOptions{Namespace: c.Namespace, Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	if err != nil {
		return err
	}
	defer events.Stop()
	defer context.AfterFunc(ctx, events.Stop)()
	clear(known)
	for i := range list.Items {
		if !list.Items[i].IsCache() {
			known[list.Items[i].Name] = Wrap(&list.Items[i])
		}
	}
	if !tell(nil) {
		return nil
	}
	for event := range events.ResultChan() {
		object, isSandbox := event.Object.(*v1alpha1.AgentSandbox)
		if !isSandbox { // The watch has fallen too far behind.
			return nil
		}
		if object.IsCache() {
			continue
		}
		if known[object.Name] = Wrap(object); event.Type == watch.Deleted {
			delete(known, object.Name)
		}
		if !tell(nil) {
			return nil
		}
	}
	return nil
}
