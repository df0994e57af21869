package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
	"cage.dev/cage/cli/internal/install"
)

// BuildImage returns the name of the instance's agent image with those Debian packages added, and builds it if need be.
func (s Selection) BuildImage(ctx context.Context, packages []string) (string, error) {
	packages, err := images.Packages(packages)
	if err != nil {
		return "", hint.Usage(err)
	}
	in, c, err := s.open(ctx)
	if err != nil {
		return "", err
	}
	conf, err := install.Installed(ctx, c)
	switch {
	case apierrors.IsForbidden(err):
		return "", hint.With(errors.New("adding packages to the agent's image takes the cluster's administrator, who can push to its registry"),
			"ask them to run this, and name the image that it prints as agent.image in place of the packages: %s",
			s.Cage(append([]string{"image", "build"}, packages...)...))
	case err != nil:
		return "", err
	case conf.AgentImage == "":
		return "", hint.With(fmt.Errorf("instance %q has no agent image yet", s.Name), "finish starting it with: %s", in.Command("up"))
	}
	return in.derive(ctx, images.Recipe{Base: conf.AgentImage, Packages: packages})
}

// openImages is open, if this caller may run "cage image WORDS..." on the instance.
func (s Selection) openImages(ctx context.Context, words ...string) (Instance, *cluster.Cluster, error) {
	in, c, err := s.open(ctx)
	if err != nil {
		return in, nil, err
	}
	return in, c, in.Permit(append([]string{"image"}, words...)...)
}

// LoadImages puts the images of an archive on the instance, and returns their names.
func (s Selection) LoadImages(ctx context.Context, path string) ([]string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	read := func() (io.Reader, error) { return images.Unzip(io.NewSectionReader(file, 0, math.MaxInt64)) }
	var names []string
	archive, err := read()
	if err == nil {
		names, err = images.ArchiveNames(archive)
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("read %s: %w", path, err), "write it with: docker save NAME:TAG -o FILE")
	}
	in, _, err := s.openImages(ctx, "load", path)
	if err != nil {
		return nil, err
	}
	if archive, err = read(); err != nil {
		return nil, err
	}
	s.User.Step("Loading " + path)
	if err := in.changeImages(ctx, imagestore.Request{Load: names, Archive: archive}); err != nil {
		return nil, err
	}
	for i, name := range names {
		names[i] = fullName(name)
	}
	return names, nil
}

// fullName is the node's form of a name that may be none.
func fullName(text string) string {
	if full, err := images.FullName(text); err == nil {
		return full
	}
	return text
}

func (s Selection) Images(ctx context.Context) ([]string, error) {
	in, _, err := s.openImages(ctx, "list")
	if err != nil {
		return nil, err
	}
	names, err := in.storedImages(ctx)
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "sha256:") }), err
}

// RemoveImage removes an image that no sandbox names.
func (s Selection) RemoveImage(ctx context.Context, text string) error {
	name, err := images.FullName(text)
	if err != nil {
		return hint.Usage(err)
	}
	in, c, err := s.openImages(ctx, "remove", text)
	if err != nil {
		return err
	}
	conf, err := install.Installed(ctx, c)
	if err != nil {
		return err
	}
	if images.Own(name) && !images.DerivedFrom(name, conf.AgentImage) {
		return hint.With(fmt.Errorf("%s is one of cage's own images", name), `"cage up" removes those that nothing needs`)
	}
	inUse, err := imagesInUse(ctx, c)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(inUse, func(used string) bool { return fullName(used) == name }) {
		return hint.With(fmt.Errorf("a sandbox or a pod names %s", name), "delete that first; %s shows the sandboxes", s.Cage("list"))
	}
	return in.changeImages(ctx, imagestore.Request{Remove: name})
}

func imagesInUse(ctx context.Context, c *cluster.Cluster) ([]string, error) {
	return imagestore.InUse(func(path string) ([]byte, error) { return c.Raw(ctx, path) })
}
