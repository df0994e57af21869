package images

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"cage.dev/cage/cli/internal/hint"
)

// packagesName is that of derived images' layers in the cache.
const packagesName = "packages"

// Derive adds one layer, with the packages, to base, which is the content of r.Base.
// It does not use o.BinDir.
func (r Recipe) Derive(ctx context.Context, base v1.Image, o Options) (Image, error) {
	var err error
	if r.Packages, err = Packages(r.Packages); err != nil {
		return Image{}, err
	}
	cache, cacheErr := o.cache()
	config, configErr := base.ConfigFile()
	layers, layersErr := base.Layers()
	if err := errors.Join(cacheErr, configErr, layersErr); err != nil {
		return Image{}, fmt.Errorf("read %s: %w", r.Base, err)
	}
	if config.OS != runtime.GOOS || config.Architecture != runtime.GOARCH {
		return Image{}, hint.With(fmt.Errorf("adding packages takes a %s/%s machine, and this is %s/%s", config.OS, config.Architecture, runtime.GOOS, runtime.GOARCH),
			"once someone has run this on one, it works here too: cage image build %s", strings.Join(r.Packages, " "))
	}
	if len(layers) == 0 || len(config.RootFS.DiffIDs) == 0 {
		return Image{}, fmt.Errorf("%s has no layer", r.Base)
	}
	// Only the first layer is Debian's, so a change of those above it builds nothing again.
	debian := config.RootFS.DiffIDs[0]
	open := layers[0].Uncompressed
	if path := cache.find(debian); path != "" {
		open = func() (io.ReadCloser, error) { return os.Open(path) }
	}
	added, err := cache.get(ctx, packagesName, r.key(debian.Hex), func(w io.Writer) error { return r.build(ctx, w, open, o) })
	if err != nil {
		return Image{}, fmt.Errorf("add packages to the agent's image: %w", err)
	}
	content, err := mutate.AppendLayers(base, added)
	if err != nil {
		return Image{}, fmt.Errorf("assemble %s: %w", r.Ref(), err)
	}
	return Image{Name: "agent", Ref: r.Ref(), Content: content}, nil
}

// build writes what the packages change in the root filesystem that open reads.
func (r Recipe) build(ctx context.Context, w io.Writer, open func() (io.ReadCloser, error), o Options) error {
	scratch, err := os.MkdirTemp(scratchDir(), "cage-packages-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	// apt's downloader and the installation each run under an ID of their own.
	if err := os.Chmod(scratch, 0o711); err != nil {
		return err
	}
	o.step("Downloading " + strings.Join(r.Packages, ", "))
	suite, installed, err := describeSystem(open)
	if err != nil {
		return err
	}
	setup, err := askApt(ctx, o.ToolDirs, suite)
	if err == nil && len(setup.sources) == 0 {
		setup.sources, err = defaultSources(ctx, o.ToolDirs, suite)
	}
	if err != nil {
		return err
	}
	apt := downloader{aptSetup: setup, dir: filepath.Join(scratch, "apt"), suite: suite, toolDirs: o.ToolDirs}
	plan, err := apt.download(ctx, installed, r.Packages)
	if err != nil {
		return err
	}
	o.step("Installing the packages")
	system, err := open()
	if err != nil {
		return err
	}
	defer system.Close()
	return installConfined(ctx, w, system, filepath.Join(scratch, "root"), apt.archives(), plan)
}

// describeSystem returns a Debian root filesystem's release, and dpkg's record of what it holds.
func describeSystem(open func() (io.ReadCloser, error)) (suite string, installed []byte, err error) {
	const releaseFile, statusFile = "/usr/lib/os-release", "/var/lib/dpkg/status"
	system, err := open()
	if err != nil {
		return "", nil, fmt.Errorf("read the agent's image: %w", err)
	}
	defer system.Close()
	files, err := readFiles(system, releaseFile, statusFile)
	if err != nil {
		return "", nil, fmt.Errorf("read the agent's image: %w", err)
	}
	if suite = debianCodename(string(files[releaseFile])); suite == "" || files[statusFile] == nil {
		return "", nil, errors.New("the agent's image is not Debian")
	}
	return suite, files[statusFile], nil
}

// maxSmallFile is far more than a list of packages or an archive's index takes.
const maxSmallFile = 32 << 20

// readFiles returns those of the small files with these absolute names that a tar archive has.
func readFiles(r io.Reader, names ...string) (map[string][]byte, error) {
	archive, files := tar.NewReader(r), map[string][]byte{}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		for _, name := range names {
			if path.Clean("/"+header.Name) != name {
				continue
			}
			if header.Size > maxSmallFile {
				return nil, fmt.Errorf("its %s is larger than %d MiB", path.Base(name), maxSmallFile>>20)
			}
			if files[name], err = io.ReadAll(archive); err != nil {
				return nil, err
			}
		}
	}
}
