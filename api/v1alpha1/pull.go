package v1alpha1

import "cage.dev/cage/api/report"

// PullRequest is a pull request on the git host.
type PullRequest struct {
	// Number is its number in the repository.
	Number int64 `json:"number"`
	// URL is its page.
	URL string `json:"url"`

	// State is Open, Merged or Closed.
	// +optional
	State report.PullRequestState `json:"state,omitempty"`

	// Checks sums up those of its last commit: Pending, Passing or Failing. It is absent if there are none.
	// +optional
	Checks report.Checks `json:"checks,omitempty"`

	// Review sums up the verdicts of people with write access: Approved or ChangesRequested.
	// +optional
	Review report.Verdict `json:"review,omitempty"`

	// Conflicts is true while it does not merge into its base.
	// +optional
	Conflicts bool `json:"conflicts,omitempty"`

	// Trouble says why the git host cannot be asked about it now. The other fields are the last that were known.
	// +optional
	Trouble string `json:"trouble,omitempty"`
}
