package bots_test

import (
	"testing"

	"cage.dev/cage/dispatcher/internal/gateway/bots"
)

func TestCommand(t *testing.T) {
	for want, texts := range map[bool][]string{
		true: {
			"/merge", "/lgtm", "/approve no-issue", "Done.\r\n/LGTM\r\n", "```\n/merge\n```", "  /deploy production", "/deploy-staging", "/\u200bmerge", "\uff0fmerge",
			"/hold cancel", "/unhold", "/remove-label do-not-merge", "/label tide/merge", "/override ci/test", "/ok-to-test", "/integrate", "/fast-forward",
			"/trunk merge", "/aviator merge", "/auto-merge", "/shipit", ".deploy", ".deploy to production", ".noop", "!deploy", "/release",
			"bors r+", "Bors merge", "bors: r=maria", "bors d+", "bors p=1 r+", "Thanks! @bors r+ rollup", "@bors: try", "@Mergifyio queue", "@mergify\tmerge",
			"@dependabot squash and merge", "@pytorchbot merge -f 'urgent'", "@rultor please merge", "@claude merge this",
			"atlantis apply", "atlantis plan -d .", "run apply -p app", "digger apply", "terrateam apply",
			"Fine ==MERGE_WHEN_READY== now", "Fix the retry [automerge]", "LGTM", ":shipit:", "👍",
		},
		false: {
			"", "Ready for review.", "This makes the merge step faster, and we can deploy it on Monday.", "@maria please merge when you like",
			"/usr/bin/merge is missing", "/deploy/app.yaml has the change", "The route `/deploy` answers 500.", "`/merge`", ".release.yml is new",
			"/retest", "/hold", "/cc @maria", "/tmp is full", "./deploy.sh runs it", "@dependabot rebase", "We use bors to merge.", "run apply twice to see it",
			"Run the tests:\n\n    terraform apply\n", "LGTM from the linter, but see below", "- [x] merge main", "... and merge it",
		},
	} {
		for _, text := range texts {
			if got := bots.Command(text); (got != "") != want {
				t.Errorf("Command(%q) = %q", text, got)
			}
		}
	}
}

func TestLabels(t *testing.T) {
	type meaning struct{ obeyed, merges, holds bool }
	for want, labels := range map[meaning][]string{
		{obeyed: true, merges: true}: {
			"automerge", "Auto-Merge", "pr: automerge", "🚀 merge when ready", "merge-queue", "mergequeue", "ready-to-merge", "merge", "ship it!", "autosubmit", "commit-queue",
		},
		{obeyed: true}: {"lgtm", "approved", "deploy", "deploy:staging", "deploy-preview", "ok-to-test", "safe to test", "hotfix", "release", "backport 1.2"},
		{holds: true}:  {"do not merge", "do-not-merge/hold", "DO NOT AUTO-MERGE", "don't merge", "on hold", "WIP", "blocked", "not ready to merge"},
		{}:             {"bug", "enhancement", "documentation", "merge conflict", "area/deploy", "release-note", "needs review", "queue-worker", "emergency"},
	} {
		for _, label := range labels {
			if got := (meaning{bots.Obeyed(label), bots.Merges(label), bots.Holds(label)}); got != want {
				t.Errorf("%q is %+v, want %+v", label, got, want)
			}
		}
	}
}
