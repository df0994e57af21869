//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
)

// leftovers lists what the cluster holds for the box's workspace.
func (b box) leftovers() string {
	return b.ok(b.kubectl("get", "pods,persistentvolumeclaims", "-A", "-l", v1alpha1.WorkspaceLabel+"="+b.name(), "-o", "name")) +
		b.ok(b.kubectl("get", "agentsandboxes", "-A", "--field-selector", "metadata.name="+b.name(), "-o", "name"))
}

// namespace makes a namespace with no credentials in it.
func (b box) namespace(labels ...string) string {
	name := mark()
	b.ok(b.kubectl("create", "namespace", name))
	b.Cleanup(func() { b.kubectl("delete", "namespace", name, "--wait=false") })
	if len(labels) > 0 {
		b.ok(b.kubectl(append([]string{"label", "namespace", name}, labels...)...))
	}
	return name
}

func TestCreateNamesTheCauseAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		cause   string
		prepare func(*box) []string
	}{
		"no such repository": {"repository", func(b *box) []string { b.repo = "acme/" + mark(); return nil }},
		"the default branch": {"default branch", func(b *box) []string { b.branch = "main"; return nil }},
		"no such base":       {`"nowhere" is no branch`, func(*box) []string { return []string{"--base", "nowhere"} }},
		"too large":          {"no node has", func(*box) []string { return []string{"--memory", "100Ti"} }},
		"no token":           {"auth set github", func(b *box) []string { return []string{"-n", b.namespace()} }},
		"a bad token": {"replace the token", func(b *box) []string {
			namespace := b.namespace()
			b.ok(rig.Run(b.Command(b.bounded(), "-n", namespace, "auth", "set", "github"), mark()))
			return []string{"-n", namespace}
		}},
		"admission forbids the firewall": {"NET_ADMIN", func(b *box) []string {
			return []string{"-n", b.namespace("pod-security.kubernetes.io/enforce=baseline")}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newRepo(t)
			flags := tt.prepare(&b)
			b.fails(b.cage("create", flags...), "cage: error: sandbox", "cannot start", tt.cause, "cage: hint: ")
			if left := b.leftovers(); left != "" {
				t.Errorf("it left:\n%s", left)
			}
		})
	}
}

func TestCreateTakesTheCheckoutsOriginAndAnyBranchName(t *testing.T) {
	b := newRepo(t).on("größe/$(touch${IFS}x)`y`;'\"-" + strings.Repeat("z", 150))
	release, err := b.World.Commit(forge.Commit{Repo: b.repo, Branch: "release", Files: map[string]string{"r.txt": "r"}})
	b.must(err)
	dir := t.TempDir()
	git := exec.Command("sh", "-ec", `git init -q; git remote add origin "git@github.com:$0.git"; git -c user.name=a -c user.email=a@example.com commit -qm a --allow-empty`, b.repo)
	git.Dir = dir
	b.ok(rig.Run(git, ""))

	b.removeLater()
	create := b.Command(b.bounded(), "create", b.branch, "--base", "release")
	create.Dir = dir
	b.contains(rig.Run(create, "").Output(), "is ready", "RestrictWrites", "1 unpushed commit")
	if got, want := b.do("pwd; git branch --show-current; git rev-parse HEAD; git status --short"), "/workspace\n"+b.branch+"\n"+release; got != want {
		t.Errorf("the workspace is:\n%s\nwant:\n%s", got, want)
	}
	tip := b.commit("a.txt", "a")
	b.do("git push && gh pr create --fill")
	if pull, _ := b.upstream().PullOf(b.branch); b.upstream().Tip(b.branch) != tip || pull.Base != "release" {
		t.Errorf("upstream has %q, and the pull request %+v", b.upstream().Tip(b.branch), pull)
	}
	b.fails(b.cage("create"), "already has a sandbox")
}

func TestKubectlApplyGivesWhatCreateGives(t *testing.T) {
	b := newRepo(t)
	manifest := func(name string) string {
		return fmt.Sprintf("apiVersion: cage.dev/v1alpha1\nkind: AgentSandbox\nmetadata: {name: %s}\nspec: {repo: %s, branch: fix}\n", name, b.url())
	}
	spec := func(manifest string) v1alpha1.AgentSandboxSpec {
		var sb v1alpha1.AgentSandbox
		b.must(json.Unmarshal([]byte(b.ok(rig.Run(b.kubectlCommand("create", "--dry-run=server", "-o", "json", "-f", "-"), manifest))), &sb))
		return sb.Spec
	}
	first, second := mark(), mark()
	if diff := cmp.Diff(spec(manifest(first)), spec(b.ok(b.cage("create", "--dry-run", "-o", "yaml")))); diff != "" {
		t.Error(diff)
	}

	b.removeLater()
	b.ok(rig.Run(b.kubectlCommand("apply", "-f", "-"), manifest(first)))
	b.ok(b.kubectl("wait", "--for=condition=Ready", "--timeout="+waitLimit.String(), "agentsandbox", first))
	b.ok(rig.Run(b.kubectlCommand("apply", "-f", "-"), manifest(second)))
	b.ok(b.kubectl("wait", "--for=jsonpath={.status.phase}=Failed", "--timeout="+waitLimit.String(), "agentsandbox", second))
	b.contains(b.ok(b.kubectl("get", "agentsandbox", first, second)), "BRANCH", "Running", "BranchInUse")
	b.contains(b.ok(b.kubectl("get", "agentsandbox", first, "-o", "jsonpath={.status.networkMode}")), "RestrictWrites")
	b.do("echo a >work.txt")
	b.ok(b.on(second).cage("delete")) // It holds no workspace, so it takes none with it.
	b.do("test -e work.txt")
	b.contains(b.ok(b.kubectl("explain", "agentsandbox.spec.branch")), "only branch")
}

func TestAPublicRepositoryNeedsNoTokenUntilItPushes(t *testing.T) {
	b := newRepo(t)
	b.repo = "acme/" + mark()
	b.must(b.World.AddRepo(forge.NewRepo{Name: b.repo, Public: true}))
	namespace := b.namespace()
	in := func(script string) rig.Result { return b.cage("exec", "-n", namespace, "--", "sh", "-ec", script) }
	b.ok(b.cage("create", "-n", namespace))
	tip := b.ok(in("git commit -q --allow-empty -m a; git rev-parse HEAD"))
	b.fails(in("git push"), "cage auth set github")

	b.ok(rig.Run(b.Command(b.bounded(), "-n", namespace, "auth", "set", "github"), b.World.Token+"\n"))
	b.eventually(func() error { return in("git push").Err() })
	if got := b.upstream().Tip(b.branch); got != tip {
		t.Errorf("upstream has %q, want %q", got, tip)
	}
}
