package report

import "time"

// ShortagePath, on InsideHost, takes a POST of the name of a Resource that the agent's container lacks now.
const ShortagePath = "/shortage"

// ShortageInterval is how often cage-agent looks for shortages, and repeats those that last.
const ShortageInterval = 2 * time.Second

// Resource is something that a container can run out of.
//
// +kubebuilder:validation:Enum=Memory;Processes;Connections;Disk
type Resource string

// The resources.
const (
	// Memory ran out when the kernel killed a process at the container's limit.
	Memory Resource = "Memory"
	// Processes ran out when the pod could start no further process or thread.
	Processes Resource = "Processes"
	// Connections ran out when the egress held as many of the agent's as it will.
	Connections Resource = "Connections"
	// Disk ran out when the workspace's volume had no room, or no inode, left.
	Disk Resource = "Disk"
)

func Resources() []Resource { return []Resource{Memory, Processes, Connections, Disk} }

// Shortage is the latest time that the agent ran out of a resource. The agent's container can say what it likes.
type Shortage struct {
	Resource Resource  `json:"resource"`
	Since    time.Time `json:"since"`
	// Ongoing means that it was seen in the last few seconds.
	Ongoing bool `json:"ongoing,omitempty"`
}
