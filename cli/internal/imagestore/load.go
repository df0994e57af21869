package imagestore

import (
	"context"
	"fmt"
	"io"
	"runtime"

	"cage.dev/cage/cli/internal/images"
)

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
		if full != name { // The kubelet asks for no other spelling.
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
