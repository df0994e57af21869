// Package local runs a one-node Kubernetes cluster on this Linux machine, in
// namespaces of its own. There is no VM boundary: pods share the host's kernel.
package local

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/internal/driver/local/supervisor"
	"cage.dev/cage/cli/internal/hosttool"
	"cage.dev/cage/cli/internal/images"
)

// ServeCommand is the hidden command of the running program that must call Serve.
const ServeCommand = "local-node"

// ClusterCIDR holds every address of the node, its pods, its Services and its uplink.
const ClusterCIDR = supervisor.ClusterCIDR

var (
	// ErrNotRoot is returned by Check, Up, Down and Destroy.
	ErrNotRoot = errors.New("the local driver needs root")
	// ErrNotLinux is returned in its place on other systems.
	ErrNotLinux = errors.New("the local driver runs only on Linux")
)

type Node struct {
	Name string
	// Dir holds all of the node's state. Dir and the files directly in it may
	// belong to the user; its subfolder "data" must keep its owners.
	Dir string
	// BinDir holds cage's other programs.
	BinDir string
}

func (n Node) toolDirs() []string { return hosttool.Dirs(n.BinDir) }

type Options struct {
	// UplinkNetns is the network namespace from which the pods' traffic leaves:
	// a path, or a name in /run/netns. The default is the caller's.
	UplinkNetns string
	// DNS is the pods' resolver. The default forwards to the host's.
	DNS netip.Addr
	// Pulls is how the node reaches registries, from its next start.
	Pulls policy.Uplink
	// Images are imported if the node lacks them. Older images of cage's that
	// no pod or sandbox names are removed.
	Images []images.Image
	// Step is told of each step as it starts.
	Step func(name string)
}

// What Dir holds.
const (
	stateFile      = "node.json"
	kubeconfigFile = "kubeconfig"
	lockFile       = "lock"
	dataDir        = "data"
)

func (n Node) path(name string) string {
	return filepath.Join(n.Dir, name)
}

// Running reports whether the node's supervisor is alive. It needs no root.
func (n Node) Running() bool {
	s, err := n.readState()
	return err == nil && s.Supervisor.alive()
}

// Holds reports whether the node had that image of cage's when cage last changed it. It needs no root.
func (n Node) Holds(ref string) bool {
	s, err := n.readState()
	return err == nil && slices.Contains(s.Images, ref)
}

// Kubeconfig returns an administrator's kubeconfig. It needs no root.
func (n Node) Kubeconfig() ([]byte, error) {
	return os.ReadFile(n.path(kubeconfigFile))
}
