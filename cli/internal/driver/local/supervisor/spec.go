// Package supervisor is PID 1 of a local node. It furnishes the node's
// namespaces, runs Kubernetes in them, and restarts what dies.
package supervisor

import (
	"net/netip"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/internal/driver/local/cgroup"
	"cage.dev/cage/cli/internal/images"
)

// Spec is sent to the supervisor as JSON on stdin.
type Spec struct {
	Tools      []Tool
	Cgroup     cgroup.Version
	CgroupRoot string
	// DNS, if set, replaces the uplink's own resolver.
	DNS netip.Addr
	// Pulls is how containerd reaches registries.
	Pulls policy.Uplink
}

// Tool is a program of the host, and its name in the node's program folder.
type Tool struct {
	Name, Path string
}

// Guest is the tool that provides the volumes.
const Guest = "cage-guest"

// Names in the data folder.
const (
	AuthorityFile = "ca.pem"
	// LogDir is the node's /var/log.
	LogDir = "log"

	libDir         = "lib" // The node's /var/lib.
	tokenSignerKey = "service-accounts.pem"
)

// Paths in the node's mount namespace. No other software uses runDir, so a
// path in it never leads to a service of the host.
const (
	// RuntimeSocket is containerd's.
	RuntimeSocket = runDir + "/containerd.sock"
	// StartedFile appears once this run's kubelet has reported Ready.
	StartedFile = runDir + "/started"

	runDir = "/run/cage-node"
	binDir = runDir + "/bin"
	// runtimeScript is what containerd runs in place of runc.
	runtimeScript = binDir + "/cage-runc"
	configDir     = runDir + "/config"
	caDir         = configDir + "/" + caFolder
	caFolder      = "extra-cas"
	volumeDir     = "/var/lib/volumes"
)

// PauseImage is a fixed name for the current pause image, so that a new one
// needs no restart of containerd.
const PauseImage = images.Registry + "/" + images.PauseName + ":current"

// Every node has the same addresses, in a network of its own. They avoid the
// ranges that other clusters use by default.
const (
	// ClusterCIDR covers the three ranges below.
	ClusterCIDR = "10.213.0.0/22"

	podCIDR     = "10.213.0.0/24"
	nodeIP      = "10.213.0.1"
	serviceCIDR = "10.213.1.0/24"
	apiIP       = "10.213.1.1"
	uplinkCIDR  = "10.213.2.0/24"
	uplinkDNS   = "10.213.2.3"

	nodeName   = "cage"
	bridgeName = "cage0"
	tapName    = "uplink0"
	apiAddress = "127.0.0.1:443"
	// mtu is large because slirp4netns pays for each packet, not each byte.
	mtu = 65520
)

func (s Spec) resolver() string {
	if s.DNS.IsValid() {
		return s.DNS.String()
	}
	return uplinkDNS
}

func (s Spec) hostPath(tool string) string {
	for _, t := range s.Tools {
		if t.Name == tool {
			return t.Path
		}
	}
	return ""
}
