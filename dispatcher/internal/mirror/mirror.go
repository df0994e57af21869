// Package mirror keeps the dispatcher's own copy of the repository's branches
// and tags, and the quarantine in which a push is examined.
//
// All of it can be fetched again, so what a kill leaves half-made is removed.
// A Mirror has one user at a time.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/dispatcher/internal/git"
	"cage.dev/cage/dispatcher/internal/wire"
)

// maxPacks is how many packs may gather before the small ones are combined.
const maxPacks = 32

// Remote is how git reaches upstream.
type Remote struct {
	URL      string
	Settings []git.Setting
	// Roots are PEM certificates to trust in place of the system's, if not empty.
	Roots string
}

// Mirror is a bare repository that holds only what upstream has had.
type Mirror struct {
	repo git.Repository
	// work holds what lasts no longer than one push. It is on the mirror's file system.
	work string
	// sound is set while no command can have been cut short since the last repair.
	sound bool
}

// New returns the mirror in the folder state. It touches nothing until it is used.
func New(state string) *Mirror {
	return &Mirror{repo: git.Repository{Dir: filepath.Join(state, layout.MirrorName)}, work: filepath.Join(state, "quarantine")}
}

// Exists reports whether the repository has been downloaded.
func (m *Mirror) Exists() bool {
	_, err := os.Stat(m.repo.Dir)
	return !errors.Is(err, fs.ErrNotExist)
}

// Sync makes the mirror equal upstream, and returns its refs. It needs no fetch
// if they equal advertised, which is what upstream has just listed, or nil if unknown.
func (m *Mirror) Sync(ctx context.Context, remote Remote, advertised wire.Refs) (wire.Refs, error) {
	refs, err := m.sync(ctx, remote, advertised)
	if err != nil && m.DiscardIfDamaged(ctx) {
		refs, err = m.sync(ctx, remote, advertised)
	}
	m.sound = err == nil
	return refs, err
}

func (m *Mirror) sync(ctx context.Context, remote Remote, advertised wire.Refs) (wire.Refs, error) {
	if !m.Exists() {
		if err := m.download(ctx, remote); err != nil {
			return nil, err
		}
		return m.Refs(ctx)
	}
	if !m.sound {
		if err := m.repair(); err != nil {
			return nil, fmt.Errorf("prepare the mirror: %w", err)
		}
	}
	refs, err := m.Refs(ctx)
	if err != nil || advertised != nil && maps.Equal(refs, advertised) {
		return refs, err
	}
	if err := m.fetch(ctx, remote, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"); err != nil {
		return nil, err
	}
	if err := m.noteFirstTips(ctx); err != nil {
		return nil, err
	}
	return m.Refs(ctx)
}

// download makes the mirror. A clone takes less time than a fetch, which walks all that it has just indexed.
func (m *Mirror) download(ctx context.Context, remote Remote) error {
	fresh := &Mirror{repo: git.Repository{Dir: m.repo.Dir + ".new"}}
	if err := os.RemoveAll(fresh.repo.Dir); err != nil {
		return err
	}
	if err := fresh.transfer(ctx, remote, "clone", "--quiet", "--bare", "--no-local", "--template=", "--end-of-options", remote.URL, fresh.repo.Dir); err != nil {
		return err
	}
	born := []byte(time.Now().Format(time.RFC3339))
	if err := errors.Join(fresh.noteFirstTips(ctx), os.WriteFile(filepath.Join(fresh.repo.Dir, layout.ShareableName), born, 0o600)); err != nil {
		return err
	}
	return os.Rename(fresh.repo.Dir, m.repo.Dir)
}

func (m *Mirror) fetch(ctx context.Context, remote Remote, refspecs ...string) error {
	return m.transfer(ctx, remote, append([]string{"fetch", "--quiet", "--prune", "--no-tags", "--no-write-fetch-head",
		"--no-recurse-submodules", "--update-shallow", "--end-of-options", remote.URL}, refspecs...)...)
}

