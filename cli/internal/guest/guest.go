// Package guest is the host's side of cage-guest: it packs the programs for a VM or a pod, and reads what they say.
package guest

import (
	"archive/tar"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/internal/hint"
)

// Programs are the files that a guest needs.
func Programs() []string {
	return []string{"cage-agent", "cage-dispatcher", "cage-egress", "cage-engine", "cage-gate", "cage-guest", "cage-keeper", "cage-operator", "cage-pause", "cage-setup"}
}

// Find returns the folder of the programs for a Linux architecture. Those of this
// machine's lie beside cage. A Mac's archive has the other's in a folder there.
func Find(binDir, architecture string) (string, error) {
	dir, remedy := binDir, `keep cage with the other files of its archive, or run "make build" in its checkout`
	if architecture != runtime.GOARCH {
		dir, remedy = filepath.Join(binDir, "linux-"+architecture), "unpack cage's archive for linux-"+architecture+" into that folder"
	}
	for _, name := range Programs() {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return "", hint.With(fmt.Errorf("%s is missing from %s", name, dir), "%s", remedy)
		}
	}
	return dir, nil
}

// File is a small file to send along.
type File struct{ Name, Content string }

// Pack writes the programs in dir, and more files, as a tar archive. Equal files give equal bytes.
func Pack(w io.Writer, dir string, more ...File) error {
	archive := tar.NewWriter(w)
	add := func(name string, size int64, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: size}); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	}
	for _, name := range Programs() {
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if err := add(name, info.Size(), file); err != nil {
			return fmt.Errorf("pack %s: %w", name, err)
		}
	}
	for _, file := range more {
		if err := add(file.Name, int64(len(file.Content)), strings.NewReader(file.Content)); err != nil {
			return fmt.Errorf("pack %s: %w", file.Name, err)
		}
	}
	return archive.Close()
}

// NoProxy writes the proxy's exceptions as apt, curl and npm read them.
func NoProxy(u policy.Uplink) string {
	return strings.ReplaceAll(strings.Join(u.NoProxy, ","), "*", "")
}

// Diagnostics is a guest's stderr. It passes on the steps that cage-guest announces, and keeps the last line.
type Diagnostics struct {
	plain.Writer
	Last string
}

func NewDiagnostics(step func(string)) *Diagnostics {
	d := &Diagnostics{}
	d.Out, d.Style = io.Discard, func(line string) string {
		d.Last = plain.Clip(strings.TrimSpace(line), 400)
		if name, ok := strings.CutPrefix(d.Last, "step: "); ok {
			step(plain.Clip(name, 100))
		}
		return line
	}
	return d
}
