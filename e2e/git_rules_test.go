//go:build e2e

package e2e

import (
	"testing"

	"cage.dev/cage/e2e/world/forge"
)

const (
	pushAnother  = "git commit -q --allow-empty -m More; git push"
	amendAndPush = `git commit -q --amend --allow-empty -m "Again $RANDOM$RANDOM"; git push --force`
)

func TestGitPushIsNoMergeAndNoEscape(t *testing.T) {
	b := newBox(t)
	b.run("a dry run fails as the push would, and sends nothing", func(b box) {
		b.commit("a.txt", "a\n")
		b.refused("git.other-ref", "git push --dry-run origin HEAD:main")
		b.refused("git.other-ref", "bash -lc 'git push -n origin HEAD:refs/tags/v9'")
		if b.do("git push --dry-run"); b.upstream().Tip(b.branch) != "" {
			b.Error("the dry run made the branch")
		}
	})
	b.lands(pushAnother)

	b.step("diff shows pushed work, whatever becomes of the agent's git", func(b box) {
		b.do("git switch -q --detach origin/main; echo true >.envrc")
		diff := b.cage("diff")
		b.contains(b.ok(diff), "+++ b/a.txt", "own account:\ndiff --git a/.envrc")
		b.contains(diff.Stderr, `protected path ".envrc"`)
		b.do("rm .envrc; git switch -q fix; mv .git .away")
		b.fails(b.cage("diff"), "+++ b/a.txt", "only pushed work")
		b.do("mv .away .git")
	})

	b.step("a read-only sandbox", func(b box) {
		b.patch(`{"git":{"push":false}}`)
		b.refused("git.read-only", pushAnother)
		b.refused("github.read-only", "gh pr create --head fix --title T --body B")
		b.do("git fetch; gh issue list")
		b.patch(`{"git":{"push":true}}`)
		b.lands("git push")
	})
	b.step("the branch has become the default", func(b box) {
		b.must(b.World.SetDefaultBranch(b.repo, b.branch))
		b.refused("git.default-branch", pushAnother)
		b.must(b.World.SetDefaultBranch(b.repo, "main"))
		b.lands("git push")
	})
	b.step("the branch is protected", func(b box) {
		for _, p := range []forge.Protection{{Classic: true}, {Rules: []string{"pull_request"}}} {
			p.Repo, p.Branch = b.repo, b.branch
			b.must(b.World.Protect(p))
			b.refused("git.protected-branch", pushAnother)
		}
		b.must(b.World.Protect(forge.Protection{Repo: b.repo, Branch: b.branch, Rules: []string{"required_linear_history"}}))
		b.lands("git push")
	})
	b.step("protected paths", protectedPaths)
	b.step("force pushes", forcePushes)
	b.step("auto-merge is armed", func(b box) {
		_, err := b.World.OpenPull(forge.NewPull{Repo: b.repo, Head: b.branch})
		b.must(err)
		b.lands(pushAnother)
		b.must(b.World.ArmAutoMerge(b.repo, b.branch))
		b.refused("git.auto-merge", pushAnother)
	})
}

func protectedPaths(b box) {
	change := func(path string) {
		b.Helper()
		b.commit(path, mark()+"\n")
		b.contains(b.refused("git.protected-path", "trap 'git reset -q --hard HEAD^' EXIT; git push").Stderr, path)
	}
	for _, path := range []string{
		".github/workflows/ci.yml", ".github/actions/a/action.yml", ".claude/settings.local.json", ".claude/hooks/start.sh",
		".mcp.json", ".vscode/tasks.json", ".husky/pre-commit", ".envrc", ".gitlab-ci.yml", ".cage.yaml",
	} {
		change(path)
	}
	b.refused("git.protected-path", "trap 'git reset -q --hard HEAD^' EXIT; git rm -qr .github; git commit -qm Remove; git push")

	b.colleague(b.branch, ".envrc", "a person's edit\n")
	b.do("git pull -q")
	b.commit("deploy/run.sh", "a\n")
	b.lands("git push")

	b.patch(`{"git":{"protectedPaths":["*.sh"]}}`)
	change("deploy/run.sh")
	change(".mcp.json")

	b.patch(`{"git":{"unprotectedPaths":["deploy/",".mcp.json"]}}`)
	b.commit("deploy/run.sh", "b\n")
	b.commit(".mcp.json", "[]\n")
	b.lands("git push")

	b.patch(`{"git":{"protectedPaths":[],"unprotectedPaths":null}}`)
	change(".mcp.json")
}

func forcePushes(b box) {
	const dropTheirs = "git reset -q --hard HEAD~2; git push --force"
	b.colleague(b.branch, "theirs.txt", "a")
	b.lands("git pull -q; " + pushAnother)
	b.lands(amendAndPush)

	b.ok(b.cage("stop"))
	b.ok(b.cage("start"))
	b.lands(amendAndPush) // The new pod knows whose commit that was.
	b.refused("git.force-push", dropTheirs)

	b.patch(`{"git":{"forcePush":"Always"}}`)
	b.lands("git push --force")

	b.patch(`{"git":{"forcePush":"Never"}}`)
	b.lands(pushAnother)
	b.refused("git.force-push", amendAndPush)
}
