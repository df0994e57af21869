package push

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/mirror"
	"cage.dev/cage/dispatcher/internal/upstream"
	"cage.dev/cage/dispatcher/internal/wire"
	"cage.dev/cage/internal/stored"
)

const (
	recordFile    = "pushed.json"
	recordVersion = 1
)

// record is what this sandbox has pushed. It is never changed in place.
type record struct {
	Version int `json:"version"`
	// Commits, sorted, are those that it added to its branch and has not discarded.
	Commits  []wire.ID    `json:"commits"`
	LastPush *report.Push `json:"lastPush,omitempty"`
	// DefaultBranch is upstream's at that time.
	DefaultBranch string `json:"defaultBranch,omitempty"`
}

func (r record) has(commit wire.ID) bool {
	_, found := slices.BinarySearch(r.Commits, commit)
	return found
}

func (r record) with(added []wire.ID) record {
	r.Commits = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Commits, added))))
	return r
}

func (r record) landed(tip wire.ID, discarded []wire.ID) record {
	r.Commits = slices.DeleteFunc(slices.Clone(r.Commits), record{}.with(discarded).has)
	r.LastPush = &report.Push{Commit: string(tip), Time: time.Now().UTC().Truncate(time.Second)}
	return r
}

// Store is the state that outlasts policies and restarts: the mirror, and the record of pushes.
type Store struct {
	// life ends with the dispatcher. Fetches run under it, so that an agent
	// who gives up waiting for a large one does not make it start again.
	life context.Context
	dir  string
	// turn is held by the one user of the mirror.
	turn   chan struct{}
	mirror *mirror.Mirror
	// downloaded is when this process made the mirror. The turn guards it.
	downloaded time.Time
	current    atomic.Pointer[record]
}

// NewStore reads the state in dir. A record that cannot be read counts as
// empty, which only makes the force-push rule stricter.
func NewStore(life context.Context, dir string) *Store {
	s := &Store{life: life, dir: dir, turn: make(chan struct{}, 1), mirror: mirror.New(dir)}
	r, err := stored.Read[record](filepath.Join(dir, recordFile), recordVersion)
	if err != nil {
		slog.Warn("ignoring the record of pushes", "error", err)
	}
	r = r.with(nil)
	s.current.Store(&r)
	s.turn <- struct{}{}
	go func() {
		awaitNode(dir)
		<-s.turn
	}()
	return s
}

// awaitNode returns once dir is not locked, as it is while the node copies another sandbox's mirror into it.
func awaitNode(dir string) {
	if folder, err := os.Open(dir); err == nil {
		_ = unix.Flock(int(folder.Fd()), unix.LOCK_SH) // Storage that has no locks gets no copy.
		folder.Close()
	}
}

// LastPush returns the last push that upstream accepted, or nil. It never waits.
func (s *Store) LastPush() *report.Push { return s.record().LastPush }

// Pushed reports whether this sandbox brought a commit to its branch. It never waits.
func (s *Store) Pushed(commit string) bool { return s.record().has(wire.ID(commit)) }

// Prepare fills the mirror ahead of the first push.
func (s *Store) Prepare(ctx context.Context, forge *upstream.Client) error {
	release, err := s.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	if s.mirror.Exists() {
		return nil
	}
	_, err = s.sync(forge, nil)
	return err
}

// Wait returns once nothing uses the state, and lets nothing use it again.
func (s *Store) Wait() { s.turn <- struct{}{} }

func (s *Store) acquire(ctx context.Context) (release func(), err error) {
	select {
	case s.turn <- struct{}{}:
		return func() { <-s.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Store) sync(forge *upstream.Client, advertised wire.Refs) (wire.Refs, error) {
	if err := s.mirror.Tidy(s.life); err != nil {
		slog.Error("tidy the mirror", "error", err)
	}
	existed := s.mirror.Exists()
	refs, err := s.mirror.Sync(s.life, forge.Remote(), advertised)
	if err != nil {
		return nil, &upstream.Error{Access: report.ForgeUnreachable, Message: "the mirror of the repository cannot be updated: " + forge.Scrub(err.Error())}
	}
	if !existed {
		s.downloaded = time.Now()
	}
	return refs, nil
}

func (s *Store) record() record { return *s.current.Load() }

// save replaces the record in one step.
func (s *Store) save(r record) error {
	r.Version = recordVersion
	if err := stored.Write(filepath.Join(s.dir, recordFile), r); err != nil {
		return fmt.Errorf("record the push: %w", err)
	}
	s.current.Store(&r)
	return nil
}
