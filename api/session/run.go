package session

import "time"

// RunVersion is the format of a Run, which cage-agent keeps in the home folder.
const RunVersion = 1

// The statuses of a run that took too long, as with timeout(1), and of one that its user interrupted.
const (
	TimeoutStatus     = 124
	InterruptedStatus = 130
)

// RunRequest is a prompt for the agent.
type RunRequest struct {
	ID     string `json:"id"`
	Prompt string `json:"prompt"`
	// Continue goes on with the last conversation.
	Continue bool `json:"continue,omitempty"`
	// Timeout is zero for none.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Terminal keeps it queued until the agent is open on a terminal.
	Terminal bool `json:"terminal,omitempty"`
}

// Delivery says whether a prompt has reached the agent. Only one that is Queued is ever handed over.
type Delivery string

// The deliveries.
const (
	Queued    Delivery = "Queued"
	Delivered Delivery = "Delivered"
	// Unsure means that it was handed over, or was about to be, and the agent never confirmed it.
	Unsure Delivery = "Unsure"
	// Dropped means that the user took it out of the queue.
	Dropped Delivery = "Dropped"
)

// Run is the record of a prompt, and of the agent's work on it. It comes from inside the agent's container,
// so it is shown, never trusted.
type Run struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	// Task is the start of the prompt.
	Task     string    `json:"task,omitempty"`
	Sent     time.Time `json:"sent,omitzero"`
	Delivery Delivery  `json:"delivery,omitempty"`
	// Typed says that it went to the agent's terminal.
	Typed bool `json:"typed,omitempty"`
	// Started is zero while it is queued.
	Started time.Time `json:"started"`
	// Ended is zero while it runs.
	Ended  time.Time `json:"ended,omitzero"`
	Status int       `json:"status"`
	// Reason says why Status is not 0.
	Reason string `json:"reason,omitempty"`
	// Words are the last that the agent said.
	Words string `json:"words,omitempty"`
	// Pushed are the ID and subject of each commit that the branch gained upstream meanwhile.
	Pushed []string `json:"pushed,omitempty"`
}
