package imagestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"cage.dev/cage/cli/internal/images"
)

// derive builds the recipe's image from the base that the store has, unless it has that image too.
func (s Store) derive(ctx context.Context, r images.Recipe, o images.Options) error {
	stored, err := s.list(ctx)
	if err != nil || slices.ContainsFunc(stored, func(image storedImage) bool { return image.ref == r.Ref() && image.done }) {
		return err
	}
	i := slices.IndexFunc(stored, func(image storedImage) bool { return image.ref == r.Base })
	if i < 0 {
		return fmt.Errorf("the node lacks %s", r.Base)
	}
	base, err := s.read(ctx, stored[i].digest)
	if err != nil {
		return fmt.Errorf("read %s: %w", r.Base, err)
	}
	derived, err := r.Derive(ctx, base, o)
	if err != nil {
		return err
	}
	return s.Ensure(ctx, []images.Image{derived}, o.Step)
}

// read returns the image whose manifest has that digest. Its layers are read when they are needed.
func (s Store) read(ctx context.Context, digest string) (v1.Image, error) {
	raw, err := s.run(ctx, nil, "content", "get", digest)
	if err != nil {
		return nil, err
	}
	manifest, err := v1.ParseManifest(strings.NewReader(raw))
	if err != nil {
		return nil, err
	}
	config, err := s.run(ctx, nil, "content", "get", manifest.Config.Digest.String())
	if err != nil {
		return nil, err
	}
	open := func(digest v1.Hash) io.ReadCloser {
		r, w := io.Pipe()
		go func() { w.CloseWithError(s.stream(ctx, nil, w, "content", "get", digest.String())) }()
		return r
	}
	return partial.CompressedToImage(content{manifest, []byte(raw), []byte(config), open})
}

type content struct {
	manifest            *v1.Manifest
	rawManifest, config []byte
	open                func(v1.Hash) io.ReadCloser
}

func (c content) MediaType() (types.MediaType, error) { return c.manifest.MediaType, nil }
func (c content) RawManifest() ([]byte, error)        { return c.rawManifest, nil }
func (c content) RawConfigFile() ([]byte, error)      { return c.config, nil }

func (c content) LayerByDigest(digest v1.Hash) (partial.CompressedLayer, error) {
	for _, descriptor := range c.manifest.Layers {
		if descriptor.Digest == digest {
			return blob{descriptor, c.open}, nil
		}
	}
	return nil, errors.New("the image has no layer " + digest.String())
}

type blob struct {
	descriptor v1.Descriptor
	open       func(v1.Hash) io.ReadCloser
}

func (b blob) Digest() (v1.Hash, error)            { return b.descriptor.Digest, nil }
func (b blob) Size() (int64, error)                { return b.descriptor.Size, nil }
func (b blob) MediaType() (types.MediaType, error) { return b.descriptor.MediaType, nil }
func (b blob) Compressed() (io.ReadCloser, error)  { return b.open(b.descriptor.Digest), nil }
