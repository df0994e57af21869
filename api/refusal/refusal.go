// Package refusal is the one shape in which cage says no.
package refusal

import (
	"fmt"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/plain"
)

// RuleHeader carries the rule's name on every refused HTTP request.
const RuleHeader = "X-Cage-Rule"

// Error is a refusal. Its reader is usually an agent, so Hint offers a
// permitted next step, never a way round. No field may hold a secret.
type Error struct {
	// Rule is the stable name that the audit line also carries.
	Rule string
	// What completes "refused ...".
	What string
	Why  string
	Hint string
	// Findings and Grants go into the audit record.
	Findings []audit.Finding
	Grants   []approval.Grant
	// Asked are the requests that the user now has for it.
	Asked []audit.Request
}

// Error is the refusal on one line, for places that take only one.
func (e *Error) Error() string {
	line := fmt.Sprintf("cage: refused %s (rule %s): %s", e.What, e.Rule, e.Why)
	if e.Hint != "" {
		line += "; hint: " + e.Hint
	}
	return plain.Line(line)
}

// Text is the refusal as lines for a terminal or an HTTP body.
func (e *Error) Text() string {
	text := fmt.Sprintf("cage: refused %s (rule %s)\ncage: %s\n", plain.Line(e.What), e.Rule, plain.Line(e.Why))
	if e.Hint != "" {
		text += "cage: hint: " + plain.Line(e.Hint) + "\n"
	}
	if len(e.Asked) > 0 {
		text += "cage: the user is being asked; to give your reason and wait for the answer, run: " + approval.Program
		for _, request := range e.Asked {
			text += " " + approval.ShortID(request.Grant.ID())
		}
		text += " --reason TEXT\n"
	}
	return text
}