// transfer runs a command that reads from remote.
func (m *Mirror) transfer(ctx context.Context, remote Remote, args ...string) error {
	fetcher := m.repo
	fetcher.Settings = append(slices.Clone(remote.Settings), git.Setting{Key: "fetch.unpackLimit", Value: "1"},
		git.Setting{Key: "pack.threads", Value: "2"}, git.Setting{Key: "core.deltaBaseCacheLimit", Value: "96m"}) // A new sandbox waits for it.
	if remote.Roots != "" {
		roots := filepath.Join(filepath.Dir(m.repo.Dir), "roots.pem")
		if err := os.WriteFile(roots, []byte(remote.Roots), 0o600); err != nil {
			return err
		}
		fetcher = fetcher.With("GIT_SSL_CAINFO=" + roots)
	}
	_, err := fetcher.Output(ctx, nil, args...)
	return err
}

// Refs lists the branches and tags.
func (m *Mirror) Refs(ctx context.Context) (wire.Refs, error) {
	return m.list(ctx, wire.Heads, wire.Tags)
}

// list fails if a tip is missing: asking for the type makes git look at each.
func (m *Mirror) list(ctx context.Context, prefixes ...string) (wire.Refs, error) {
	out, err := m.repo.Output(ctx, nil, append([]string{"for-each-ref", "--format=%(objectname) %(objecttype) %(refname)"}, prefixes...)...)
	if err != nil {
		return nil, err
	}
	refs := wire.Refs{}
	for line := range strings.Lines(out) {
		if fields := strings.Split(strings.TrimSuffix(line, "\n"), " "); len(fields) == 3 {
			refs[fields[2]] = wire.ID(fields[0])
		}
	}
	return refs, nil
}

// repair removes the locks and temporary files of killed commands.
func (m *Mirror) repair() error {
	return filepath.WalkDir(m.repo.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && m.isLeftover(path) {
			return os.Remove(path)
		}
		return err
	})
}

func (m *Mirror) isLeftover(path string) bool {
	name := filepath.Base(path)
	if !strings.HasPrefix(path, m.objects()) {
		return strings.HasSuffix(name, ".lock") || path == filepath.Join(m.repo.Dir, "packed-refs.new")
	}
	if stem, isPack := strings.CutSuffix(path, ".pack"); isPack {
		if _, err := os.Stat(stem + ".idx"); errors.Is(err, fs.ErrNotExist) {
			return true
		}
	}
	return strings.HasPrefix(name, "tmp_") || strings.HasPrefix(name, ".tmp-") || strings.HasSuffix(name, ".keep")
}

// DiscardIfDamaged removes a mirror that has lost objects, so that the next Sync
// starts afresh, and reports whether it did. It reads all history, so it is for after a failure.
func (m *Mirror) DiscardIfDamaged(ctx context.Context) bool {
	_, err := m.repo.Output(ctx, nil, "rev-list", "--quiet", "--objects", "--all")
	if err == nil {
		_, err = m.Refs(ctx)
	}
	const fatal = 128 // Not a kill, which says nothing about the mirror.
	if !git.ExitedWith(err, fatal) || !m.Exists() {
		return false
	}
	m.sound = false
	// Without HEAD it is no repository, so a kill from here on leads back to this place.
	_ = os.Remove(filepath.Join(m.repo.Dir, "HEAD"))
	return os.RemoveAll(m.repo.Dir) == nil
}

// Tidy combines small packs once there are many. Its cost follows their size, not the history's.
func (m *Mirror) Tidy(ctx context.Context) error {
	packs, err := filepath.Glob(filepath.Join(m.objects(), "pack", "*.pack"))
	if err != nil || len(packs) <= maxPacks {
		return err
	}
	_, err = m.repo.Output(ctx, nil, "repack", "-q", "-d", "-n", "--geometric=2", "--no-write-bitmap-index")
	m.sound = m.sound && err == nil
	return err
}

func (m *Mirror) objects() string { return filepath.Join(m.repo.Dir, "objects") }
