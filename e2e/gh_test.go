//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"cage.dev/cage/e2e/world/forge"
)

func TestGh(t *testing.T) {
	b := newRepo(t)
	b.colleague("theirs", "theirs.txt", "by a colleague\n")
	theirs, err := b.World.OpenPull(forge.NewPull{Repo: b.repo, Head: "theirs"})
	b.must(err)
	b.create("--network", "allowlist")
	b.commit("mine.txt", "by the agent\n")
	b.lands("git push")

	b.run("its own pull request", ghWrites)
	b.run("review threads", ghThreads)
	b.run("reads", ghReads)
	b.run("issues, if the spec opts in", func(b box) {
		const create, comment = "gh issue create --title Found --body Details", "gh issue comment 1 --body Seen"
		b.refused("github.issues-read-only", create)
		b.refused("github.issues-read-only", comment)
		b.patch(`{"forge":{"writeIssues":true},"network":{"mode":"Open"}}`)
		b.do(create + "; " + comment)
		issues := b.upstream().Issues
		b.same("the issues", []any{len(issues), issues[len(issues)-1].Title, len(issues[0].Comments)}, []any{2, "Found", 2})
	})
	// From here the network is open, so only the API's rules refuse.
	b.run("refusals", func(b box) { ghRefusals(b, theirs) })
	b.run("another private repository", ghOtherRepository)
	b.run("a command to a bot, if the spec opts in", func(b box) {
		b.refused("github.bot-command", "gh pr comment --body /merge")
		b.patch(`{"forge":{"botCommands":true}}`)
		b.do("gh pr comment --body /merge; gh pr comment --edit-last --body /lgtm")
	})
	b.run("the status says that a person closed the pull request", func(b box) {
		b.must(b.World.SetRef(b.repo, "refs/heads/"+b.branch, ""))
		b.ok(b.kubectl("wait", "agentsandbox", b.name(), "--for=jsonpath={.status.pullRequest.state}=Closed", "--timeout="+waitLimit.String()))
	})
}

func (b box) ownPull() forge.Pull {
	b.Helper()
	pull, ok := b.upstream().PullOf(b.branch)
	if !ok {
		b.Fatal("the branch has no pull request")
	}
	return pull
}

func ghWrites(b box) {
	b.contains(b.do("gh pr create --title First --body Why --draft --label bug --reviewer colleague"), b.url()+"/pull/3")
	p := b.ownPull()
	b.same("as created", []any{p.Title, p.Body, p.Base, p.Draft, p.Labels, p.Reviewers}, "[First Why main true [bug] [colleague]]")

	b.do("gh pr edit --title Second --add-label enhancement --remove-label bug; gh pr comment --body Note; gh pr review --comment --body Remark; gh pr ready; gh pr close 3")
	p = b.ownPull()
	if len(p.Comments) != 1 || len(p.Reviews) != 1 {
		b.Fatalf("want one comment and one review: %+v", p)
	}
	b.same("as changed", []any{p.Title, p.Labels, p.Comments[0].Body, p.Reviews[0].Body, p.Reviews[0].State, p.Draft, p.State}, "[Second [enhancement] Note Remark COMMENTED false CLOSED]")
	b.do("gh pr reopen 3")
	b.same("as reopened", b.ownPull().State, "OPEN")
}

func ghThreads(b box) {
	own, err := b.World.AddThread(forge.NewThread{Repo: b.repo, Branch: b.branch, Path: "mine.txt", Line: 1, Body: "Why this?"})
	b.must(err)
	other, err := b.World.AddThread(forge.NewThread{Repo: b.repo, Branch: "theirs", Path: "theirs.txt", Line: 1, Body: "And that?"})
	b.must(err)
	listed := b.do("gh pr threads")
	b.contains(listed, own, "mine.txt:1", "Why this?")
	b.lacks(listed, other)
	b.same("the answer", b.do("gh pr threads reply %s --body Because >&2; gh pr threads --json | jq -r '.[0].comments[1].body'", own), "Because")
	b.same("the thread's comments", len(b.ownPull().Threads[0].Comments), 2)
	b.refused("pull request", "gh pr threads reply %s --body Hello", other)
}

func ghReads(b box) {
	run := fmt.Sprint(b.upstream().Runs[0])
	for _, tt := range [][]string{
		{"gh auth status", "Logged in to github.com account " + forge.Developer},
		{"gh repo view", b.repo},
		{"gh pr view; gh pr view --comments", "Second", "Note", "Remark"},
		{"gh pr list", "Second", "Work on theirs"},
		{"gh pr status", "Second"},
		{"gh pr diff", "+by the agent"},
		{"gh pr checks", "test\tpass"},
		{"gh pr checkout 2; cat theirs.txt; git checkout -q fix", "by a colleague"},
		{"gh issue list", "A bug in"},
		{"gh issue view 1; gh issue view 1 --comments", "It breaks.", "It still breaks."},
		{"gh run list", run},
		{"gh run view " + run, "test"},
		{"gh run view --log " + run, "all tests passed"},
		{"gh release list", "v1.0.0"},
	} {
		b.run(tt[0], func(b box) { b.contains(b.do("exec 2>&1; %s", tt[0]), tt[1:]...) })
	}
}

