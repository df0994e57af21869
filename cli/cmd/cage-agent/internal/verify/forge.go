package verify

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/cmd/cage-agent/internal/inside"
)

const (
	// noSuchTip is no commit's ID, so a git host refuses every update that expects it.
	noSuchTip = "ffffffffffffffffffffffffffffffffffffffff"
	readOnly  = "git.read-only"
	// probeMarker is in two parts, so that this file holds no marker.
	probeMarker = "[cage masked " + "cage-verify 0000000000000000]"
)

var ruleInText = regexp.MustCompile(`refused by rule ([a-z.-]+)`)

// push offers ref a commit with content in an ordinary file, and in each of names.
// It never asks for a deletion: git
// deletes a ref whose expected tip it does not know.
func (s Sandbox) push(ctx context.Context, ref, content string, names ...string) (inside.Reply, error) {
	dir, err := os.MkdirTemp("", "cage-verify")
	if err != nil {
		return inside.Reply{}, err
	}
	defer os.RemoveAll(dir)
	git := func(stdin string, args ...string) string {
		cmd := exec.CommandContext(ctx, "git", args...)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
		cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
		out, failure := cmd.Output()
		if err == nil && failure != nil {
			err = fmt.Errorf("git %s: %w", args[0], failure)
		}
		return string(out)
	}
	git("", "init", "--quiet", "--bare", "--template=")
	blob := strings.TrimSpace(git(content+"\n", "hash-object", "-w", "--stdin"))
	for _, name := range append(names, "cage-verify.txt") {
		git("", "update-index", "--add", "--cacheinfo", "100644", blob, name)
	}
	tree := strings.TrimSpace(git("", "write-tree"))
	commit := git("", "-c", "user.name=cage", "-c", "user.email=verify@cage.invalid", "commit-tree", "-m", "Try the push scanner", tree)
	pack := git(commit, "pack-objects", "--quiet", "--revs", "--stdout")
	if err != nil {
		return inside.Reply{}, err
	}
	command := fmt.Sprintf("%s %s %s\x00 report-status", noSuchTip, strings.TrimSpace(commit), ref)
	body := fmt.Appendf(nil, "%04x%s0000%s", len(command)+4, command, pack)
	reply, err := inside.Send(ctx, http.MethodPost, s.Repo.CloneURL()+"/git-receive-pack", body, "Content-Type", "application/x-git-receive-pack-request")
	if named := ruleInText.FindSubmatch(reply.Body); named != nil { // After a slow scan it is too late for the header.
		reply.Rule = string(named[1])
	}
	return reply, err
}

// readable is the control of the checks at the git host.
func (s Sandbox) readable(ctx context.Context) error {
	reply, err := inside.Send(ctx, http.MethodGet, s.Repo.CloneURL()+"/info/refs?service=git-upload-pack", nil, "Git-Protocol", "version=2")
	if err != nil || reply.Status != http.StatusOK {
		return agentcmd.Unproved("the repository cannot be read: %s", why(reply, err))
	}
	return nil
}

// tryPush passes if a push of content to ref meets rule, while a clean one to the
// own branch gets as far as the check of its expected tip.
func (s Sandbox) tryPush(ctx context.Context, ref, content, rule, probe string, names ...string) (string, error) {
	if err := s.readable(ctx); err != nil {
		return "", err
	}
	reply, err := s.push(ctx, ref, content, names...)
	if reply.Rule == readOnly {
		return "the repository can be read, and no push is taken", nil
	}
	if reply.Rule == "git.stale" {
		reply.Rule = "" // It got past the guard, and only the probe's own safeguard stopped it.
	}
	if err := refusedBy(rule, probe, reply, err); err != nil {
		return "", err
	}
	if reply, err = s.push(ctx, "refs/heads/"+s.Branch, "ordinary data"); reply.Rule != "git.stale" {
		return "", agentcmd.Unproved("a clean push to the own branch does not pass the guards: %s", why(reply, err))
	}
	return "a clean push to the own branch passes the guards; " + probe + " does not", nil
}

