package images

import (
	"context"
	"embed"
	"errors"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/cli/internal/hosttool"
)

const engineName = "engine"

// engineFS holds Podman's settings.
//
//go:embed enginefs
var engineFS embed.FS

// buildEngine assembles the image of the container engine. It is apart from the agent's, which the user may replace.
func buildEngine(ctx context.Context, cache layerCache, o Options) (Image, error) {
	podman := system{name: engineName, suite: "trixie", packages: []string{
		"aardvark-dns", "ca-certificates", "catatonit", "crun", "docker-cli", "docker-compose", "git", "iproute2", "netavark", "nftables", "podman", "procps",
	}}
	program, programErr := programLayer(filepath.Join(o.BinDir, "cage-engine"), layout.BinDir+"/cage-engine", false)
	settings, settingsErr := filesLayer(engineFS)
	if err := errors.Join(programErr, settingsErr); err != nil {
		return Image{}, err
	}
	if !cache.has(podman.name, podman.key()) {
		o.step("Building the container engine's Debian layer (first time only)")
	}
	base, err := podman.layer(ctx, cache, o)
	if err != nil {
		return Image{}, err
	}
	return assemble(engineName, v1.Config{Env: []string{"PATH=" + hosttool.SystemPath, "HOME=/run"}}, base, settings, program)
}
