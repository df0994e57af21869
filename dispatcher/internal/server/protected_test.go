package server_test

import (
	"fmt"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/e2e/world/forge"
)

const workflow = ".github/workflows/ci.yml"

func TestProtectedPaths(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	start := a.head()
	remove := func(path string) {
		a.git("rm", "-r", path)
		a.git("commit", "--message", "Remove")
	}
	changes := []struct {
		path   string
		change func(path string)
	}{
		{workflow, func(p string) { a.commit(p, "on: push\n") }},
		{workflow, remove},
		{workflow, func(p string) { a.git("mv", p, "ci.yml"); a.commit("x", "") }},
		{workflow, func(p string) { a.addEntry("100755", a.git("rev-parse", "HEAD:"+p), p) }},
		{".GitHub/Workflows/new.yml", func(p string) { a.commit(p, "on: push\n") }},
		{".claude/settings.local.json", func(p string) { a.commit(p, "{}") }},
		{".claude", func(p string) { a.addEntry("120000", a.blob("src"), p) }},
		{".vscode", func(p string) { a.addEntry("160000", start, p) }},
		{".husky", func(p string) { a.addEntry("160000", start, p) }},
	}
	refuseAll := func() {
		before := a.head()
		for _, c := range changes {
			c.change(c.path)
			contains(t, a.refused("git.protected-path"), fmt.Sprintf("%q", c.path))
			a.git("reset", "--hard", before)
		}
	}
	refuseAll() // On a new branch.
	a.commit(".github/ISSUE_TEMPLATE/bug.md", "What broke?\n")
	a.commit("app/owners/index.html", "Owners\n")
	a.addEntry("160000", start, "docs")
	a.addEntry("120000", a.blob("src"), "link")
	a.git("reset", "--hard")
	a.lands()
	changes = changes[:4]
	refuseAll()

	// Only the tip counts, and the hint's command puts it right.
	before := a.head()
	a.commit(workflow, "on: push\n")
	contains(t, a.refused("git.protected-path"), "git restore --source="+before[:12]+" --staged --worktree PATH")
	a.git("restore", "--source="+before[:12], "--staged", "--worktree", workflow)
	a.commit("notes.txt", "one\n")
	a.lands()

	a.commit(workflow, "on: push\n")
	contains(t, a.refused("git.protected-path"), "git.unprotectedPaths")
	a.policy.UnprotectedPaths = []string{policy.PathGlob(workflow)}
	a.apply()
	a.lands()
	a.commit(".github/workflows/CI.yml", "on: push\n")
	a.refused("git.protected-path")
}

func TestMergingTheDefaultBranchBesideAnotherBase(t *testing.T) {
	t.Parallel()
	s := start(t, func(s *sandbox) { s.policy.Base = "develop" })
	fork := s.upstream().Tip("main")
	s.colleague("develop", map[string]string{workflow: "on: pull_request\n"})
	s.colleague("main", map[string]string{"renovate.json": "{}\n"})
	a := s.clone("--branch", "develop")
	a.git("restore", "--source="+fork, workflow)
	a.commit("notes.txt", "one\n")
	a.refused("git.protected-path")
	a.git("reset", "--hard", "HEAD^")
	a.git("merge", "origin/main")
	a.lands()
}

func TestProtectedPathsThatAPersonChanged(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	a.lands()
	// One path is now as at the old tip, and the other as at the merge base.
	a.colleague(branch, map[string]string{".envrc": "true\n"})
	a.colleague("main", map[string]string{workflow: "on: pull_request\n"})
	a.git("pull", "origin", branch)
	a.git("pull", "--no-rebase", "origin", "main")
	a.lands()

	a.colleague("unreviewed", map[string]string{workflow: "on: schedule\n"})
	a.git("pull", "--no-rebase", "origin", "unreviewed")
	a.refused("git.protected-path")

	tip := a.upstream().Tip("unreviewed")
	must(world.forge.SetRef(forge.Ref{Repo: a.name, Name: "refs/tags/v2", Revision: tip}))
	for _, base := range []string{"unreviewed", "v2", tip} {
		must(world.forge.SetRef(forge.Ref{Repo: a.name, Name: ownRef, Revision: a.git("rev-parse", "HEAD^")}))
		a.policy.Base = base
		a.apply()
		a.lands()
	}
}
