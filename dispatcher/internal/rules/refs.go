package rules

import (
	"fmt"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/wire"
)

// DecideUpdates lets a sandbox move its own branch and nothing else. It returns
// nil, or a refusal for every update: a push lands whole or not at all. What is
// left empty, because a ref's name may hold a secret.
func DecideUpdates(branch string, updates []wire.Update) []refusal.Error {
	refusals := make([]refusal.Error, len(updates))
	for i, u := range updates {
		switch {
		case u.Ref != wire.Heads+branch:
			refusals[i] = refusal.Error{
				Rule: OtherRef, Why: fmt.Sprintf("this sandbox can push only to branch %q", branch),
				Hint: "push to that branch, then open a pull request",
			}
		case u.New == wire.Zero:
			refusals[i] = refusal.Error{
				Rule: DeleteRef, Why: "a sandbox cannot delete a branch",
				Hint: "leave it for the user to delete",
			}
		case len(updates) > 1:
			refusals[i] = refusal.Error{
				Rule: AllOrNothing, Why: "the same push names other refs, so nothing moved",
				Hint: "push this branch alone, with --no-follow-tags",
			}
		default:
			return nil
		}
	}
	return refusals
}
