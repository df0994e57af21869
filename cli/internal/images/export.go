package images

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
)

// Export writes the images that pods name as one OCI archive.
func (s Set) Export(w io.Writer) error {
	return writeArchive(tar.NewWriter(w), map[string]bool{}, s.Pulled()...)
}

// Import unpacks what Export wrote into dir, from which the images are read later.
func Import(archive io.Reader, dir string) (Set, error) {
	if err := unpack(tar.NewReader(archive), dir); err != nil {
		return Set{}, fmt.Errorf("receive the images: %w", err)
	}
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return Set{}, fmt.Errorf("read the images: %w", err)
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return Set{}, fmt.Errorf("read the images: %w", err)
	}
	var set Set
	for name, image := range map[string]*Image{"operator": &set.Operator, "sidecar": &set.Sidecar, "agent": &set.Agent, engineName: &set.Engine} {
		i := slices.IndexFunc(manifest.Manifests, func(d v1.Descriptor) bool { return d.Annotations[nameAnnotation] == refOf(name, d.Digest) })
		if i < 0 && name == engineName {
			continue
		} else if i < 0 {
			return Set{}, fmt.Errorf("the %s image is missing", name)
		}
		digest := manifest.Manifests[i].Digest
		content, err := index.Image(digest)
		if err != nil {
			return Set{}, fmt.Errorf("read the %s image: %w", name, err)
		}
		*image = Image{Name: name, Ref: refOf(name, digest), Content: content}
	}
	return set, nil
}

// unpack makes only plain files, and only below dir.
func unpack(archive *tar.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name := strings.TrimPrefix(header.Name, "/")
		if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			return err
		}
		file, err := root.Create(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, archive)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
}
