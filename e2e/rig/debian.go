package rig

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Debian returns the path of a tar file with Debian 12, in one of mmdebstrap's variants, and those packages.
// The first call on a machine builds it; later ones find it cached.
func (r *Rig) Debian(ctx context.Context, variant string, packages ...string) (string, error) {
	include := strings.Join(slices.Sorted(slices.Values(packages)), ",")
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	archive := filepath.Join(cache, "cage", "test-systems", fmt.Sprintf("%.8x.tar", sha256.Sum256(fmt.Appendln(nil, runtime.GOARCH, variant, include))))
	if err := os.MkdirAll(filepath.Dir(archive), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(archive + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(archive); err == nil {
		return archive, nil
	}
	keys := filepath.Join(os.TempDir(), rand.Text()+".gpg") // For apt's user.
	defer os.Remove(keys)
	err = errors.Join(
		Run(exec.Command("install", "-m", "644", filepath.Join(r.Bin, "tools", "debian-archive-keyring.gpg"), keys), "").Err(),
		Run(exec.CommandContext(ctx, "mmdebstrap", append([]string{
			"--keyring=" + keys, "--variant=" + variant, "--include=" + include, "--format=tar", `--aptopt=Acquire::Retries "3"`, "--dpkgopt=force-unsafe-io",
			"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/locale/*", "bookworm", archive + ".partial",
		}, hostMirrors(ctx, "bookworm")...)...), "").Err())
	if err != nil {
		return "", err
	}
	return archive, os.Rename(archive+".partial", archive)
}

// hostMirrors are this machine's sources of Debian for suite. With none, mmdebstrap uses its default.
func hostMirrors(ctx context.Context, suite string) (sources []string) {
	targets := Run(exec.CommandContext(ctx, "apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) main",
		"Created-By: Packages", "Origin: Debian", "Component: main"), "")
	for line := range strings.Lines(targets.Stdout) {
		if source := strings.TrimSpace(line); strings.HasSuffix(source, " "+suite+" main") && !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	return sources
}
