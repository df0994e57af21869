// Package images assembles cage's container images without Docker: mmdebstrap
// makes the Debian layers, and each of cage's programs is a layer of its own.
// An image's tag is a hash of its content.
package images

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"
)

// Registry starts every Ref. No such host exists: images are imported, not pulled.
const Registry = "cage.local"

// PauseName is the Name of the image that holds a pod's namespaces.
const PauseName = "pause"

type Options struct {
	// BinDir holds static Linux builds of cage-pause, cage-operator, cage-keeper, cage-egress,
	// cage-dispatcher, cage-gate and cage-agent.
	BinDir string
	// Engine adds the container engine's image, for which BinDir holds cage-engine.
	Engine bool
	// CacheDir keeps the Debian layers. It defaults to "cage" in the user's cache folder.
	CacheDir string
	// ToolDirs are searched for gh, tea and mmdebstrap before PATH.
	ToolDirs []string
	// Step, if set, is told of each slow step as it starts.
	Step func(name string)
}

func (o Options) step(name string) {
	if o.Step != nil {
		o.Step(name)
	}
}

func (o Options) cache() (layerCache, error) {
	if o.CacheDir == "" {
		dir, err := os.UserCacheDir()
		if err != nil {
			return layerCache{}, fmt.Errorf("find the cache folder: %w", err)
		}
		o.CacheDir = filepath.Join(dir, "cage")
	}
	return layerCache{dir: filepath.Join(o.CacheDir, "layers")}, nil
}

// Image is one assembled image. Its layers are read from Options.BinDir and
// the cache when it is written out.
type Image struct {
	// Name is pause, operator, sidecar, agent or engine.
	Name string
	// Ref is Registry/Name:HASH.
	Ref     string
	Content v1.Image
}

// Set is every image that an instance needs.
type Set struct {
	Pause, Operator, Sidecar, Agent Image
	// Engine is zero unless it was asked for.
	Engine Image
}

// All lists the images, the pause image first.
func (s Set) All() []Image {
	return append([]Image{s.Pause}, s.Pulled()...)
}

// Pulled lists the images that pods name.
func (s Set) Pulled() []Image {
	return slices.DeleteFunc([]Image{s.Operator, s.Sidecar, s.Agent, s.Engine}, func(image Image) bool { return image.Ref == "" })
}

// Refs are the names of the images that the operator's manifests need.
type Refs struct {
	Operator string `json:"operator"`
	Sidecar  string `json:"sidecar"`
	Agent    string `json:"agent"`
	Engine   string `json:"engine,omitempty"`
}

func (s Set) Refs() Refs {
	return Refs{Operator: s.Operator.Ref, Sidecar: s.Sidecar.Ref, Agent: s.Agent.Ref, Engine: s.Engine.Ref}
}

// Build assembles the images for this machine's architecture.
func Build(ctx context.Context, o Options) (Set, error) {
	cache, err := o.cache()
	if err != nil {
		return Set{}, err
	}
	// The programs come first, so that a missing one is reported at once.
	p, err := loadPrograms(o)
	if err != nil {
		return Set{}, err
	}
	sidecar, agent, packages := sidecarSystem(), agentSystem(), builtInAgents()
	if !cache.has(sidecar.name, sidecar.key()) || !cache.has(agent.name, agent.key()) || !cache.has(agentPackagesName, packages.key()) {
		o.step("Building the Debian layers and fetching the coding agents (first time only)")
	} else if cache.due(sidecar.name, sidecar.key()) || cache.due(agent.name, agent.key()) {
		o.step("Rebuilding the Debian layers, for Debian's security updates")
	}
	var sidecarBase, agentBase, agents v1.Layer
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { sidecarBase, err = sidecar.layer(ctx, cache, o); return err })
	group.Go(func() (err error) { agentBase, err = agent.layer(ctx, cache, o); return err })
	group.Go(func() (err error) { agents, err = packages.layer(ctx, cache, o.ToolDirs); return err })
	var engine Image
	if o.Engine {
		group.Go(func() (err error) { engine, err = buildEngine(ctx, cache, o); return err })
	}
	if err := group.Wait(); err != nil {
		return Set{}, err
	}
	set, err := compose(p, sidecarBase, agentBase, agents)
	set.Engine = engine
	return set, err
}

// assemble stacks layers. Nothing in the result depends on the time or the place.
func assemble(name string, config v1.Config, layers ...v1.Layer) (Image, error) {
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	content, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err == nil {
		content, err = mutate.AppendLayers(content, layers...)
	}
	var digest v1.Hash
	if err == nil {
		digest, err = content.Digest()
	}
	if err != nil {
		return Image{}, fmt.Errorf("assemble the %s image: %w", name, err)
	}
	return Image{Name: name, Ref: refOf(name, digest), Content: content}, nil
}

func refOf(name string, digest v1.Hash) string { return Registry + "/" + name + ":" + digest.Hex[:16] }
