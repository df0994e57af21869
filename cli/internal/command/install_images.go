package command

import (
	"context"
	"os/exec"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/guest"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
	"cage.dev/cage/cli/internal/install"
	"cage.dev/cage/cli/internal/local/hosttool"
)

// buildsImages reports whether this machine can assemble images for its own architecture.
func buildsImages() bool {
	_, err := exec.LookPath("apt-get")
	return runtime.GOOS == "linux" && err == nil
}

// buildImages installs a group of tools, and assembles the images on this machine.
func (a *app) buildImages(ctx context.Context, group string, step func(string)) (images.Set, error) {
	if _, err := guest.Find(a.BinDir, runtime.GOARCH); err != nil {
		return images.Set{}, err
	}
	if err := hosttool.Setup(ctx, a.BinDir, group, a.Err); err != nil {
		return images.Set{}, err
	}
	return images.Build(ctx, images.Options{BinDir: a.BinDir, ToolDirs: hosttool.Dirs(a.BinDir), Step: step})
}

// imagesFor assembles the images for a cluster: here if possible, and otherwise in a pod, from which they come into scratch.
func (a *app) imagesFor(ctx context.Context, helpers install.Helpers, s settings.Settings, scratch string, step func(string)) (images.Set, error) {
	if buildsImages() && s.Architecture == runtime.GOARCH {
		return a.buildImages(ctx, "images", step)
	}
	programs, err := guest.Find(a.BinDir, s.Architecture)
	if err != nil {
		return images.Set{}, err
	}
	return helpers.Build(ctx, programs, s, scratch, step)
}

// publish returns the images' names in a registry, and pushes them there if asked.
func publish(ctx context.Context, registry install.Registry, set images.Set, push bool, step func(string)) (images.Refs, error) {
	if push {
		if err := registry.Push(ctx, set, authn.DefaultKeychain, step); err != nil {
			return images.Refs{}, hint.With(err, "check the registry's name, and log in with: docker login %s", registry.Host())
		}
	}
	return registry.Refs(set)
}

func loadImages(ctx context.Context, helpers install.Helpers, nodes []corev1.Node, set images.Set, step func(string)) error {
	inUse, err := imagestore.InUse(func(path string) ([]byte, error) { return helpers.Cluster.Raw(ctx, path) })
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if err := helpers.Load(ctx, node, set, inUse, step); err != nil {
			return err
		}
	}
	return nil
}
