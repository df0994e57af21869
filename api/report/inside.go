package report

import "cage.dev/cage/api/audit"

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

// AgentState is what the coding agent is doing.
type AgentState string

// The states.
const (
	// AgentIdle means that no agent runs, and none has ended a run since one last ran on a terminal.
	AgentIdle AgentState = "Idle"
	// AgentWorking means that a run is under way, or that the agent's terminal is changing.
	AgentWorking AgentState = "Working"
	// AgentWaiting means that the agent runs on a terminal that has gone quiet.
	AgentWaiting AgentState = "Waiting"
	// AgentFinished means that the last run ended with status 0.
	AgentFinished AgentState = "Finished"
	// AgentFailed means that it ended otherwise.
	AgentFailed AgentState = "Failed"
)

// Interrupted is the reason of a run that something other than the agent ended.
const Interrupted = "interrupted: the sandbox stopped, or the run was killed"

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
