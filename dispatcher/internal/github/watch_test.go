package github

import (
	"fmt"
	"net/http"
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
		must(w.gateway.OwnPullRequest(t.Context()))
	}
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
	w.gateway.look(t.Context(), own.Number, new(""))
	w.reports(t, own.Number, report.PullRequestOpen)
	w.direct(mutation("mergePullRequest", `pullRequestId: %q`, own.ID))
	w.gateway.look(t.Context(), own.Number, new(""))
	w.reports(t, own.Number, report.PullRequestMerged)
	restart()
	w.reports(t, own.Number, report.PullRequestMerged)
}

func TestWatchingSparesTheBudget(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var etag string
	for _, tt := range []struct {
		status, left int
		sent         string
		again        bool
	}{
		{http.StatusOK, 4000, "", true},
		{http.StatusNotModified, 10, "v1", true},
		{http.StatusOK, reserve, "v1", false},
		{http.StatusForbidden, 0, "v1", false},
	} {
		w.stub(apiHost+"/repos/acme/app/pulls/2", func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("Etag", "v1")
			rw.Header().Set("X-Ratelimit-Remaining", fmt.Sprint(tt.left))
			answer(tt.status, `{"state": "open"}`)(rw, r)
		})
		again := w.gateway.look(t.Context(), 2, &etag)
		if _, sent := w.drain(); again != tt.again || len(sent) != 1 || sent[0].header.Get("If-None-Match") != tt.sent {
			t.Errorf("%+v: it may ask again: %t, having sent %+v", tt, again, sent)
		}
	}
}
