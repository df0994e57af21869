package github

import (
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/tools"
)

// agent runs real gh in a clone on the sandbox's branch, under Allowlist mode.
type agent struct {
	*world
	dir string
	env []string
	// public is as under any other mode.
	public atomic.Bool
}

func newAgent(t *testing.T) *agent {
	t.Helper()
	t.Parallel()
	a := &agent{world: newWorld(t), dir: t.TempDir()}
	home := must(os.MkdirTemp("", "gh")) // Short enough for a socket's path.
	t.Cleanup(func() { _ = os.RemoveAll(home) })

	// gh sends plain HTTP for every host to this socket, as the egress does for the git host's.
	socket := filepath.Join(home, "socket")
	server := &httptest.Server{Listener: must(net.Listen("unix", socket)), Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.public.Load() {
			r.Header.Set(policy.AnonymousReadsHeader, "1")
		}
		if !a.current().Serves(r) {
			t.Errorf("gh asked for %s%s", r.Host, r.URL.Path)
			http.Error(w, "not on the allowlist", http.StatusForbidden)
			return
		}
		a.ServeHTTP(w, r)
	})}}
	server.Start()
	t.Cleanup(server.Close)

	// git is not under test here, and goes straight to the git host.
	login := base64.StdEncoding.EncodeToString([]byte("x:" + a.Token))
	for name, text := range map[string]string{
		"config.yml": "version: \"1\"\nhttp_unix_socket: " + socket + "\n",
		".gitconfig": fmt.Sprintf("[http]\nproxy = %s\nextraHeader = Authorization: Basic %s\n", a.upstream.URL, login),
	} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	a.env = []string{
		"PATH=" + filepath.Dir(must(exec.LookPath("git"))), "HOME=" + home, "GH_CONFIG_DIR=" + home, "GIT_CONFIG_NOSYSTEM=1",
		"GH_TOKEN=" + policy.ForgePlaceholder, "GH_TELEMETRY=0", "GH_NO_UPDATE_NOTIFIER=1", "GH_PROMPT_DISABLED=1",
		"HTTPS_PROXY=" + a.upstream.URL, // Should gh ever pass the socket by, it still stays on loopback.
	}
	if out, err := a.run("git", "clone", "-q", "--branch", branch, "http://github.com/acme/app.git", "."); err != nil {
		t.Fatalf("clone: %v\n%s", err, out)
	}
	return a
}

func (a *agent) run(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(a.t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = a.dir, a.env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// gh runs a command line, in which "~" is a space inside a word, with a cold cache.
func (a *agent) gh(line string) (string, error) {
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "~", " ")
	}
	a.env = append(a.env, "XDG_CACHE_HOME="+a.t.TempDir())
	return a.run(tools.Path("gh"), args...)
}

// works fails unless the command succeeds with no refusal, and prints each of want.
func (a *agent) works(line string, want ...string) string {
	a.t.Helper()
	out, err := a.gh(line)
	records, _ := a.drain()
	refused := slices.DeleteFunc(records, func(r audit.Record) bool { return r.Verdict == audit.Allowed })
	missing := slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(out, text) })
	if err != nil || len(refused) > 0 || missing || strings.Contains(out, forge.Canary) {
		a.t.Errorf("gh %s: %v, refused %+v, want %q in:\n%s", line, err, refused, want, out)
	}
	return out
}

// refused fails unless the command fails, shows the rule, and leaves the git host as it was.
func (a *agent) refused(line, rule string) {
	a.t.Helper()
	defer a.unchanged(a.t)()
	out, err := a.gh(line)
	a.drain()
	if err == nil || !strings.Contains(out, "(rule "+rule+")") || strings.Contains(out, forge.Canary) {
		a.t.Errorf("gh %s: %v, want the rule %s in:\n%s", line, err, rule, out)
	}
}

// jsonFields asks gh which fields a command offers.
func (a *agent) jsonFields(command string, except ...string) string {
	a.t.Helper()
	out, _ := a.gh(command + " --json")
	_, list, _ := strings.Cut(out, "\n")
	fields := slices.DeleteFunc(strings.Fields(list), func(field string) bool { return slices.Contains(except, field) })
	if len(fields) < 5 {
		a.t.Fatalf("gh %s --json lists no fields:\n%s", command, out)
	}
	return strings.Join(fields, ",")
}

