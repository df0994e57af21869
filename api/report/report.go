// Package report is what the sidecars tell the operator on the status port.
//
// The egress serves it over TLS, with a certificate for ServerName from the
// sandbox's CA, to a client that sends the policy's status token as a bearer
// token. It gets the dispatcher's part from Path on layout.ReportSocket.
package report

import (
	"time"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/spend"
)

const Version = 1

const (
	// ServerName is the name in the status port's certificate.
	ServerName = "status.cage.invalid"
	// Path serves the report as JSON.
	Path = "/report"
	// ChangesPath sends a line whenever the report has news of the agent, for as long as the operator listens.
	ChangesPath = "/changes"
)

// Report is the state of both sidecars.
type Report struct {
	Version int     `json:"version"`
	Egress  Sidecar `json:"egress"`
	// Dispatcher is nil while the dispatcher does not answer.
	Dispatcher *Dispatcher `json:"dispatcher,omitempty"`
	// Allowance is nil unless the mode is RestrictWrites.
	Allowance *Allowance `json:"allowance,omitempty"`
	// Facts is nil until cage-agent has sent some.
	Facts *Facts `json:"facts,omitempty"`
	// Model is nil unless the model's API turned the last call away.
	Model *ModelTrouble `json:"model,omitempty"`
	// Usage is nil in a pod from before it was counted.
	Usage *spend.Usage `json:"usage,omitempty"`
	// Counters is nil in a pod from before they were reported.
	Counters *Counters `json:"counters,omitempty"`
}

// ModelTrouble is why a model's API turned a call away.
type ModelTrouble struct {
	// State is AgentRateLimited, AgentOutOfCredit, AgentOverBudget or AgentFailed.
	State AgentState `json:"state"`
	// Reason is set where the cause is cage's own. AgentFailed without one is a key that was rejected.
	Reason string `json:"reason,omitempty"`
	// Until is when the API said to try again, if it did.
	Until time.Time `json:"until,omitzero"`
}

// Counters are the egress's figures since it started.
type Counters struct {
	Decisions []Decisions `json:"decisions,omitempty"`
	// HandedOver counts requests to the dispatcher, and Failures those whose origin failed.
	HandedOver int64 `json:"handedOver"`
	Failures   int64 `json:"failures"`
	// These three are present values.
	Connections int    `json:"connections"`
	Goroutines  int    `json:"goroutines"`
	MemoryBytes uint64 `json:"memoryBytes"`
}

// Decisions counts the audit lines of one kind. Both names are constants of cage's own.
type Decisions struct {
	Rule    string `json:"rule"`
	Verdict string `json:"verdict"`
	Count   int64  `json:"count"`
}

// Allowance counts the bytes that reads of unlisted hosts have sent, and may.
type Allowance struct {
	Spent int64 `json:"spent"`
	Limit int64 `json:"limit"`
}

// Sidecar is what both sidecars report.
type Sidecar struct {
	// PolicyDigest is policy.Digest of the file that was read last.
	PolicyDigest string `json:"policyDigest"`
	// PolicyError says why that file was rejected. While it is set, the sidecar refuses everything.
	PolicyError string `json:"policyError,omitempty"`
	// Refusals counts the refusals on record when the sidecar started, and those since.
	Refusals int64 `json:"refusals"`
	// Shortages has at most one entry for each resource. Only the egress has any.
	Shortages []Shortage `json:"shortages,omitempty"`
	// Requests are the latest refusals that the user could lift.
	Requests []audit.Request `json:"requests,omitempty"`
}

// Dispatcher is the dispatcher's part of a Report.
type Dispatcher struct {
	Sidecar
	// Repository was observed under the policy that PolicyDigest names.
	Repository  Repository   `json:"repository"`
	LastPush    *Push        `json:"lastPush,omitempty"`
	PullRequest *PullRequest `json:"pullRequest,omitempty"`
}

// Access is the outcome of asking the git host for the repository's refs.
type Access string

// The outcomes. The empty Access means that no answer has come yet.
const (
	// Reachable means that the repository can be read.
	Reachable Access = "Reachable"
	// CredentialMissing means that the git host wants a token and the sandbox has none.
	CredentialMissing Access = "CredentialMissing"
	// CredentialRejected means that the git host refused the token.
	CredentialRejected Access = "CredentialRejected"
	// RepositoryNotFound means that the token sees no such repository.
	RepositoryNotFound Access = "RepositoryNotFound"
	// DefaultBranch means that the sandbox's branch is the repository's default.
	DefaultBranch Access = "DefaultBranch"
	// AwaitingSeed means that a repository with no git host has yet to get its history.
	AwaitingSeed Access = "AwaitingSeed"
	// ForgeUnreachable means that DNS, the network, TLS or the git host itself failed.
	ForgeUnreachable Access = "ForgeUnreachable"
)

// Repository says whether the sandbox can work on its repository.
type Repository struct {
	Access Access `json:"access,omitempty"`
	// Message gives the cause, for any Access but Reachable.
	Message       string `json:"message,omitempty"`
	DefaultBranch string `json:"defaultBranch,omitempty"`
	// Lacks says what the token cannot do, of all that the sandbox may.
	Lacks []string `json:"lacks,omitempty"`
}

// Push is a push that upstream accepted.
type Push struct {
	Commit string    `json:"commit"`
	Time   time.Time `json:"time"`
}
