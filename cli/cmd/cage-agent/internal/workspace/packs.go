package workspace

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path"

	"golang.org/x/sync/errgroup"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/cmd/cage-agent/internal/inside"
	"cage.dev/cage/internal/bulk"
)

// takePacks fills a new .git from the dispatcher's mirror, if that has something to give.
// stored ends once the files would survive a power cut.
func takePacks(ctx context.Context, gitDir string, src Source, stored *errgroup.Group) error {
	if src.Transport == nil {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, inside.Dispatcher(src.URL, policy.CloneEndpoint), nil)
	if err != nil {
		return err
	}
	reply, err := src.Transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusBadGateway {
		return errors.New("the dispatcher does not answer")
	} else if reply.StatusCode != http.StatusOK {
		return nil
	}
	root, err := os.OpenRoot(gitDir)
	if err != nil {
		return err
	}
	defer root.Close()
	for archive := tar.NewReader(reply.Body); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := root.MkdirAll(path.Dir(entry.Name), 0o755); err != nil {
			return err
		}
		file, err := root.Create(entry.Name)
		if err != nil {
			return err
		}
		err = bulk.Copy(file, archive, entry.Size, file)
		if stored.Go(func() error { return errors.Join(file.Sync(), file.Close()) }); err != nil {
			return err
		}
	}
}
