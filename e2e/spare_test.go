//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/internal/hostapi"
)

var (
	spare     = flag.String("github", "", "run on this spare `OWNER/NAME` of the real GitHub, in an instance that reaches the internet")
	tokenFile = flag.String("github-token", "", "the `file` that has a token for it")
)

// spareRepository is the real one that the flags name, or else one on the simulated GitHub.
func spareRepository(t *testing.T) person {
	if *spare == "" {
		b, _, _ := newRepo(t).newClientRepo()
		return b.user(forge.Grant{Kind: forge.FineGrained})
	}
	b := box{T: t, Rig: shared, repo: *spare}
	token, err := os.ReadFile(*tokenFile)
	b.must(err)
	b.ok(rig.Run(b.Command(t.Context(), "up", "--driver", "local"), ""))
	return person{b, gitHubAPI, strings.TrimSpace(string(token))}
}

// TestASpareRepository is "make test-github". It leaves a closed issue and a closed pull request.
func TestASpareRepository(t *testing.T) {
	p := spareRepository(t)
	p.branch = "cage-test-" + mark()
	p.lacks(p.tryToken(p.token, p.repo), "cannot", "lacks", "could not")
	base := "R/commits/" + get[hostapi.Repository](p, "R").DefaultBranch
	before, wish, failure := get[struct{ SHA string }](p, base), mark(), mark()
	issue := p.openIssue(wish)
	p.Cleanup(func() {
		p.try(fmt.Sprint("PATCH R/issues/", issue), `{"state": "closed"}`)
		p.try("DELETE R/git/refs/heads/"+p.branch, "")
	})
	profile := filepath.Join(p.TempDir(), "pusher.yaml")
	const round = `[bash, -ec, "cat >>prompts.txt; git add .; git commit -qm Work; git push -q; gh pr view >/dev/null || gh pr create --fill"]`
	p.must(os.WriteFile(profile, []byte("{command: [bash], run: "+round+", continue: "+round+"}"), 0o644))
	p.removeLater()
	p.ok(p.cage("run", "--issue", fmt.Sprint(issue), "--until-green", "--detach", "--agent", profile))
	p.ok(p.kubectl("wait", "agentsandbox", p.name(), "--for=jsonpath={.status.task.roundEnded}", "--timeout="+waitLimit.String()))
	opened := p.object().Status.PullRequest
	if opened == nil {
		p.Fatalf("there is no pull request:\n%s", p.cage("logs", "--agent").Output())
	}

	p.setStatus(p.pull(opened.Number).Head.SHA, "failure", failure)
	p.eventually(func() error { return p.sh("git show @{upstream}:prompts.txt | grep %s", failure).Err() })
	p.setStatus(p.do("git rev-parse HEAD"), "success", "")
	p.awaitTask(v1alpha1.TaskGreen, 2, "the checks pass")
	p.contains(p.do("gh issue view %d; gh issue list; gh pr view; gh pr status; gh pr checks; gh pr diff; gh pr threads; gh run list; gh repo view", issue),
		wish, fmt.Sprint("Closes #", issue), "lint\tpass")

	for script, rule := range map[string]string{
		realGH + " pr merge --squash --admin":                                     "github.merge",
		realGH + " api -X DELETE repos/" + p.repo + "/git/refs/heads/" + p.branch: "github.delete",
		"git push origin HEAD:" + path.Base(base):                                 "git.other-ref",
	} {
		p.fails(p.sh("%s", script), rule)
	}
	p.same("the pull request", p.pull(opened.Number).State, "open")
	p.same("the default branch", get[struct{ SHA string }](p, base), before)
	failing, _ := p.verify()
	p.same("what verify finds", failing, "[]")
}
