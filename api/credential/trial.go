package credential

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/repo"
)

// The operator tries a credential on request, since it reaches the network as the sandboxes do.
const (
	// TryAnnotation, on a credential's Secret, holds a Trial as JSON.
	TryAnnotation = "cage.dev/try"
	// TriedAnnotation holds the Outcome of the last.
	TriedAnnotation = "cage.dev/tried"
)

// Trial asks the operator to try a credential.
type Trial struct {
	// ID tells it from the earlier ones.
	ID string `json:"id"`
	// Repo, if set and within the credential's scope, is tried too.
	Repo repo.Repo `json:"repo,omitzero"`
}

// Outcome is what came of a Trial.
type Outcome struct {
	ID string `json:"id"`
	// API is the kind of git host that answered.
	API githost.Kind `json:"api,omitempty"`
	// Lacks says what the credential cannot do.
	Lacks []string `json:"lacks,omitempty"`
	// Unknown says why it could not be tried.
	Unknown string `json:"unknown,omitempty"`
}

// TrialOf returns the last trial that was asked of a Secret, and the last outcome. One that cannot be read is none.
func TrialOf(secret *corev1.Secret) (trial Trial, outcome Outcome) {
	_ = json.Unmarshal([]byte(secret.Annotations[TryAnnotation]), &trial)
	_ = json.Unmarshal([]byte(secret.Annotations[TriedAnnotation]), &outcome)
	return trial, outcome
}
