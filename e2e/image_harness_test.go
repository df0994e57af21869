//go:build e2e

package e2e

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/e2e/rig"
)

// buildTimeout bounds a command that may build an image.
const buildTimeout = 20 * time.Minute

func (b box) boundedForBuild() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), buildTimeout)
	b.Cleanup(cancel)
	return ctx
}

// debianImage puts an image of Debian 12 with those packages on the instance, and returns its name.
// It has PATH set, and no entrypoint.
func (b box) debianImage(packages ...string) string {
	b.Helper()
	return b.loadedImage("essential", packages...)
}

// loadedImage is debianImage for one of mmdebstrap's variants.
func (b box) loadedImage(variant string, packages ...string) string {
	b.Helper()
	ctx := b.boundedForBuild()
	system, err := b.Debian(ctx, variant, packages...)
	b.must(err)
	name := "images.invalid/debian:" + strings.TrimSuffix(filepath.Base(system), ".tar")
	if slices.Contains(strings.Fields(b.ok(b.Cage(ctx, "image", "list"))), name) {
		return name
	}
	archive := filepath.Join(b.TempDir(), "image.tar")
	b.must(writeDockerArchive(archive, name, system))
	if loaded := b.ok(b.Cage(ctx, "image", "load", archive)); loaded != name {
		b.Fatalf("cage image load printed %q, want %q", loaded, name)
	}
	return name
}

// nodeProcess is the folder in /proc of the process that holds the node's namespaces.
func (b box) nodeProcess() string {
	pid, err := b.NodePID()
	b.must(err)
	return fmt.Sprint("/proc/", pid)
}

// nodeImages is "ctr images ARGS..." on a local instance's node.
func (b box) nodeImages(args ...string) string {
	b.Helper()
	args = append([]string{"--address", b.nodeProcess() + "/root/run/cage-node/containerd.sock", "--namespace", "k8s.io", "images"}, args...)
	return b.ok(rig.Run(exec.CommandContext(b.bounded(), filepath.Join(b.Bin, "tools", "ctr"), args...), ""))
}

// smallDerivedImage returns the instance's agent image with the program "hello". It takes seconds to build.
func (b box) smallDerivedImage() string {
	b.Helper()
	return b.ok(b.Cage(b.boundedForBuild(), "image", "build", "sudo", "hello"))
}

// writeDockerArchive writes what "docker save" would for an image whose one layer is that tar file.
func writeDockerArchive(path, name, layerPath string) error {
	layer, err := os.Open(layerPath)
	if err != nil {
		return err
	}
	defer layer.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, layer)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(file)
	add := func(name string, content *io.SectionReader) error {
		err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: content.Size()})
		if err == nil {
			_, err = io.Copy(archive, content)
		}
		return err
	}
	text := func(format string, args ...any) *io.SectionReader {
		content := strings.NewReader(fmt.Sprintf(format, args...))
		return io.NewSectionReader(content, 0, content.Size())
	}
	return errors.Join(
		add("layer.tar", io.NewSectionReader(layer, 0, size)),
		add("config.json", text(`{"os":"linux","architecture":%q,"config":{"Env":["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]},`+
			`"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`, runtime.GOARCH, hash.Sum(nil))),
		add("manifest.json", text(`[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, name)),
		archive.Close(), file.Close(),
	)
}
