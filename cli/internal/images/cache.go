package images

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	// layerLife is how long a Debian layer goes without Debian's updates.
	layerLife = 7 * 24 * time.Hour
	// renewalRetry keeps a machine that is offline from trying at every start.
	renewalRetry = time.Hour
)

// keptLayers is how many recipes of one name stay cached. With two, a pair of
// cage versions can share the cache without rebuilding in turn.
func keptLayers(name string) int {
	if name == packagesName { // Each project has its own.
		return 8
	}
	return 2
}

// layerCache stores layers as NAME-KEY-SHA256.tar. With the digest in the name,
// one rename publishes both, and using a layer needs no hashing.
type layerCache struct {
	dir string
}

func (c layerCache) has(name, key string) bool {
	return len(c.list(name+"-"+key)) > 0
}

// find returns the path of the layer with that digest, or "".
func (c layerCache) find(digest v1.Hash) string {
	entries, _ := os.ReadDir(c.dir) // A folder that cannot be read holds no layer.
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), "-"+digest.Hex+".tar") {
			return filepath.Join(c.dir, e.Name())
		}
	}
	return ""
}

func (c layerCache) lock(ctx context.Context, name string) (*flock.Flock, error) {
	if err := os.MkdirAll(c.dir, 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(c.dir, name+".lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return nil, fmt.Errorf("lock the layer cache: %w", err)
	}
	return lock, nil
}

// dueFile is empty, and its modification time is when the layer is to be built again.
func (c layerCache) dueFile(name, key string) string {
	return filepath.Join(c.dir, name+"-"+key+".due")
}

func (c layerCache) due(name, key string) bool {
	info, err := os.Stat(c.dueFile(name, key))
	return err != nil || !c.has(name, key) || info.ModTime().Before(time.Now())
}

// renew builds the layer if it is missing or due.
func (c layerCache) renew(ctx context.Context, name, key string, build func(io.Writer) error) error {
	lock, err := c.lock(ctx, name)
	if err != nil {
		return err
	}
	defer lock.Close()
	if !c.due(name, key) {
		return nil
	}
	next := time.Now().Add(layerLife)
	failure := c.store(name, key, build)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if failure != nil {
		next = time.Now().Add(renewalRetry)
	}
	return errors.Join(failure, os.WriteFile(c.dueFile(name, key), nil, 0o644), os.Chtimes(c.dueFile(name, key), next, next))
}

// get returns the layer stored under name and key, calling build if there is none.
func (c layerCache) get(ctx context.Context, name, key string, build func(io.Writer) error) (v1.Layer, error) {
	lock, err := c.lock(ctx, name)
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	if !c.has(name, key) {
		if err := c.store(name, key, build); err != nil {
			return nil, err
		}
	}
	found := c.list(name + "-" + key)
	if len(found) == 0 {
		return nil, fmt.Errorf("the new layer is missing from %s", c.dir)
	}
	path := filepath.Join(c.dir, found[0].Name())
	digest, err := v1.NewHash("sha256:" + strings.TrimSuffix(strings.TrimPrefix(found[0].Name(), name+"-"+key+"-"), ".tar"))
	if err != nil {
		return nil, fmt.Errorf("read the name of %s: %w", path, err)
	}
	if err := os.Chtimes(path, time.Time{}, time.Now()); err != nil {
		return nil, err
	}
	all := c.list(name)
	for _, stale := range all[min(keptLayers(name), len(all)):] {
		if err := os.Remove(filepath.Join(c.dir, stale.Name())); err != nil {
			return nil, err
		}
	}
	return layer{digest: digest, size: found[0].Size(), open: func() (io.ReadCloser, error) { return os.Open(path) }}, nil
}

func (c layerCache) store(name, key string, build func(io.Writer) error) error {
	// The lock makes a fixed name safe, and the next build reuses what a killed one left.
	file, err := os.Create(filepath.Join(c.dir, name+".partial"))
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	hash := sha256.New()
	buffered := bufio.NewWriterSize(io.MultiWriter(file, hash), 1<<20)
	if err := build(buffered); err != nil {
		return err
	}
	if err := errors.Join(buffered.Flush(), file.Sync()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(c.dir, name+"-"+key+"-"+hex.EncodeToString(hash.Sum(nil))+".tar"))
}

// list returns the layers whose names start with prefix, the last used first.
func (c layerCache) list(prefix string) []os.FileInfo {
	entries, _ := os.ReadDir(c.dir) // A folder that cannot be read holds no layer.
	var found []os.FileInfo
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), prefix+"-") || !strings.HasSuffix(e.Name(), ".tar") {
			continue
		}
		if info, err := e.Info(); err == nil {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return found
}
