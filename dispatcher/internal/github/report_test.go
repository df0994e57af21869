package github

import (
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/e2e/world/forge"
)

func (w *world) reports(t *testing.T, number int, state report.PullRequestState) {
	t.Helper()
	var got report.PullRequest
	if last := w.gateway.LastPullRequest(); last != nil {
		got = *last
	}
	if got.Number != number || got.State != state {
		t.Errorf("the report has %+v, want number %d, %s", got, number, state)
	}
}

func TestWhatBecameOfThePullRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	restart := func() {
		w.configure(func(*policy.Dispatcher) {})
		must(w.gateway.AskAboutBranch(t.Context()))
	}
	w.openForkPull()
	earlier := w.openPull(branch)
	w.direct(mutation("closePullRequest", `pullRequestId: %q`, earlier.ID))
	restart()
	w.reports(t, 0, "") // It is from before this sandbox.
	w.memory.Pushed = func(commit string) bool { return commit == must(w.Repo(forge.App)).Tip(branch) }
	restart()
	w.reports(t, earlier.Number, report.PullRequestClosed)

	w.memory.Pushed = func(string) bool { return false }
	own := w.openPull(branch)
	restart()
	w.lands(t, mutation("closePullRequest", `pullRequestId: %q`, own.ID))
	w.reports(t, own.Number, report.PullRequestClosed)
	w.lands(t, mutation("reopenPullRequest", `pullRequestId: %q`, own.ID))
	w.reports(t, own.Number, report.PullRequestOpen)
	w.direct(mutation("mergePullRequest", `pullRequestId: %q`, own.ID))
	restart()
	w.reports(t, own.Number, report.PullRequestMerged)
}
