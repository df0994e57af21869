package reconciler

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
)

// writeRequests merges the sidecars' latest requests into the status, which outlives them, and judges each.
func (o observation) writeRequests(sb *v1alpha1.AgentSandbox) {
	if o.verdict == nil {
		return
	}
	list, again := sb.Status.Requests, map[string]bool{}
	if o.report != nil {
		for _, seen := range slices.Concat(o.report.Egress.Requests, o.report.Dispatcher.Requests) {
			id, last := seen.Grant.ID(), metav1.NewMicroTime(seen.Last.Truncate(time.Microsecond))
			i := slices.IndexFunc(list, func(r v1alpha1.Request) bool { return r.ID == id })
			if i < 0 {
				i, list = len(list), append(list, v1alpha1.Request{ID: id, Grant: seen.Grant})
			}
			if again[id] = again[id] || last.After(list[i].Last.Time); last.After(list[i].Last.Time) {
				list[i].Last, list[i].Detail = last, plain.Clip(seen.Detail, report.MaxWords)
			}
		}
	}
	slices.SortFunc(list, func(a, b v1alpha1.Request) int { return cmp.Or(a.Last.Compare(b.Last.Time), cmp.Compare(a.ID, b.ID)) })
	list = list[max(len(list)-approval.MaxRequests, 0):]
	for i := range list {
		r := &list[i]
		r.AgentsReason = cmp.Or(plain.Clip(o.facts().Reasons[r.ID], report.MaxWords), r.AgentsReason)
		state := o.verdict(r.Grant)
		switch {
		case state == approval.Allowed && o.pod != nil && o.enforced.Status != metav1.ConditionTrue: // The agent would try too soon.
			state = cmp.Or(r.State, approval.Pending)
		case state == approval.Pending && r.State != approval.Pending && !again[r.ID]:
			state = approval.Expired
		}
		if state != r.State {
			r.State, r.Since = state, metav1.Now().Rfc3339Copy()
		}
	}
	sb.Status.Requests = list
}

// answersIn is the part of the requests that the agent is told.
func answersIn(sb *v1alpha1.AgentSandbox) map[string]approval.State {
	answers := map[string]approval.State{}
	for _, r := range sb.Status.Requests {
		answers[r.ID] = r.State
	}
	return answers
}
