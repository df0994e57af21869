package report

// PullRequest is the sandbox's own pull request.
type PullRequest struct {
	Number int              `json:"number"`
	URL    string           `json:"url"`
	State  PullRequestState `json:"state,omitempty"`
}

// PullRequestState says what has become of a pull request.
//
// +kubebuilder:validation:Enum=Open;Merged;Closed
type PullRequestState string

// The states.
const (
	PullRequestOpen   PullRequestState = "Open"
	PullRequestMerged PullRequestState = "Merged"
	PullRequestClosed PullRequestState = "Closed"
)

// Checks is the outcome of one check, or of several.
//
// +kubebuilder:validation:Enum=Pending;Passing;Failing
type Checks string

// The outcomes.
const (
	ChecksPending Checks = "Pending"
	ChecksPassing Checks = "Passing"
	ChecksFailing Checks = "Failing"
)

// Verdict is a reviewer's. A mere comment has none.
//
// +kubebuilder:validation:Enum=Approved;ChangesRequested
type Verdict string

// The verdicts.
const (
	Approved         Verdict = "Approved"
	ChangesRequested Verdict = "ChangesRequested"
)
