package podinit

import (
	"errors"
	"os"
	"strings"

	"cage.dev/cage/api/layout"
)

// PrepareEngine makes the engine's folder. It fails unless the pod has a user namespace: some
// runtimes ignore the request, and the engine's container would then start as the node's root.
func PrepareEngine() error {
	ids, err := os.ReadFile("/proc/self/uid_map")
	if err != nil || !awayFromRoot(string(ids)) {
		return errors.New("the node gave this pod no user namespace, so it cannot have the container engine; that takes containerd 2 or CRI-O, and Linux 6.3")
	}
	return makeFolder(layout.WorkVolumeDir, layout.EngineSubPath, layout.AgentUID)
}

// awayFromRoot reads a map of IDs, and reports whether root in it is someone else outside.
func awayFromRoot(ids string) bool {
	first := strings.Fields(ids)
	return len(first) >= 3 && first[0] == "0" && first[1] != "0"
}
