package v1alpha1

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/session"
)

// The limits of a task.
const (
	DefaultRounds, MaxRounds = 10, 100
	DefaultTaskTimeout       = 24 * time.Hour
	MaxTaskPrompt            = 64 << 10
)

// Task is work that the cluster gives the agent, in one round or in several.
//
// +kubebuilder:validation:XValidation:rule="has(self.prompt) || has(self.issue)",message="a task needs a prompt or an issue"
type Task struct {
	// ID tells the task from an earlier one with the same prompt and issue. Default: none.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id,omitempty"`

	// Prompt says what to do. It comes after the issue, if there is one. Default: none.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=65536
	Prompt string `json:"prompt,omitempty"`

	// Issue is the number of an issue to resolve, with a pull request that links it. Default: none.
	// +optional
	// +kubebuilder:validation:Minimum=1
	Issue int32 `json:"issue,omitempty"`

	// Continue begins in the agent's last conversation. Default: false.
	// +optional
	Continue bool `json:"continue,omitempty"`

	// UntilGreen gives the agent another round when its pull request's checks fail, when someone with
	// write access reviews or comments, and when it conflicts with its base. Default: false.
	// +optional
	UntilGreen bool `json:"untilGreen,omitempty"`

	// MaxRounds caps the rounds, the first among them. Raising it lets the task go on. Default: 10.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	MaxRounds int32 `json:"maxRounds,omitempty"`

	// Timeout caps the time from the first round on, such as 8h. Raising it lets the task go on. Default: 24h.
	// +optional
	// +kubebuilder:validation:Pattern=`^([0-9]{1,4}[hms]){1,3}$`
	Timeout string `json:"timeout,omitempty"`

	// StopBetweenRounds stops the sandbox whenever the agent has no round and nobody is connected. Default: false.
	// +optional
	StopBetweenRounds bool `json:"stopBetweenRounds,omitempty"`
}

// Rounds is MaxRounds, or its default.
func (t *Task) Rounds() int32 { return cmp.Or(t.MaxRounds, DefaultRounds) }

// Time is Timeout, or its default.
func (t *Task) Time() time.Duration {
	limit, _ := time.ParseDuration(t.Timeout) // The schema lets it be only absent.
	return cmp.Or(limit, DefaultTaskTimeout)
}

// WantsPullRequest reports whether the task is unfinished without one.
func (t *Task) WantsPullRequest() bool { return t.UntilGreen || t.Issue != 0 }

// TaskState is how a task stands.
//
// +kubebuilder:validation:Enum=Working;Waiting;Green;Done;Stuck;Ended
type TaskState string

// The states.
const (
	// TaskWorking means that the agent has a round.
	TaskWorking TaskState = "Working"
	// TaskWaiting means that it will go on without the user: it waits for checks, or for a limit to reset.
	TaskWaiting TaskState = "Waiting"
	// TaskGreen means that the pull request is ready for a person. A review still brings a round.
	TaskGreen TaskState = "Green"
	// TaskDone means that a task without UntilGreen has had its rounds, or that the pull request is merged.
	TaskDone TaskState = "Done"
	// TaskStuck means that it needs the user, and goes on once the cause is gone.
	TaskStuck TaskState = "Stuck"
	// TaskEnded means that its time or its rounds are spent, or that the pull request is closed.
	TaskEnded TaskState = "Ended"
)

// TaskStatus is how far the task has come.
type TaskStatus struct {
	// ID is a digest of the task.
	ID string `json:"id"`

	// State is Working, Waiting, Green, Done, Stuck (it needs you) or Ended (by a cap, or a closed pull request).
	State TaskState `json:"state"`

	// Message says why.
	Message string `json:"message"`

	// Started is when the first round was given.
	// +optional
	Started *metav1.Time `json:"started,omitempty"`

	// Round counts the rounds that were given.
	// +optional
	Round int32 `json:"round,omitempty"`

	// Run is the ID of the last round's run.
	// +optional
	Run string `json:"run,omitempty"`

	// Causes are why it was given: Start, NoPullRequest, Checks, Review, Conflict, LimitReset or Restart.
	// +optional
	// +listType=atomic
	Causes []session.Cause `json:"causes,omitempty"`

	// Notes are the keys of the reviews and comments that it is about.
	// +optional
	// +listType=atomic
	Notes []string `json:"notes,omitempty"`

	// RoundEnded is when it ended.
	// +optional
	RoundEnded *metav1.Time `json:"roundEnded,omitempty"`

	// Handled are the keys of all that has brought a round, so that nothing brings two.
	// +optional
	// +listType=atomic
	Handled []string `json:"handled,omitempty"`
}

// TaskID identifies the spec's task, or is "". A sandbox that is made again does its task again.
func (sb *AgentSandbox) TaskID() string {
	t := sb.Spec.Agent.Task
	if t == nil {
		return ""
	}
	return strings.TrimPrefix(repo.Slug("", fmt.Sprintf("%s %q %q %d", sb.UID, t.ID, t.Prompt, t.Issue)), "cage-")
}

// Progress returns the status of the spec's task, or nil if there is none or the operator has yet to see it.
func (sb *AgentSandbox) Progress() *TaskStatus {
	if t := sb.Status.Task; t != nil && t.ID == sb.TaskID() {
		return t
	}
	return nil
}

// Deadline is when the time of a task that has Progress is up. It is zero before the first round.
func (sb *AgentSandbox) Deadline() time.Time {
	if t := sb.Progress(); t != nil && t.Started != nil {
		return t.Started.UTC().Add(sb.Spec.Agent.Task.Time())
	}
	return time.Time{}
}

// OwesRound reports whether the agent has been given a round, and has yet to end it.
func (sb *AgentSandbox) OwesRound() bool {
	t := sb.Progress()
	return t != nil && t.Round > 0 && t.RoundEnded == nil && t.State != TaskEnded
}

// TaskGoesOn reports whether the sandbox has a task that will get further without its user.
func (sb *AgentSandbox) TaskGoesOn() bool {
	t := sb.Progress()
	return sb.Spec.Agent.Task != nil && !sb.Spec.Suspended && (t == nil || t.State == TaskWorking || t.State == TaskWaiting)
}
