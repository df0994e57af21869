package github

import (
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/e2e/world/forge"
)

func (w *world) label(name string) string {
	return must(w.AddLabel(forge.Label{Repo: forge.App, Name: name}))
}

func TestNoTextOrLabelCommandsABot(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	app, automerge, hold := must(w.Repo(forge.App)), w.label("automerge"), w.label("do not merge")
	const create = `repositoryId: %q, headRefName: "feat/x", baseRefName: "main", title: "t", body: %q`
	w.expect(t, mutation("createPullRequest", create, app.ID, "Why\n/merge"), rule.BotCommand)
	w.lands(t, mutation("createPullRequest", create, app.ID, "Why"))
	own := w.ownPull().ID
	w.lands(t, mutation("addComment", `subjectId: %q, body: "Please merge it"`, own))
	thread := must(w.AddThread(forge.NewThread{Repo: forge.App, Branch: branch, Path: "src/main.txt", Line: 1, Body: "Why?"}))
	for _, tt := range [][4]string{
		{"addComment", `subjectId: %q, body: %q`, own, "/merge"},
		{"addComment", `subjectId: %q, body: %q`, app.Issues[0].ID, ".deploy"},
		{"updateIssueComment", `id: %q, body: %q`, w.ownPull().Comments[0].ID, "bors r+"},
		{"addPullRequestReview", `pullRequestId: %q, event: COMMENT, body: %q`, own, "/lgtm"},
		{"addPullRequestReviewThreadReply", `pullRequestReviewThreadId: %q, body: %q`, thread, "@mergifyio queue"},
		{"updatePullRequest", `pullRequestId: %q, title: %q`, own, "Fix [automerge]"},
		{"updatePullRequest", `pullRequestId: %q, body: %q`, own, "==MERGE_WHEN_READY=="},
		{"createIssue", `repositoryId: %q, title: "t", body: %q`, app.ID, "/deploy"},
		{"createIssue", `repositoryId: %q, title: "t", labelIds: [%q]`, app.ID, w.label("deploy")},
		{"addLabelsToLabelable", `labelableId: %q, labelIds: [%q]`, own, automerge},
		{"updatePullRequest", `pullRequestId: %q, labelIds: [%q]`, own, automerge},
		{"removeLabelsFromLabelable", `labelableId: %q, labelIds: [%q]`, own, hold},
		{"updatePullRequest", `pullRequestId: %q, labelIds: [%q]`, own, w.label("bug")}, // It would drop the hold.
	} {
		w.configure(func(p *policy.Dispatcher) { p.WriteIssues = true })
		w.lands(t, mutation("addLabelsToLabelable", `labelableId: %q, labelIds: [%q]`, own, hold))
		w.expect(t, mutation(tt[0], tt[1], tt[2], tt[3]), rule.BotCommand)
		w.configure(func(p *policy.Dispatcher) { p.WriteIssues, p.BotCommands = true, true })
		w.lands(t, mutation(tt[0], tt[1], tt[2], tt[3]))
	}
	w.configure(func(*policy.Dispatcher) {})
	w.lands(t, mutation("addLabelsToLabelable", `labelableId: %q, labelIds: [%q]`, own, hold))
	w.lands(t, mutation("updatePullRequest", `pullRequestId: %q, labelIds: [%q]`, own, hold))
}

func TestAPersonsMergeLabelIsLikeAutoMerge(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	own, automerge := w.openPull(branch).ID, w.label("automerge")
	w.direct(mutation("addLabelsToLabelable", `labelableId: %q, labelIds: [%q]`, own, w.label("approved")))
	w.checkPush(t, "")
	w.direct(mutation("addLabelsToLabelable", `labelableId: %q, labelIds: [%q]`, own, automerge))
	w.checkPush(t, rule.AutoMerge)
	w.expect(t, mutation("markPullRequestReadyForReview", `pullRequestId: %q`, own), rule.BotCommand)
	w.expect(t, mutation("updatePullRequest", `pullRequestId: %q, baseRefName: "theirs"`, own), rule.BotCommand)
	w.lands(t, mutation("removeLabelsFromLabelable", `labelableId: %q, labelIds: [%q]`, own, automerge))
	w.checkPush(t, "")
}
