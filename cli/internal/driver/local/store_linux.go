package local

import (
	"context"
	"slices"

	"k8s.io/client-go/kubernetes"

	"cage.dev/cage/cli/internal/driver/local/supervisor"
	"cage.dev/cage/cli/internal/hosttool"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
)

func (n Node) store(s state) (imagestore.Store, error) {
	ctr, err := hosttool.Find("ctr", n.toolDirs())
	return imagestore.Store{
		Ctr:        imagestore.Command([]string{"PATH=" + hosttool.SystemPath}, ctr, "--address", s.Supervisor.inside(supervisor.RuntimeSocket), "--namespace", "k8s.io"),
		PauseAlias: supervisor.PauseImage,
	}, err
}

func (n Node) openStore() (imagestore.Store, error) {
	if err := n.checkCaller(); err != nil {
		return imagestore.Store{}, err
	}
	s, err := n.readState()
	if err != nil {
		return imagestore.Store{}, err
	}
	return n.store(s)
}

func (n Node) StoredImages(ctx context.Context) ([]string, error) {
	store, err := n.openStore()
	if err != nil {
		return nil, err
	}
	return store.Names(ctx)
}

// ChangeImages changes a running node's images. A build takes minutes, so it holds no lock meanwhile.
func (n Node) ChangeImages(ctx context.Context, r imagestore.Request, step func(name string)) error {
	store, err := n.openStore()
	if err != nil {
		return err
	}
	if err := store.Do(ctx, r, images.Options{ToolDirs: n.toolDirs(), Step: step}); err != nil {
		return err
	}
	return n.locked(ctx, func(s state) error { return n.noteImages(ctx, s, store) })
}

// noteImages writes down which of cage's images the node has. The caller holds the lock.
func (n Node) noteImages(ctx context.Context, s state, store imagestore.Store) error {
	names, err := store.Names(ctx)
	if err != nil {
		return err
	}
	s.Images = slices.DeleteFunc(names, func(name string) bool { return !images.Own(name) })
	return n.writeState(s)
}

// prune removes cage's images that are neither current nor named by a pod or a sandbox.
func prune(ctx context.Context, store imagestore.Store, client kubernetes.Interface, current []images.Image) error {
	inUse, err := imagestore.InUse(func(path string) ([]byte, error) {
		return client.Discovery().RESTClient().Get().RequestURI(path).DoRaw(ctx)
	})
	if err != nil {
		return err
	}
	return store.Prune(ctx, current, inUse)
}
