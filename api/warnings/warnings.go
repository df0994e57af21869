// Package warnings finds the cause of a wait among Kubernetes' events.
package warnings

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
)

// About selects the warnings about one object.
func About(uid types.UID) fields.Set {
	return fields.Set{"involvedObject.uid": string(uid), "type": corev1.EventTypeWarning}
}

// Latest returns the reason and message of the last event, or "". It passes
// over the scheduler's, which every pod gets while its volumes are being made.
func Latest(events []corev1.Event) string {
	var text string
	var latest time.Time
	for _, e := range events {
		at := e.LastTimestamp.Time
		if at.IsZero() {
			at = e.CreationTimestamp.Time
		}
		if e.Reason != "FailedScheduling" && !at.Before(latest) {
			text, latest = e.Reason+": "+e.Message, at
		}
	}
	return text
}
