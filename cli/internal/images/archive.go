package images

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// WriteArchive writes the image as an OCI archive, for `ctr images import`.
// It leaves out the layers whose digests ("sha256:...") are in have.
func (i Image) WriteArchive(w io.Writer, have map[string]bool) error {
	if err := writeArchive(tar.NewWriter(w), maps.Collect(maps.All(have)), i); err != nil {
		return fmt.Errorf("write image %s: %w", i.Ref, err)
	}
	return nil
}

// nameAnnotation is where containerd looks for an image's name.
const nameAnnotation = "io.containerd.image.name"

// writeArchive adds to have each layer that it writes.
func writeArchive(archive *tar.Writer, have map[string]bool, images ...Image) error {
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, image := range images {
		descriptor, err := image.writeBlobs(archive, have)
		if err != nil {
			return err
		}
		descriptor.Annotations = map[string]string{nameAnnotation: image.Ref}
		index.Manifests = append(index.Manifests, *descriptor)
	}
	document, err := json.Marshal(index)
	if err != nil {
		return err
	}
	// The index comes last, so an archive that is cut short names no image.
	for _, file := range []entry{textFile("oci-layout", `{"imageLayoutVersion":"1.0.0"}`), textFile("index.json", string(document))} {
		if err := file.write(archive); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (i Image) writeBlobs(archive *tar.Writer, have map[string]bool) (*v1.Descriptor, error) {
	descriptor, descriptorErr := partial.Descriptor(i.Content)
	manifest, manifestErr := i.Content.RawManifest()
	configName, nameErr := i.Content.ConfigName()
	config, configErr := i.Content.RawConfigFile()
	layers, layersErr := i.Content.Layers()
	if err := errors.Join(descriptorErr, manifestErr, nameErr, configErr, layersErr); err != nil {
		return nil, err
	}
	for _, l := range layers {
		if err := writeLayer(archive, l, have); err != nil {
			return nil, err
		}
	}
	if err := textFile(blobName(configName), string(config)).write(archive); err != nil {
		return nil, err
	}
	return descriptor, textFile(blobName(descriptor.Digest), string(manifest)).write(archive)
}

func writeLayer(archive *tar.Writer, l v1.Layer, have map[string]bool) error {
	descriptor, err := partial.Descriptor(l)
	if err != nil || have[descriptor.Digest.String()] {
		return err
	}
	have[descriptor.Digest.String()] = true
	content, err := l.Compressed()
	if err != nil {
		return err
	}
	defer content.Close()
	if err := archive.WriteHeader(&tar.Header{Name: blobName(descriptor.Digest), Mode: 0o644, Size: descriptor.Size}); err != nil {
		return err
	}
	digest, _, err := v1.SHA256(io.TeeReader(content, archive))
	if errors.Is(err, tar.ErrWriteTooLong) || (err == nil && digest != descriptor.Digest) {
		return errors.New("a program or a cached layer has changed since the image was assembled")
	}
	return err
}

func blobName(digest v1.Hash) string {
	return "blobs/" + digest.Algorithm + "/" + digest.Hex
}