func TestGhOpensAndDiscussesItsPullRequest(t *testing.T) {
	a := newAgent(t)
	a.works("pr create --title First --body Why --draft --label bug --reviewer colleague --assignee @me", "/acme/app/pull/2")
	if got := a.gateway.LastPullRequest(); got == nil || got.Number != 2 || got.URL != a.ownPull().URL {
		t.Errorf("the report's pull request is %+v", got)
	}
	a.works("pr edit --title Second --body Because --base theirs --add-label enhancement --remove-label bug")
	a.works("pr edit --remove-reviewer colleague --add-reviewer acme/core --add-assignee colleague")
	a.works("pr comment --body Typo")
	a.works("pr comment --edit-last --body Mended")
	a.works("pr review --comment --body Remark")
	a.works("pr ready")
	want := forge.Pull{
		Issue: forge.Issue{
			Title: "Second", Body: "Because", Author: forge.Developer, Number: 2, State: "OPEN",
			Labels: []string{"enhancement"}, Assignees: []string{forge.Colleague, forge.Developer},
			Comments: []forge.Comment{{Author: forge.Developer, Body: "Mended"}},
		},
		HeadRepo: forge.App, Head: branch, Base: "theirs", Reviewers: []string{"acme/core"},
		Reviews: []forge.Review{{Author: forge.Developer, Body: "Remark", State: "COMMENTED"}},
	}
	opaque := cmp.FilterPath(func(p cmp.Path) bool { return p.Last().String() == ".ID" || p.Last().String() == ".URL" }, cmp.Ignore())
	if diff := cmp.Diff(want, a.ownPull(), opaque, cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)); diff != "" {
		t.Errorf("pull request (-want +got):\n%s", diff)
	}
	a.works("pr view --comments", "Mended", "Remark")
	a.works("pr ready --undo")
	a.works("pr close 2 --comment Done")
	if got := a.ownPull(); !got.Draft || got.State != "CLOSED" || len(got.Comments) != 2 {
		t.Errorf("after closing: %+v", got)
	}
	a.works("pr reopen 2")
	if got := a.ownPull(); got.State != "OPEN" {
		t.Errorf("after reopening: %+v", got)
	}
}

func TestGhReads(t *testing.T) {
	a := newAgent(t)
	must(a.OpenPull(forge.NewPull{Repo: forge.App, Head: branch, Author: forge.Developer, Title: "Mine"}))
	a.openPull("theirs")
	defer a.unchanged(t)()
	run := fmt.Sprint(must(a.Repo(forge.App)).Runs[0])

	a.works("auth status", "Logged in to github.com account developer")
	a.works("repo view", "acme/app", "# app")
	a.works("pr view", "Mine")
	a.works("pr view 3", "Work on theirs")
	a.works("pr list", "Mine", "Work on theirs")
	a.works("pr list --author @me", "Mine")
	a.works("pr status", "Mine")
	a.works("pr diff", "+work on "+branch)
	a.works("pr diff --patch", "+work on "+branch)
	a.works("pr checks", "test", "pass")
	a.works("issue list", "A bug in")
	a.works("issue status", "acme/app")
	a.works("label list", "enhancement")
	a.works("issue list --label bug", "A bug in")
	a.works("issue list --search bug)~OR~(canary", "A bug in")
	a.works("issue view 1", "It breaks.")
	a.works("issue view 1 --comments", "It still breaks.")
	a.works("run list", run)
	a.works("run list --workflow ci.yml --branch main", run)
	a.works("run view "+run, "test")
	a.works("run view --log "+run, "all tests passed")
	a.works("release list", "v1.0.0")
	a.works("release view v1.0.0", "First release")
	a.works("pr checkout 3")
	if got := string(must(os.ReadFile(filepath.Join(a.dir, "src/main.txt")))); got != "work on theirs\n" {
		t.Errorf("after pr checkout the file holds %q", got)
	}
}

func TestGhReadsFurtherPages(t *testing.T) {
	a := newAgent(t)
	id := a.openPull(branch).ID
	for i := range 101 {
		a.direct(mutation("addComment", `subjectId: %q, body: "comment %d"`, id, i))
		a.direct(mutation("addPullRequestReview", `pullRequestId: %q, event: COMMENT, body: "review %d"`, id, i))
	}
	a.works("pr view --comments", "comment 100", "review 100")
	a.env = append(a.env, "GH_FORCE_TTY=100", "GH_PAGER=cat", "NO_COLOR=1")
	a.works("pr view", "Work on "+branch)
	a.works("issue view 1", "breaks")
}

func TestGhReadsEveryJSONField(t *testing.T) {
	a := newAgent(t)
	a.openPull(branch)
	for _, command := range []string{"pr view", "pr list", "pr status", "pr checks", "issue view 1", "issue list", "run list", "release list"} {
		a.works(command+" --json "+a.jsonFields(command), `":`)
	}
	withheld := []string{"openGraphImageUrl", "projects", "projectsV2", "viewerDefaultCommitEmail", "viewerPossibleCommitEmails"}
	a.works("repo view --json "+a.jsonFields("repo view", withheld...), `"nameWithOwner":"acme/app"`)
}

