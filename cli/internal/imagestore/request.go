package imagestore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"

	"cage.dev/cage/cli/internal/images"
)

// Request is one change of a node's images. Exactly one of its first three fields is set.
type Request struct {
	Derive *images.Recipe `json:"derive,omitempty"`
	// Load is what images.ArchiveNames found in Archive.
	Load []string `json:"load,omitempty"`
	// Remove is an image's full name.
	Remove string `json:"remove,omitempty"`

	Archive io.Reader `json:"-"`
}

// Do makes the change. o.Step must be set.
func (s Store) Do(ctx context.Context, r Request, o images.Options) error {
	switch {
	case r.Derive != nil:
		return s.derive(ctx, *r.Derive, o)
	case len(r.Load) > 0:
		return s.load(ctx, r.Archive, r.Load)
	case r.Remove != "":
		return s.removeImage(ctx, r.Remove)
	}
	return errors.New("the request asks for nothing that this cage knows")
}

// Encode returns the request as JSON, with the archive after it: no name passes through a shell on the way to a VM.
func (r Request) Encode() (io.Reader, error) {
	document, err := json.Marshal(r)
	if r.Archive == nil {
		return bytes.NewReader(document), err
	}
	return io.MultiReader(bytes.NewReader(document), r.Archive), err
}

func DecodeRequest(stream io.Reader) (Request, error) {
	var r Request
	decoder := json.NewDecoder(stream)
	if err := decoder.Decode(&r); err != nil {
		return Request{}, fmt.Errorf("read the request: %w", err)
	}
	r.Archive = io.MultiReader(decoder.Buffered(), stream)
	return r, nil
}

// load imports and pins the images of an archive. names are what images.ArchiveNames found in it.
func (s Store) load(ctx context.Context, archive io.Reader, names []string) error {
	if err := s.importArchive(ctx, archive); err != nil {
		return fmt.Errorf("import the archive, which must be for linux/%s: %w", runtime.GOARCH, err) // ctr's words for another are obscure.
	}
	for _, name := range names {
		full, err := images.FullName(name)
		if err != nil {
			return err
		}
		if full != name { // The kubelet asks for no other form.
			if _, err := s.run(ctx, nil, "images", "tag", "--local", "--force", name, full); err != nil {
				return err
			}
			if err := s.remove(ctx, []string{name}); err != nil {
				return err
			}
		}
		if err := s.pin(ctx, full); err != nil {
			return err
		}
	}
	return nil
}

// removeImage removes the image with that full name.
func (s Store) removeImage(ctx context.Context, ref string) error {
	stored, err := s.list(ctx)
	if err != nil {
		return err
	}
	refs := withAliases(stored, func(name string) bool { return name == ref })
	if len(refs) == 0 {
		return fmt.Errorf("the node has no image %s", ref)
	}
	return s.remove(ctx, refs)
}
