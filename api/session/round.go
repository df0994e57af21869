package session

import "time"

// Cause is why an agent gets a round of its task.
//
// +kubebuilder:validation:Enum=Start;NoPullRequest;Checks;Review;Conflict;LimitReset;Restart
type Cause string

// The causes.
const (
	Start Cause = "Start"
	// NoPullRequest means that the first round has ended without one.
	NoPullRequest Cause = "NoPullRequest"
	// Checks means that some have failed.
	Checks Cause = "Checks"
	// Review means that someone with write access has reviewed or commented.
	Review Cause = "Review"
	// Conflict means that the branch no longer merges into its base.
	Conflict Cause = "Conflict"
	// LimitReset and Restart mean that the round before was cut short: by the model's usage limit, or with its pod.
	LimitReset Cause = "LimitReset"
	Restart    Cause = "Restart"
)

// Round is one run of the agent's on its task. It holds no text from the git host: cage-agent reads that
// through the dispatcher, so that none is stored in the cluster.
type Round struct {
	// ID names the run. One that has a record is never begun again.
	ID     string  `json:"id"`
	Causes []Cause `json:"causes"`
	// Prompt and Issue are the task's.
	Prompt string `json:"prompt,omitempty"`
	Issue  int32  `json:"issue,omitempty"`
	// Continue goes on with the last conversation.
	Continue bool `json:"continue,omitempty"`
	// Watched says that later rounds may follow.
	Watched bool `json:"watched,omitempty"`
	// PullRequest is its number, and Notes are the keys of the reviews and comments to act on.
	PullRequest int      `json:"pullRequest,omitempty"`
	Notes       []string `json:"notes,omitempty"`
	// Deadline is when the task's time is up.
	Deadline time.Time `json:"deadline"`
}
