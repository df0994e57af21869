package cluster

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/layout"
)

// Audit returns both sidecars' stored records, in order of time.
func (c *Cluster) Audit(ctx context.Context, s Sandbox) ([]audit.Record, error) {
	var records []audit.Record
	for _, container := range []string{layout.EgressContainer, layout.DispatcherContainer} {
		var lines bytes.Buffer
		err := c.Call(ctx, s, container, nil, &lines, agentcmd.Audit)
		if err == nil {
			err = eachRecord(&lines, func(r audit.Record) error {
				records = append(records, r)
				return nil
			})
		}
		if err != nil {
			return nil, fmt.Errorf("read the %s's record: %w", container, err)
		}
	}
	slices.SortStableFunc(records, func(a, b audit.Record) int { return a.Time.Compare(b.Time) })
	return records, nil
}

// FollowAudit passes to emit the records that come after past, until the pod or ctx ends.
func (c *Cluster) FollowAudit(ctx context.Context, s Sandbox, past []audit.Record, emit func(audit.Record) error) error {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	for container, component := range map[string]audit.Component{layout.EgressContainer: audit.Egress, layout.DispatcherContainer: audit.Dispatcher} {
		// The log overlaps the stored record by up to a second, so no line falls between the two.
		options, seen := corev1.PodLogOptions{Container: container, Follow: true}, map[string]bool{}
		for _, r := range past {
			if r.Component == component {
				options.SinceTime, seen[identity(r)] = new(metav1.NewTime(r.Time)), true
			}
		}
		group.Go(func() error {
			log, err := c.core.Pods(c.Namespace).GetLogs(s.Status.PodName, &options).Stream(ctx)
			if err != nil {
				return fmt.Errorf("follow the %s's log: %w", container, err)
			}
			defer log.Close()
			return eachRecord(log, func(r audit.Record) error {
				if seen[identity(r)] {
					return nil
				}
				mu.Lock()
				defer mu.Unlock()
				return emit(r)
			})
		})
	}
	return group.Wait()
}

func identity(r audit.Record) string {
	return fmt.Sprint(r.Time.UnixNano(), r.Action, r.Target, r.Rule)
}

func eachRecord(log io.Reader, visit func(audit.Record) error) error {
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, maxAnswer)
	for lines.Scan() {
		if r, ok := audit.Parse(lines.Bytes()); ok {
			if err := visit(r); err != nil {
				return err
			}
		}
	}
	return lines.Err()
}
