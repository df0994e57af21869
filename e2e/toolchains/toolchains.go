// Package toolchains gives the simulated internet real compilers and package managers to serve. They are for amd64.
package toolchains

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gofrs/flock"

	"cage.dev/cage/api/policy"
)

// Site returns a folder for World.Publish with one of pack.sh's toolchains, which it packs the first time. bin is the checkout's.
func Site(ctx context.Context, bin, name string) (string, error) {
	script := filepath.Join(bin, "../e2e/toolchains/pack.sh")
	recipe, recipeErr := os.ReadFile(script)
	cache, err := os.UserCacheDir()
	cache = filepath.Join(cache, "cage", "toolchains")
	if err := errors.Join(recipeErr, err, os.MkdirAll(cache, 0o755)); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(cache, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	site := filepath.Join(cache, fmt.Sprintf("%s.%.6x", name, sha256.Sum256(recipe)))
	if _, err := os.Stat(site); err == nil {
		return site, nil
	}
	older, _ := filepath.Glob(filepath.Join(cache, name+".*")) // The pattern is well formed.
	for _, dir := range older {
		if err := os.RemoveAll(dir); err != nil {
			return "", err
		}
	}
	cmd := exec.CommandContext(ctx, script, name, site+".new")
	cmd.Env = append(os.Environ(), "MAMBA_ROOT="+filepath.Join(cache, "mamba"), "NPM_HOST="+policy.NPMRegistry,
		"PYPI_HOST="+policy.PyPI, "PYPI_FILES_HOST="+policy.PyPIFiles, "GO_HOST="+policy.GoProxy)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("pack %s: %w: %s", name, err, out)
	}
	return site, os.Rename(site+".new", site)
}
