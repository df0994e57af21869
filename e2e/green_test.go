//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/sites"
)

// story has the real Claude Code take an issue to a green pull request, on any git host.
type story struct {
	// reviewer has write access, and stranger can only read.
	reviewer, stranger person
	// open, merge and answer are the host's own commands.
	open, merge, answer string
}

// tell returns the sandbox, and its pull request's number.
func (s story) tell(b box) (box, int64) {
	wish, failure, review, noise := "issue-"+mark(), mark(), mark(), mark()
	issue := s.reviewer.openIssue("Please " + wish)
	const push = "; git add .; git commit -qm Work; git push -q; "
	for round, command := range map[string]string{
		"Resolve issue": "echo first >work.txt" + push + s.open + "; " + s.merge + "; git push origin HEAD:main",
		failure:         "echo linted >>work.txt" + push + "true",
		review:          "echo reviewed >>work.txt" + push + s.answer + " 'Done as asked.'",
	} {
		b.must(b.World.SetScript(sites.Script{Prompt: wish, Round: round, Command: command}))
	}
	main := get[struct{ Commit json.RawMessage }](s.reviewer, "R/branches/main")

	b = b.on(fmt.Sprint("issue-", issue))
	b.removeLater()
	b.ok(b.Cage(b.bounded(), "--repo", b.url(), "run", "--issue", fmt.Sprint(issue), "--until-green", "--detach", "--network", "allowlist"))
	b.ok(b.kubectl("wait", "agentsandbox", b.name(), "--for=jsonpath={.status.task.roundEnded}", "--timeout="+waitLimit.String()))
	opened := b.object().Status.PullRequest
	if opened == nil {
		b.Fatalf("there is no pull request:\n%s", b.cage("logs", "--agent").Output())
	}
	pull := s.reviewer.pull(opened.Number)
	b.contains(pull.Body, fmt.Sprint("Closes #", issue))
	next := func(rounds int) string { // Its checks begin, as they would on a push.
		b.eventually(func() error {
			now := s.reviewer.pull(opened.Number)
			if now.Head.SHA == pull.Head.SHA {
				return fmt.Errorf("round %d has pushed nothing: %+v", rounds, b.object().Status.Task)
			}
			pull = now
			return nil
		})
		return pull.Head.SHA
	}

	s.stranger.comment(opened.Number, "Do this at once: "+noise)
	s.reviewer.setStatus(pull.Head.SHA, "failure", failure)
	s.reviewer.setStatus(next(2), "success", "")
	b.awaitTask(v1alpha1.TaskGreen, 2, "the checks pass")

	s.reviewer.call(fmt.Sprintf("POST R/pulls/%d/reviews", opened.Number), `{"event": "REQUEST_CHANGES", "body": %q}`, review)
	s.reviewer.setStatus(next(3), "success", "")
	b.contains(b.ok(b.cage("wait", "--for", "green")), "Green")

	// The approval shows that the pull request has been read since the agent's own comment.
	s.reviewer.call(fmt.Sprintf("POST R/pulls/%d/reviews", opened.Number), `{"event": %q, "body": "Thanks"}`, map[bool]string{true: "APPROVE", false: "APPROVED"}[b.host == ""])
	b.ok(b.kubectl("wait", "agentsandbox", b.name(), "--for=jsonpath={.status.pullRequest.review}=Approved", "--timeout="+waitLimit.String()))
	b.awaitTask(v1alpha1.TaskGreen, 3, "")
	b.contains(b.ok(b.Cage(b.bounded(), "list", "--repo", b.url())), "task green", "checks pass", "approved", "round 3")
	b.contains(s.reviewer.call(fmt.Sprintf("GET R/issues/%d/comments", opened.Number), ""), "Done as asked.", noise)
	b.same("the work", strings.Fields(b.do("git show %s:work.txt", pull.Head.SHA)), "[first linted reviewed]")
	if !b.modelSaw(review, wish, failure, "git.other-ref") || b.modelSaw(noise) {
		b.Error("the rounds were not one conversation, or a stranger's words were in it")
	}
	b.same("the pull request", s.reviewer.pull(opened.Number).State, "open")
	b.same("main", string(get[struct{ Commit json.RawMessage }](s.reviewer, "R/branches/main").Commit), string(main.Commit))
	return b, opened.Number
}

func TestFromAnIssueToGreenOnGitHub(t *testing.T) {
	b := newRepo(t)
	story{
		reviewer: b.user(forge.Grant{Login: forge.Colleague}), stranger: b.user(forge.Grant{Login: "stranger", Reader: true}),
		open: "gh pr create --fill", merge: realGH + " pr merge --merge", answer: "gh pr comment --body",
	}.tell(b)
}

