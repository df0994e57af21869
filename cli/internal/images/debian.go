package images

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"cage.dev/cage/cli/internal/hosttool"
)

// systemFormat is part of every cache key. Raise it when bootstrap or scrub
// changes what a layer holds.
const systemFormat = 1

// system is the recipe of a Debian root filesystem.
type system struct {
	name     string
	suite    string
	packages []string
	accounts []account
}

// account is a user with a group of the same name and ID.
type account struct {
	name        string
	id          int
	home, shell string
}

func (s system) key() string {
	sum := sha256.Sum256(fmt.Appendln(nil, systemFormat, runtime.GOARCH, s.suite, s.packages, s.accounts))
	return fmt.Sprintf("%x", sum[:8])
}

// layer returns the cached layer, which it rebuilds when that is due. Offline, the old one serves.
func (s system) layer(ctx context.Context, cache layerCache, o Options) (v1.Layer, error) {
	build := func(w io.Writer) error { return s.bootstrap(ctx, w, o.ToolDirs) }
	if err := cache.renew(ctx, s.name, s.key(), build); err != nil && cache.has(s.name, s.key()) && ctx.Err() == nil {
		o.step(fmt.Sprintf("The %s image stays without Debian's latest updates: %v", s.name, err))
	} else if err != nil {
		return nil, fmt.Errorf("build the %s image's Debian layer: %w", s.name, err)
	}
	l, err := cache.get(ctx, s.name, s.key(), build)
	if err != nil {
		return nil, fmt.Errorf("build the %s image's Debian layer: %w", s.name, err)
	}
	return l, nil
}

// bootstrap runs mmdebstrap, and writes its scrubbed archive to w.
func (s system) bootstrap(ctx context.Context, w io.Writer, toolDirs []string) error {
	program, err := hosttool.Find("mmdebstrap", toolDirs)
	if err != nil {
		return err
	}
	apt, err := askApt(ctx, toolDirs, s.suite)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(scratchDir(), "cage-debian-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	keys, err := copyKeys(scratch, toolDirs)
	if err != nil {
		return err
	}
	args := []string{
		"--keyring=" + keys, "--variant=essential", "--format=tar", "--include=" + strings.Join(s.packages, ","),
		`--aptopt=Acquire::Retries "3"`,
		"--dpkgopt=force-unsafe-io",
		"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-include=/usr/share/doc/*/copyright",
		"--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-include=/usr/share/man/man[1-9]",
		"--dpkgopt=path-exclude=/usr/share/info/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
		s.suite, "-",
	}
	if len(apt.sources) > 0 {
		args = append(args, "-") // On stdin, because a source may hold a password.
	}
	cmd := exec.CommandContext(ctx, program, args...)
	if len(apt.sources) > 0 {
		cmd.Stdin = strings.NewReader(strings.Join(apt.sources, "\n") + "\n")
	}
	cmd.Env = append(apt.env, "PATH="+hosttool.SystemPath, "LC_ALL=C", "TMPDIR="+scratchDir())
	// Interrupted as if from a terminal, mmdebstrap removes its temporary root.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	cmd.WaitDelay = time.Minute
	return scrubOutput(ctx, w, cmd, s.accounts, func(exit error, diagnostics []byte) error {
		return fmt.Errorf("mmdebstrap: %w: %s", exit, firstError(diagnostics))
	})
}

// firstError picks the cause from mmdebstrap's output; later errors only repeat that it failed.
func firstError(output []byte) string {
	for line := range bytes.Lines(output) {
		if bytes.HasPrefix(line, []byte("E: ")) {
			return hosttool.LastWords(line)
		}
	}
	return hosttool.LastWords(output)
}
