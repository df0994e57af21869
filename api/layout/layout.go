// Package layout fixes the user IDs, ports and paths inside a sandbox pod.
// The operator builds the pod from them and each container relies on them.
package layout

import "time"

// Container names.
const (
	FenceContainer      = "fence"
	EgressContainer     = "egress"
	DispatcherContainer = "dispatcher"
	AgentContainer      = "agent"
	// EngineContainer runs Podman, and ClientsContainer, an init container, puts Docker's clients in the kit.
	EngineContainer, ClientsContainer = "engine", "engine-clients"
	// ServicePrefix and a service's name make its container's.
	ServicePrefix = "service-"
)

// User IDs; each group ID equals its user ID. The firewall lets only the two
// sidecars' IDs out, so they are ones that no service mesh or distribution uses.
const (
	AgentUID      = 1000
	EgressUID     = 61301
	DispatcherUID = 61302
)

// Ports that the egress holds. They lie above Linux's ephemeral range, so an
// outgoing connection never occupies one.
const (
	// ProxyPort, on loopback, is what the proxy variables name.
	ProxyPort = 61380
	// RedirectPort, on loopback, is where the firewall sends all other TCP.
	RedirectPort = 61381
	// DNSPort, on loopback, is where the firewall sends port 53.
	DNSPort = 61353
	// StatusPort, on the pod's address, answers the operator alone.
	StatusPort = 61390
)

const firstReserved, lastReserved = 61300, 61399

// Reserved reports whether a user ID or a port lies in the range that the sidecars' come from.
func Reserved(number int32) bool { return number >= firstReserved && number <= lastReserved }

// Paths in the sidecars.
const (
	// BinDir holds cage's programs in the images that cage builds.
	BinDir = "/usr/local/bin"
	// PolicyDir is where each sidecar's own Secret is mounted.
	PolicyDir = "/etc/cage"
	// PolicyKey is the Secret key, and so the file name, of the policy.
	PolicyKey = "policy.json"
	// PolicyFile is the sidecar's policy. The kubelet replaces it atomically.
	PolicyFile = PolicyDir + "/" + PolicyKey
	// SocketDir is shared by the two sidecars and hidden from the agent.
	SocketDir = "/run/cage"
	// ForgeSocket takes the agent's requests to git hosts, as plain HTTP/1.1.
	ForgeSocket = SocketDir + "/forge.sock"
	// ReportSocket serves the dispatcher's report to the egress.
	ReportSocket = SocketDir + "/report.sock"
	// StateDir outlives the pod. Each sidecar has its own.
	StateDir = "/var/lib/cage"
	// MirrorName, in the dispatcher's StateDir, is its copy of the repository.
	MirrorName = "mirror-v1.git"
	// ShareableName, in a mirror, has the time of its first download, for as long as it holds that repository alone.
	ShareableName = "shareable"
	// ScratchDir is on disk, and each container has its own. A sidecar's lasts as long as the pod; the agent's outlives the sandbox.
	ScratchDir = "/tmp"
)

// Paths in the agent's container.
const (
	// WorkspaceDir holds the clone, and outlives the sandbox.
	WorkspaceDir = "/workspace"
	// HomeDir is the agent's home folder, and outlives the sandbox.
	HomeDir = "/home/agent"
	// KitDir is filled by the init container and read-only to the agent.
	KitDir = "/opt/cage"
	// KitBinDir holds cage-agent and the gh wrapper.
	KitBinDir = KitDir + "/bin"
	// AgentBinary is cage's half inside the sandbox.
	AgentBinary = KitBinDir + "/cage-agent"
	// BundleName, in KitDir, is a PEM file of the sandbox's CA and the public roots.
	BundleName = "ca-bundle.crt"
	// TrustStoreName, in KitDir, holds the same certificates for Java.
	TrustStoreName = "cacerts.p12"
	// BrowserPolicyName, in KitDir, is a policy by which Chromium and Chrome trust the sandbox's CA.
	BrowserPolicyName = "browser-policy.json"
	// GitConfigName, in KitDir, is git's system configuration.
	GitConfigName = "gitconfig"
	// TmuxConfigName, in KitDir, configures the terminal that "cage attach" joins.
	TmuxConfigName = "tmux.conf"
	// These files, in KitDir, make the agents call cage-agent when a turn starts or ends.
	ClaudeHooksName, CodexHooksName = "claude-hooks.json", "codex-hooks.json"
	// CodexRulesName has the commands that DeniedEnv lists, one a line, and RailsDir a shim for each of their programs.
	CodexRulesName, DeniedEnv, RailsDir = "codex-requirements.toml", "CAGE_DENIED", KitDir + "/rails"
	// ShimDir has a program for each that mise has installed, which picks the version that its folder asks for.
	ShimDir = HomeDir + "/.local/share/mise/shims"
	// LayerDir, in a service's container too, is a folder of the workspace's volume. cage's own nodes
	// take the mount away, and keep there what the container writes outside its volumes.
	LayerDir = "/opt/cage-layer"
	// SessionDir is where the sandbox's ConfigMap is mounted.
	SessionDir = "/etc/cage-session"
	// SessionKey is the ConfigMap key, and so the file name, of the session.
	SessionKey = "session.json"
	// SessionFile tells cage-agent its repository, branch and placeholders.
	SessionFile = SessionDir + "/" + SessionKey
)

// Whole volumes, which only the init container sees, and the folders that it
// makes in them for the other containers to mount.
const (
	WorkVolumeDir     = "/volumes/work"
	WorkspaceSubPath  = "workspace"
	TmpSubPath        = "tmp"
	HomeSubPath       = "home"
	EngineSubPath     = "engine"
	StateVolumeDir    = "/volumes/state"
	EgressSubPath     = "egress"
	DispatcherSubPath = "dispatcher"
)

// Variables that give the sidecars the addresses of their own pod and node,
// which count as cluster addresses even when they are public.
const (
	PodIPEnv  = "CAGE_POD_IP"
	NodeIPEnv = "CAGE_NODE_IP"
)

// BranchEnv gives the sandbox's branch to the egress, for the commands that its refusals suggest, and to tmux, for its bar.
const BranchEnv = "CAGE_BRANCH"

// ProbeTimeout is how long the kubelet waits for one startup probe.
const ProbeTimeout = 10 * time.Second
