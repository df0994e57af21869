package layout

// The container engine's paths and variable.
const (
	// EngineDir is shared with the agent, and holds only EngineSocket, which serves Docker's API.
	EngineDir    = "/opt/cage-engine"
	EngineSocket = EngineDir + "/docker.sock"
	// EngineStoreDir, in the engine's container, has the images and volumes.
	EngineStoreDir = "/var/lib/containers"
	// EngineEnv is set in the init container and the agent's, if the pod has an engine.
	EngineEnv = "CAGE_ENGINE"
)

// IDRange maps Count IDs from Inner on, in the engine's user namespace, to those from Outer on in the pod's.
type IDRange struct{ Inner, Outer, Count int }

// EngineIDs are all the user and group IDs that the engine and its containers can hold. Their root is the agent, so that
// files in the workspace belong to both. The pod's root and the sidecars' IDs, which the firewall trusts, are left out.
func EngineIDs() []IDRange {
	const spare, afterReserved, podIDs = firstReserved - 1, lastReserved + 1, 1 << 16
	return []IDRange{
		{0, AgentUID, 1}, {1, 1, AgentUID - 1}, {AgentUID, spare, 1},
		{AgentUID + 1, AgentUID + 1, spare - AgentUID - 1}, {afterReserved, afterReserved, podIDs - afterReserved},
	}
}

// BundleVariables make the tools that have a store of their own read a PEM file instead.
func BundleVariables() []string {
	return []string{
		"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
		"PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	}
}
