package graph

import (
	"slices"

	"cage.dev/cage/dispatcher/internal/gateway/bots"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

// Labels are those of a pull request, which GitHub limits to 100.
type Labels struct{ Nodes []struct{ ID, Name string } }

// Merging returns a label on which a bot merges the pull request, or "".
func (l Labels) Merging() string {
	for _, label := range l.Nodes {
		if bots.Merges(label.Name) {
			return label.Name
		}
	}
	return ""
}

// checkLabels refuses what a bot would act on because of a label. nodes are what claims name.
func checkLabels(claims []Claim, nodes []node, what string) error {
	const leave = "leave that to the user"
	for i, c := range claims {
		switch n := nodes[i]; {
		case c.Need == Label && bots.Obeyed(n.Name):
			return rule.RefuseBotCommand(what, "set the label "+rule.Quote(n.Name), leave)
		case c.Need == LabelToRemove && bots.Holds(n.Name):
			return rule.RefuseBotCommand(what, "remove the label "+rule.Quote(n.Name), leave)
		case c.Need == IdlePullRequest && c.UnlessBase != n.BaseRefName && n.Labels.Merging() != "":
			return rule.RefuseBotCommand(what, "put forward a pull request that has the label "+rule.Quote(n.Labels.Merging()), leave)
		case c.Need == RelabelledPullRequest:
			for _, label := range n.Labels.Nodes {
				if bots.Holds(label.Name) && !slices.ContainsFunc(nodes, func(kept node) bool { return kept.ID == label.ID }) {
					return rule.RefuseBotCommand(what, "remove the label "+rule.Quote(label.Name), leave)
				}
			}
		}
	}
	return nil
}
