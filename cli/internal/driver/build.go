package driver

import (
	"context"
	"os"
	"os/exec"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/guest"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/hosttool"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/install"
)

// buildsImages reports whether this machine can assemble images for its own architecture.
func buildsImages() bool {
	_, err := exec.LookPath("apt-get")
	return runtime.GOOS == "linux" && err == nil
}

// buildImages installs a group of tools, and assembles the images on this machine.
func (s Selection) buildImages(ctx context.Context, group string, engine bool) (images.Set, error) {
	if _, err := guest.Find(s.BinDir, runtime.GOARCH); err != nil {
		return images.Set{}, err
	}
	if err := hosttool.Setup(ctx, s.BinDir, group, s.User.Log()); err != nil {
		return images.Set{}, err
	}
	return images.Build(ctx, images.Options{BinDir: s.BinDir, Engine: engine, ToolDirs: hosttool.Dirs(s.BinDir), Step: s.User.Step})
}

// buildFor assembles the images for a cluster: here if possible, and otherwise in a pod, from which they come into scratch.
func (s Selection) buildFor(ctx context.Context, helpers install.Helpers, conf settings.Settings, scratch string) (images.Set, error) {
	if buildsImages() && conf.Architecture == runtime.GOARCH {
		return s.buildImages(ctx, "images", conf.Engine)
	}
	programs, err := guest.Find(s.BinDir, conf.Architecture)
	if err != nil {
		return images.Set{}, err
	}
	return helpers.Build(ctx, programs, conf, scratch, s.User.Step)
}

// deliverImages assembles the images, and pushes them to the registry or, if that is zero, loads them into the nodes.
func (s Selection) deliverImages(ctx context.Context, helpers install.Helpers, conf settings.Settings, registry install.Registry, nodes []corev1.Node) (images.Refs, error) {
	scratch, err := os.MkdirTemp("", "cage-images-")
	if err != nil {
		return images.Refs{}, err
	}
	defer os.RemoveAll(scratch)
	set, err := s.buildFor(ctx, helpers, conf, scratch)
	if err != nil {
		return images.Refs{}, err
	}
	if !registry.IsZero() {
		return s.publish(ctx, registry, set, true)
	}
	inUse, err := imagesInUse(ctx, helpers.Cluster)
	if err != nil {
		return images.Refs{}, err
	}
	for _, node := range nodes {
		if err := helpers.Load(ctx, node, set, inUse, s.User.Step); err != nil {
			return images.Refs{}, err
		}
	}
	return set.Refs(), nil
}

// publish returns the images' names in a registry, and pushes them there if asked.
func (s Selection) publish(ctx context.Context, registry install.Registry, set images.Set, push bool) (images.Refs, error) {
	if push {
		if err := registry.Push(ctx, set, authn.DefaultKeychain, s.User.Step); err != nil {
			return images.Refs{}, hint.With(err, "check the registry's name, and log in with: docker login %s", registry.Host())
		}
	}
	return registry.Refs(set)
}
