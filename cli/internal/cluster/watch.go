package cluster

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// reconnectPause is the time between attempts to reach the API server.
	reconnectPause = time.Second
	// maxOutage is how long a wait outlasts an API server that does not answer.
	maxOutage = 5 * time.Minute
)

// Source is objects to watch: those of a list's kind with that name or, if it is empty, all.
type Source struct {
	Kind client.ObjectList
	Name string
}

// Until calls done at once and after each change to the sources, until it returns true or an error.
// A lost connection is no error: the watches reconnect, and done is called again.
func (c *Cluster) Until(ctx context.Context, done func() (bool, error), sources ...Source) error {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	changed := make(chan struct{}, 1)
	notify := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	for _, source := range sources {
		go wait.UntilWithContext(watching, func(ctx context.Context) { c.watch(ctx, source, notify) }, reconnectPause)
	}
	var lostAt time.Time
	for {
		finished, err := done()
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case ConnectionLost(err) && (lostAt.IsZero() || time.Since(lostAt) < maxOutage):
			lostAt = cmp.Or(lostAt, time.Now())
			time.AfterFunc(reconnectPause, notify)
		case finished || err != nil:
			return err
		default:
			lostAt = time.Time{}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		}
	}
}

// watch calls notify for each event, until the connection ends.
func (c *Cluster) watch(ctx context.Context, source Source, notify func()) {
	options := []client.ListOption{client.InNamespace(c.Namespace)}
	if source.Name != "" {
		options = append(options, client.MatchingFields{"metadata.name": source.Name})
	}
	events, err := c.Watch(ctx, source.Kind, options...)
	notify() // Something may have changed while there was no watch.
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, events.Stop)()
	for range events.ResultChan() {
		notify()
	}
}

// ConnectionLost reports whether err may pass by itself.
func ConnectionLost(err error) bool {
	_, unreachable := errors.AsType[net.Error](err)
	return unreachable || apierrors.IsServiceUnavailable(err) || apierrors.IsInternalError(err) || apierrors.IsTooManyRequests(err)
}
