package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/spend"
)

// AgentName names a coding agent.
//
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`
type AgentName string

// The agents that need no profile.
const (
	AgentClaude AgentName = "claude"
	AgentCodex  AgentName = "codex"
	AgentGemini AgentName = "gemini"
	AgentNone   AgentName = "none"
)

// Agent is what runs in the sandbox.
//
// +kubebuilder:validation:XValidation:rule="has(self.profile) || !has(self.name) || self.name in ['claude', 'codex', 'gemini', 'opencode', 'pi', 'copilot', 'none']",message="name must be claude, codex, gemini, opencode, pi, copilot or none, unless there is a profile"
type Agent struct {
	// Name is claude, codex, gemini, opencode, pi, copilot, none, or a name for Profile. Default: claude.
	// Live: it applies when the agent next starts.
	// +optional
	// +kubebuilder:default=claude
	Name AgentName `json:"name,omitempty"`

	// Version is that of the agent's npm package, or a tag such as latest. Default: the profile's.
	// Live: it is installed when the agent next starts.
	// +optional
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][A-Za-z0-9.+-]{0,63}$`
	Version string `json:"version,omitempty"`

	// Model is given to the agent as --model. Default: the credential's, or else the agent's own choice.
	// Live: it applies when the agent next starts.
	// +optional
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][\]\[A-Za-z0-9_./:@-]{0,255}$`
	Model string `json:"model,omitempty"`

	// Provider names the credential with which the agent calls its model. Default: the narrowest
	// that it can use, and among equals its maker's own. Live: it applies when the agent next starts.
	// +optional
	// +kubebuilder:validation:MaxLength=40
	Provider string `json:"provider,omitempty"`

	// Args are added to the agent's command. Default: none. Live: they apply when the agent next starts.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=4096
	Args []string `json:"args,omitempty"`

	// Profile describes an agent of your own. Default: the built-in profile of Name.
	// Live: it applies when the agent next starts.
	// +optional
	Profile *profile.Profile `json:"profile,omitempty"`

	// Image is the agent's container image. It needs a shell and git, and tmux for
	// "cage attach". Default: the instance's image. Applied at the next restart.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][A-Za-z0-9._:/@-]*$`
	Image string `json:"image,omitempty"`

	// StopAfterRun suspends the sandbox once the run with this ID has ended.
	// "cage run --stop-when-done" sets it, and "cage start" clears it. Default: none. Live.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	StopAfterRun string `json:"stopAfterRun,omitempty"`

	// Task is work that the cluster gives the agent, and sees through. Default: none.
	// Live: another id, prompt or issue is a new task.
	// +optional
	Task *Task `json:"task,omitempty"`
}

// Resolve returns the agent's profile, or nil for no agent.
func (a Agent) Resolve() *profile.Profile {
	if a.Profile != nil {
		return a.Profile
	}
	return profile.BuiltIn(string(a.Name))
}

// AgentStatus is what the agent's container last said of itself. It is shown, never trusted.
type AgentStatus struct {
	// State is Idle, Working, Asking, Waiting (on a terminal that has gone quiet), Finished, RateLimited, OutOfCredit, OverBudget or Failed.
	State report.AgentState `json:"state"`

	// Since is when the operator first saw this State and Turn.
	Since metav1.Time `json:"since"`

	// Run is the ID of the run that State is about, if it is about one.
	// +optional
	Run string `json:"run,omitempty"`

	// Turn changes with each prompt.
	// +optional
	Turn string `json:"turn,omitempty"`

	// Over is true once the agent has ended its work on that prompt, and will not try again by itself.
	// +optional
	Over bool `json:"over,omitempty"`

	// Task is the start of that prompt.
	// +optional
	Task string `json:"task,omitempty"`

	// Words are the last that the agent said.
	// +optional
	Words string `json:"words,omitempty"`

	// Reason says why the run or the turn failed.
	// +optional
	Reason string `json:"reason,omitempty"`

	// Until is when a rate limit ends, if the model's API has said.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`

	// Queued counts the messages that wait for the agent.
	// +optional
	Queued int32 `json:"queued,omitempty"`

	// Unsure counts the messages that may not have reached it, since the last that did.
	// +optional
	Unsure int32 `json:"unsure,omitempty"`

	// Refusals counts what the sidecars refused during that run.
	// +optional
	Refusals int64 `json:"refusals,omitempty"`

	// Used is what the models were asked for during that run.
	// +optional
	// +listType=atomic
	Used []spend.Use `json:"used,omitempty"`

	// Pushed is true if the git host accepted a push during that run.
	// +optional
	Pushed bool `json:"pushed,omitempty"`

	// Uncommitted counts changed files and stashes.
	// +optional
	Uncommitted int32 `json:"uncommitted,omitempty"`

	// Unpushed counts the commits that the git host lacks.
	// +optional
	Unpushed int32 `json:"unpushed,omitempty"`
}

// Ended reports whether the run with that ID is over.
func (s *AgentStatus) Ended(run string) bool {
	return s != nil && run != "" && s.Run == run && (s.Over || s.State == report.AgentFinished || s.State == report.AgentFailed)
}

// Stopped reports whether the sandbox is to have no pod, but for its leases.
func (sb *AgentSandbox) Stopped() bool {
	return sb.Spec.Suspended || sb.Status.Agent.Ended(sb.Spec.Agent.StopAfterRun) || sb.Asleep()
}

// Asleep reports whether the sandbox has stopped for being idle, and nothing has woken it.
func (sb *AgentSandbox) Asleep() bool {
	return !sb.Spec.Suspended && sb.Status.IdleStop != nil && sb.Status.IdleStop.Wake == sb.Spec.Wake
}

// DefaultIdleTimeout is the default of spec.idleTimeout.
const DefaultIdleTimeout = 4 * time.Hour

// IdleStop records that a sandbox has stopped for being idle.
type IdleStop struct {
	// Time is when it did.
	Time metav1.Time `json:"time"`
	// Wake is what spec.wake was then.
	Wake int64 `json:"wake"`
}

// Commands are rails for the agent's commands.
type Commands struct {
	// Deny lists commands by their first words, such as "npm publish". They are refused when the agent, or a script, runs
	// them by name. That guards against accidents, and is no boundary. Default: none. Applied at the next restart.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=256
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9_][A-Za-z0-9_.+-]*( [A-Za-z0-9_@%+=:,./-]+)*$`
	Deny []string `json:"deny,omitempty"`
}

// BudgetSpent says why the sandbox may call no model now, or is "". until is set if that ends with the day.
func (sb *AgentSandbox) BudgetSpent(now time.Time) (why string, until time.Time) {
	return sb.Spec.Budget.Spent(sb.Status.Usage, sb.Spec.Prices, now)
}