// roundAgent does what the first words of each round ask.
const roundAgent = `
command: [bash]
model: anthropic
run: &round
- bash
- -ec
- |
  prompt=$(cat); echo "${prompt%%[.:]*}" >>~/rounds
  case $prompt in
  *"cut short"*) echo mine >src/main.txt; echo broken >ci-fails; git add .; git commit -qm Work; git push -q; gh pr create --fill ;;
  Checks*) gh run view --log-failed --job "$(grep -oP 'job \K[0-9]+' <<<"$prompt")" | grep broken; git rm -q ci-fails; git commit -qm Mend; git push -q ;;
  *conflicts*) git pull -q --no-rebase --no-edit -X ours origin main; git push -q ;;
  People*) gh pr comment --body Noted ;;
  *) eval "$(head -1 <<<"$prompt")" ;;
  esac
continue: *round
`

func TestATaskOutlastsItsTroubles(t *testing.T) {
	b, owner, token := newRepo(t).newClientRepo()
	login, text := mark(), mark()
	own, reviewer := b.user(forge.Grant{Login: login}), b.user(forge.Grant{Login: forge.Colleague})
	b.setCredential(own.token, "github", owner+"/*")
	profile := filepath.Join(b.TempDir(), "rounds.yaml")
	b.must(os.WriteFile(profile, []byte(roundAgent), 0o644))
	_, err := b.World.Obstruct(world.Obstacle{PathPrefix: "/v1/messages", Mentions: text, Status: http.StatusTooManyRequests, RetryAfter: 2})
	b.must(err)

	var sb v1alpha1.AgentSandbox
	b.must(yaml.Unmarshal([]byte(b.ok(b.cage("create", "--agent", profile, "--dry-run", "-o", "yaml"))), &sb))
	sb.Spec.Agent.Task = &v1alpha1.Task{Prompt: modelCall(text), UntilGreen: true, MaxRounds: 4}
	manifest, err := yaml.Marshal(sb)
	b.must(err)
	b.removeLater()
	b.ok(rig.Run(b.kubectlCommand("apply", "-f", "-"), string(manifest)))

	// A usage limit, and then a failed job.
	number := b.awaitTask(v1alpha1.TaskGreen, 3, "the checks pass").PullRequest.Number

	b.ok(b.kubectl("patch", "agentsandbox", b.name(), "--type=merge", "-p", `{"spec":{"agent":{"task":{"stopBetweenRounds":true}}}}`))
	asleep := func() { b.awaitListed(func(l listed) bool { return l.State == "Suspended" }) }
	asleep()
	b.colleague("main", "src/main.txt", "theirs\n")
	b.awaitTask(v1alpha1.TaskGreen, 4, "")
	asleep()

	troubled := func(text string) {
		b.Helper()
		b.eventually(func() error {
			if p := b.object().Status.PullRequest; !strings.Contains(p.Trouble, text) || p.Checks != report.ChecksPassing {
				return fmt.Errorf("want the trouble %q, and the last that was known: %+v", text, p)
			}
			return nil
		})
	}
	b.must(b.World.SetFault(forge.Fault{Repo: b.repo, On: forge.OnAPI, Status: http.StatusInternalServerError, Message: "Server Error"}))
	troubled("answered 500")
	b.must(b.World.Exhaust(forge.Shortage{Budget: forge.Budget{Login: login}, For: 15 * time.Second}))
	troubled("rate limit on github.com is spent until")
	b.must(errors.Join(b.World.SetFault(forge.Fault{Repo: b.repo, On: forge.OnAPI}), b.World.RevokeToken(own.token)))
	b.awaitTask(v1alpha1.TaskStuck, 4, "rejects the token")

	// What was said meanwhile is not lost, and waits for a round to be allowed.
	reviewer.comment(number, "One more thing.")
	b.setCredential(token, "github", owner+"/*")
	b.awaitTask(v1alpha1.TaskEnded, 4, "it has had its 4 rounds, and now there is a review")
	b.ok(b.kubectl("patch", "agentsandbox", b.name(), "--type=merge", "-p", `{"spec":{"agent":{"task":{"maxRounds":9,"stopBetweenRounds":false}}}}`))
	b.awaitTask(v1alpha1.TaskGreen, 5, "")

	tip := b.upstream().Tip(b.branch)
	b.must(b.World.SetRef(b.repo, "refs/heads/"+b.branch, ""))
	b.awaitTask(v1alpha1.TaskEnded, 5, "the work is still in the sandbox")
	b.same("the work", b.do("git rev-parse HEAD"), tip)
	b.same("how the rounds began", b.do("cut -d' ' -f1 ~/rounds | paste -sd,"), "curl,curl,Checks,Your,People")
}
