package volumes

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

const (
	// hostReserve is the room on the host's disk that no volume may take. Sizes can add up to more than the disk has.
	hostReserve = 2 << 30
	// limitInterval is short enough that no disk can fill hostReserve in it.
	limitInterval = 250 * time.Millisecond
)

// limits holds each mounted volume to its size, and all of them to the host's disk.
type limits struct {
	dir string

	mu    sync.Mutex
	sizes map[disk]int64
	// allowed is what each volume was last given.
	allowed map[disk]int64
}

func newLimits(dir string) *limits {
	return &limits{dir: dir, sizes: map[disk]int64{}, allowed: map[disk]int64{}}
}

// set gives a volume its size at once.
func (l *limits) set(d disk, size int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sizes[d] == size {
		return nil
	}
	l.sizes[d] = size
	return l.enforce()
}

func (l *limits) forget(d disk) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.sizes, d)
	delete(l.allowed, d)
}

func (l *limits) run(ctx context.Context) {
	reported := ""
	for tick := time.Tick(limitInterval); ctx.Err() == nil; <-tick {
		l.mu.Lock()
		err := l.enforce()
		l.mu.Unlock()
		if err != nil && err.Error() != reported {
			reported = err.Error()
			slog.Warn("limit volumes", "error", err)
		}
	}
}

func (l *limits) enforce() error {
	free, err := freeSpace(l.dir)
	if err != nil {
		return err
	}
	var errs []error
	usages := map[disk]usage{}
	for d := range l.sizes {
		u, err := d.usage()
		if err != nil {
			errs = append(errs, err)
			continue
		}
		usages[d] = u
		free -= max(u.blocks-u.stored, 0) // Written to the volume, and still to reach the host's disk.
	}
	for d, u := range usages {
		bytes := allowance(l.sizes[d], u, free)
		if last, known := l.allowed[d]; known && last == bytes {
			continue
		}
		if err := d.allow(bytes); err != nil {
			errs = append(errs, err)
			continue
		}
		l.allowed[d] = bytes
	}
	return errors.Join(errs...)
}

// allowance is how much a volume's blocks may hold. As the host's disk
// runs short the largest volumes stop first, so that the others can go on.
func allowance(size int64, u usage, hostFree int64) int64 {
	room := hostFree - hostReserve - u.blocks/4
	return max(min(size-u.inodes, u.blocks+room), 0)
}