func TestGhIsRefused(t *testing.T) {
	a := newAgent(t)
	a.openPull(branch)
	a.openPull("theirs")
	must(a.Commit(forge.Commit{Repo: forge.App, Branch: "main", Files: map[string]string{"new.txt": "new\n"}}))
	run := fmt.Sprint(must(a.Repo(forge.App)).Runs[0])
	for line, want := range map[string]string{
		"pr merge --merge":                                       rule.Merge,
		"pr merge --squash --admin":                              rule.Merge,
		"pr merge --auto --rebase":                               rule.Merge,
		"pr update-branch":                                       rule.Merge,
		"api -X PUT repos/acme/app/pulls/2/merge":                rule.Merge,
		"pr review --approve":                                    rule.Approve,
		"pr review 3 --approve":                                  rule.Approve,
		"pr review --request-changes --body No":                  rule.Approve,
		"pr edit 3 --title Mine":                                 rule.OtherPullRequest,
		"pr close 3":                                             rule.OtherPullRequest,
		"pr comment 3 --body Hello":                              rule.OtherPullRequest,
		"pr create --head main --base theirs --title T --body B": rule.OtherPullRequest,
		"issue create --title T --body B":                        rule.IssuesReadOnly,
		"issue comment 1 --body B":                               rule.IssuesReadOnly,
		"issue close 1":                                          rule.NotListed,
		"issue delete 1 --yes":                                   rule.Delete,
		"repo delete acme/app --yes":                             rule.Delete,
		"release delete v1.0.0 --yes":                            rule.Delete,
		"repo edit --description Mine":                           rule.NotListed,
		"gist create README.md":                                  rule.NotListed,
		"workflow run ci.yml":                                    rule.NotListed,
		"run rerun " + run:                                       rule.NotListed,
		"secret set NAME --body value":                           rule.NotListed,
		"repo list acme":                                         rule.NotListed,
		"search issues canary":                                   rule.NoAnonymousReads,
		"search code canary":                                     rule.NotListed,
		"repo view acme/other":                                   rule.OtherRepository,
		"issue list --repo acme/other":                           rule.OtherRepository,
		"issue list --search foo)~OR~(repo:acme/other":           rule.OtherRepository,
		"run list --repo acme/public":                            rule.NoAnonymousReads,
	} {
		a.refused(line, want)
	}

	// gh closes first and deletes second.
	if out, err := a.gh("pr close 2 --delete-branch"); err == nil || !strings.Contains(out, rule.Delete) || must(a.Repo(forge.App)).Tip(branch) == "" {
		t.Errorf("gh pr close --delete-branch: %v\n%s", err, out)
	}
}

func TestGhFollowsThePolicy(t *testing.T) {
	a := newAgent(t)
	a.configure(func(p *policy.Dispatcher) { p.WriteIssues = true })
	a.works("issue create --title Found --body Details --label bug", "/issues/2")
	a.works("issue comment 1 --body Seen")
	a.works("issue comment 1 --edit-last --body Confirmed")
	if issues := must(a.Repo(forge.App)).Issues; len(issues) != 2 || issues[1].Title != "Found" || issues[0].Comments[1].Body != "Confirmed" {
		t.Errorf("issues: %+v", issues)
	}
	a.refused("issue edit 1 --add-label enhancement", rule.NotListed)

	a.configure(func(p *policy.Dispatcher) { p.Push, p.WriteIssues = false, true })
	a.works("issue list", "Found")
	a.refused("pr create --title T --body B", rule.ReadOnly)
	a.refused("issue comment 1 --body B", rule.ReadOnly)

	a.configure(func(p *policy.Dispatcher) { p.Token = "" })
	a.refused("pr list", rule.NoToken)
	a.refused("run list", rule.NoToken)

	a.configure(func(p *policy.Dispatcher) { p.Repo.Host = forge.PlainHost })
	a.refused("pr list", rule.OtherForge)
}

func TestGhDoesNotCacheARefusal(t *testing.T) {
	a := newAgent(t)
	a.configure(func(p *policy.Dispatcher) { p.Token = "" })
	a.refused("release list", rule.NoToken)
	a.configure(func(*policy.Dispatcher) {})
	if out, err := a.run(tools.Path("gh"), "release", "list"); err != nil { // With the same cache.
		t.Errorf("once there is a token: %v\n%s", err, out)
	}
}
