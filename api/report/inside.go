package report

import (
	"time"

	"cage.dev/cage/api/audit"
)

// InsideHost is a name that the egress answers itself, over plain http, for
// cage-agent. A request to it is scanned like any other, and goes no further.
const InsideHost = "cage.invalid"

// The paths of InsideHost. Each takes a POST.
const (
	FactsPath = "/facts"
	// ScanPath takes any body, and does nothing but scan it.
	ScanPath = "/scan"
	// CanaryPath takes any body, and answers with a Canary.
	CanaryPath = "/canary"
	// EarlyRefusalPath takes one of the keys of EarlyRefusals, and writes its audit line.
	EarlyRefusalPath = "/refused"
)

// EarlyRefusals maps the gh commands that the wrapper stops, and that so never
// reach a sidecar, to the rules that would have refused them there.
func EarlyRefusals() map[string]string {
	return map[string]string{"api": audit.RuleGitHubNotListed, "pr merge": audit.RuleGitHubMerge, "repo delete": audit.RuleGitHubDelete}
}

// DeniedCommand is what a shim sends to EarlyRefusalPath.
const DeniedCommand = "commands.deny"

// AgentState is what the coding agent is doing.
type AgentState string

// The states.
const (
	// AgentIdle means that the agent has no task.
	AgentIdle AgentState = "Idle"
	// AgentWorking means that a run or a turn is under way.
	AgentWorking AgentState = "Working"
	// AgentAsking means that the agent has put a question to its user.
	AgentAsking AgentState = "Asking"
	// AgentWaiting means that the agent's terminal has gone quiet, and no hook has said why.
	AgentWaiting AgentState = "Waiting"
	// AgentFinished means that the last run or turn ended well.
	AgentFinished AgentState = "Finished"
	// AgentRateLimited means that the model's API has told the agent to wait.
	AgentRateLimited AgentState = "RateLimited"
	// AgentOutOfCredit means that the model's account has to be paid first.
	AgentOutOfCredit AgentState = "OutOfCredit"
	// AgentOverBudget means that the sandbox's own budget is spent.
	AgentOverBudget AgentState = "OverBudget"
	// AgentFailed means that the last run or turn ended otherwise.
	AgentFailed AgentState = "Failed"
)

// The reasons of a run or a turn that something other than the agent ended.
const (
	Interrupted       = "interrupted: the sandbox stopped, or the run was killed"
	InterruptedByUser = "interrupted by the user"
	// TimedOut is followed by the time.
	TimedOut = "timed out after "
)

// MaxWords bounds each text in the Facts.
const MaxWords = 300

// SetupState says how far the sandbox's setup has come. It is empty if there is nothing to set up.
type SetupState string

// The states.
const (
	// SetupPending means that this version of the script has not run to its end.
	SetupPending SetupState = "Pending"
	// SetupRunning means that it runs, or waits for the services.
	SetupRunning SetupState = "Running"
	// SetupSucceeded means that it ended with status 0.
	SetupSucceeded SetupState = "Succeeded"
	// SetupFailed means that it ended otherwise.
	SetupFailed SetupState = "Failed"
)

// Facts come from inside the agent's container. They are shown, never trusted.
type Facts struct {
	State AgentState `json:"state"`
	// Run is the ID of the run that State is about, if it is about one.
	Run    string `json:"run,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Turn changes with each prompt. Over says that the agent has ended its work on it.
	Turn string `json:"turn,omitempty"`
	Over bool   `json:"over,omitempty"`
	// Task is the start of that prompt, and Words are the last that the agent said.
	Task  string `json:"task,omitempty"`
	Words string `json:"words,omitempty"`
	// Round is the ID of the session's round, once the agent has ended its work on it.
	Round string `json:"round,omitempty"`
	// TakesRounds is false in a pod from before there were tasks.
	TakesRounds bool `json:"takesRounds,omitempty"`
	// Queued counts the messages that wait, and Unsure those that may not have arrived.
	Queued int32 `json:"queued,omitempty"`
	Unsure int32 `json:"unsure,omitempty"`
	// Reasons are the agent's for its requests, by ID.
	Reasons map[string]string `json:"reasons,omitempty"`
	// Idle is how long nobody has been connected, and nothing has worked.
	Idle time.Duration `json:"idle,omitempty"`
	// Uncommitted counts changed files and stashes, and Unpushed commits.
	Uncommitted int32 `json:"uncommitted"`
	Unpushed    int32 `json:"unpushed"`

	Setup SetupState `json:"setup,omitempty"`
	// Uncached says that the setup installed what a cache could have held.
	Uncached bool `json:"uncached,omitempty"`
}

// Canary says where the operator's canary is, and that the egress has just reached it.
type Canary struct {
	Address string `json:"address"`
	TCP     bool   `json:"tcp"`
	UDP     bool   `json:"udp"`
}