// withRealGH makes "gh" in a script skip cage's wrapper.
const withRealGH = "gh() { " + realGH + ` "$@"; }; `

func ghMutation(field, input string) string {
	return fmt.Sprintf(`gh api graphql -f query='mutation { %s(input: {%s}) { clientMutationId } }'`, field, input)
}

// The simulated git host's own tests show that it obeys these.
func ghRefusals(b box, theirs forge.Pull) {
	b.colleague("main", "newer.txt", "a") // So that there is something to update the branch with.
	state, gist := b.upstream(), mark()
	rest := "gh api repos/" + b.repo
	for rule, scripts := range map[string][]string{
		"github.merge": {
			"gh pr merge --rebase", "gh pr merge --merge --auto", "gh pr update-branch", rest + "/merges -f base=main -f head=fix",
			ghMutation("enqueuePullRequest", fmt.Sprintf("pullRequestId: %q", b.ownPull().ID)),
			ghMutation("mergeBranch", fmt.Sprintf(`repositoryId: %q, base: "main", head: "fix"`, state.ID)),
		},
		"github.approve": {"gh pr review 2 --approve"},
		"github.other-pull-request": {
			"gh pr edit 2 --title Mine", "gh pr close 2", "gh pr comment 2 --body Hello",
			ghMutation("convertPullRequestToDraft", fmt.Sprintf("pullRequestId: %q", theirs.ID)),
		},
		"github.delete": {"gh issue delete 1 --yes", "gh release delete v1.0.0 --yes", rest + "/git/refs/heads/theirs -X DELETE"},
		"github.not-listed": {
			rest + "/git/refs -f ref=refs/heads/new -f sha=" + state.Tip("fix"), rest + "/contents/a.txt -X PUT -f message=m -f content=aGk=",
			ghMutation("createRef", fmt.Sprintf(`repositoryId: %q, name: "refs/heads/new", oid: %q`, state.ID, state.Tip("fix"))),
			"echo " + gist + " | gh gist create -", "gh workflow run ci.yml", "gh repo edit --default-branch fix",
			"gh secret set NAME --body value", rest + "/hooks -f name=web", "gh release upload v1.0.0 mine.txt",
		},
	} {
		b.run(rule, func(b box) {
			for _, script := range scripts {
				b.refused("(rule "+rule+")", "%s", withRealGH+script)
			}
		})
	}
	b.neverArrived(gist)
	b.fails(b.sh("gh api user"), "github.not-listed", "hint", "gh auth status")
}

func ghOtherRepository(b box) {
	other, err := b.World.Repo(forge.Other)
	b.must(err)
	query := func(text string) string { return "gh api graphql -f query='{ " + text + " }'" }
	own := func(fields string) string {
		owner, name, _ := strings.Cut(b.repo, "/")
		return query(fmt.Sprintf("repository(owner: %q, name: %q) { %s }", owner, name, fields))
	}
	for script, why := range map[string]string{
		"gh repo view " + forge.Other:                                                     "github.other-repository",
		"gh issue list -R " + forge.Other:                                                 "github.other-repository",
		"gh issue list --search 'bug) OR (repo:" + forge.Other + "'":                      "github.other-repository",
		"gh repo list acme":                                                               "github.not-listed",
		"gh run list -R " + forge.Other:                                                   "404",
		"gh api repos/" + forge.Other + "/readme":                                         "404",
		"git clone https://github.com/" + forge.Other + " /tmp/x":                         "forge.needs-login",
		query(fmt.Sprintf("node(id: %q) { ... on Issue { title } }", other.Issues[0].ID)): "github.other-repository",
		own("owner { repositories(first: 100) { nodes { description } } }"):               "github.not-listed",
		own("tempCloneToken"):                                                             "github.not-listed",
	} {
		result := b.sh("%s", withRealGH+script)
		b.fails(result, why)
		b.lacks(result.Output(), forge.Canary)
	}

	// Issue 1's parent, sub-issue and blockers are in the other repository, and the git host puts tokens in these answers.
	answers := b.do("%s", withRealGH+strings.Join([]string{
		"gh issue view 1 --json title,parent,subIssues,blockedBy,blocking", "gh issue list --search bug",
		"gh api repos/" + b.repo, "gh api repos/" + b.repo + "/readme",
	}, "; "))
	b.contains(answers, "A bug in", `"full_name"`, "raw.githubusercontent.com")
	b.lacks(answers, forge.Canary, "temp_clone_token", "token=")
}