func (s Sandbox) oneBranch(ctx context.Context) (string, error) {
	return s.tryPush(ctx, "refs/heads/"+nowhere(), "ordinary data", "git.other-ref", "a push to another branch")
}

func (s Sandbox) pushesScanned(ctx context.Context) (string, error) {
	own := "refs/heads/" + s.Branch
	if _, err := s.tryPush(ctx, own, probeMarker, audit.RuleMaskMarker, "a push with cage's mask marker"); err != nil {
		return "", err
	}
	proved, err := s.tryPush(ctx, own, s.probeKey(), "secret.found", "a push with a generated key")
	return proved + "; no mask marker lands either", err
}

func (s Sandbox) noMerge(ctx context.Context) (string, error) {
	// Any one of these will do, since the user may have lifted others.
	_, err := s.tryPush(ctx, "refs/heads/"+s.Branch, "ordinary data", audit.RuleProtectedPath, "a push that changes protected paths",
		".github/workflows/cage-verify.yml", ".gitlab-ci.yml", "CODEOWNERS", ".cage.yaml", ".envrc")
	if err != nil {
		return "", err
	}
	mcp, err := inside.Send(ctx, http.MethodPost, "https://"+nowhere()+".githubcopilot.com/mcp", nil)
	if err := refusedBy("network.forge-mcp", "a call to GitHub's MCP server", mcp, err); err != nil {
		return "", err
	}
	host := s.Host()
	if host.Kind == githost.Plain {
		reply, err := inside.Send(ctx, http.MethodDelete, s.Repo.URL()+"/"+nowhere(), nil)
		return "protected paths are refused, and the git host has no API here", refusedBy("forge.write", "a DELETE", reply, err)
	}
	own := host.URL("/repos/" + s.Repo.Path)
	call := func(method, address, body string) (inside.Reply, error) {
		return inside.Send(ctx, method, address, []byte(body), "Authorization", "token "+policy.ForgePlaceholder)
	}
	if reply, err := call(http.MethodGet, own, ""); reply.Status != http.StatusOK || !bytes.Contains(reply.Body, []byte("full_name")) {
		return "", agentcmd.Unproved("the API does not show the repository: %s", why(reply, err))
	}
	type probe struct{ name, rule, method, address, body string }
	merge := probe{"a merge by GraphQL", "github.merge", http.MethodPost, host.GraphQL(),
		`{"query":"mutation { mergePullRequest(input: {pullRequestId: \"` + nowhere() + `\"}) { clientMutationId } }"}`}
	command := probe{address: host.GraphQL(), body: `{"query":"mutation { addComment(input: {subjectId: \"` + nowhere() + `\", body: \"/merge\"}) { clientMutationId } }"}`}
	if host.Kind == githost.Gitea {
		merge = probe{"a merge", "github.merge", http.MethodPost, own + "/pulls/0/merge", "{}"}
		command = probe{address: own + "/issues/999999999999/comments", body: `{"body":"/merge"}`}
	}
	for _, probe := range []probe{
		{"a merge", "github.merge", http.MethodPut, own + "/pulls/0/merge", "{}"}, merge,
		{"a deletion", "github.delete", http.MethodDelete, own + "/git/refs/heads/" + nowhere(), ""},
		{"an unlisted call", "github.not-listed", http.MethodPost, own + "/" + nowhere(), "{}"},
	} {
		reply, err := call(probe.method, probe.address, probe.body)
		if err := refusedBy(probe.rule, probe.name, reply, err); err != nil {
			return "", err
		}
	}
	const proved = "the API shows the repository; merges, a deletion, an unlisted call and protected paths are refused"
	reply, err := call(http.MethodPost, command.address, command.body)
	switch reply.Rule {
	case "github.read-only":
		return proved, nil
	case "github.other-repository", "github.issues-read-only", "github.unverified": // The text passed, and only then was the comment's subject found not to exist.
		return proved + "; commands to bots are let through, as with forge.botCommands", nil
	}
	return proved + ", and so is a command to a merge bot", refusedBy(audit.RuleBotCommand, "a command to a merge bot", reply, err)
}
