// Package idle keeps the programs of a resting sandbox small.
package idle

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// A program is at rest once it allocates less than little in restTime.
const (
	restTime = 3 * time.Second
	little   = 1 << 20
)

// ReleaseMemory gives the heap's free pages back to the system whenever work has ended, until ctx does.
func ReleaseMemory(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var before, atRelease uint64
	for ticks := time.Tick(restTime); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-before < little && now-atRelease > little {
			runtime.GC() // Pooled buffers outlive one collection.
			debug.FreeOSMemory()
			atRelease = now
		}
		before = now
	}
}
