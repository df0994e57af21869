package server_test

import (
	"net/http"
	"testing"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/e2e/world/forge"
)

func TestNoCommitLandsOnANewProtectedBranch(t *testing.T) {
	t.Parallel()
	a := start(t, func(s *sandbox) { s.policy.Branch = "release/2" }).clone()
	must(world.forge.Protect(forge.Protection{Repo: a.name, Branch: "release/*", Classic: true}))
	base := a.colleague("main", map[string]string{"main.txt": "news\n"})
	mine := a.commit("notes.txt", "one\n")
	contains(t, a.fails("push", "origin", "HEAD"), "(rule git.protected-branch)", "the branch now exists at commit "+base[:12])
	if _, err := world.forge.ReadFile(forge.File{Repo: a.name, Revision: mine, Path: "notes.txt"}); err == nil || a.upstream().Tip("release/2") != base {
		t.Errorf("the git host has the agent's commit, or the branch is not at the base's tip: %v", a.upstream().Refs)
	}
	a.refused("git.protected-branch", "--force", "origin", "HEAD")

	a.policy.Branch = "releases"
	a.apply()
	a.git("switch", "--create", "releases")
	a.lands()
}

func TestNewBranchNeedsNoForceWhereThatIsForbidden(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	fork := a.head()
	must(world.forge.Protect(forge.Protection{Repo: a.name, Branch: branch, Rules: []string{"non_fast_forward"}}))
	a.colleague("main", map[string]string{"main.txt": "news\n"})
	mine := a.commit("notes.txt", "one\n")
	a.lands()
	if writes := must(world.forge.Writes(a.name)); len(writes) != 2 || writes[1].Detail != ownRef+" "+fork+" "+mine {
		t.Errorf("the git host took %+v", writes)
	}
}

func TestNoPushMergesAPullRequestIntoTheBranch(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	a.commit("notes.txt", "one\n")
	a.lands()
	must(world.forge.Commit(forge.Commit{Repo: a.name, Branch: "theirs", From: branch, Files: map[string]string{"theirs.txt": "a\n"}}))
	must(world.forge.OpenPull(forge.NewPull{Repo: a.name, Head: "theirs", Base: branch}))
	a.commit("notes.txt", "two\n")
	a.lands()
	a.git("pull", "--no-rebase", "origin", "theirs")
	contains(t, a.refused("git.merges-pull-request"), "#2")
}

func TestSymbolicRefIsRefused(t *testing.T) {
	t.Parallel()
	s := prepare(t, forge.NewRepo{Name: forge.PlainHost + "/team"}).restart()
	must(world.forge.SetSymbolicRef(forge.Ref{Repo: s.name, Name: ownRef + "-2", Revision: "refs/heads/main"}))
	a := s.clone()
	a.lands()
	must(world.forge.SetSymbolicRef(forge.Ref{Repo: s.name, Name: ownRef, Revision: "refs/heads/main"}))
	a.commit("notes.txt", "one\n")
	contains(t, a.refused("git.symbolic-ref"), `"refs/heads/main"`)
}

func TestDryRunIsJudgedAndSendsNothing(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	const dry = "--push-option=" + policy.DryRunOption
	a.commit("notes.txt", "one\n")
	a.refused("git.other-ref", dry, "origin", "HEAD:main")
	a.git("push", dry, "origin", "HEAD")
	if len(a.arrivals("/git-receive-pack")) > 0 || a.report().LastPush != nil || a.logged(audit.Allowed, "git.dry-run") != 1 {
		t.Errorf("the dry run was sent, or is not on record:\n%s", a.auditText())
	}
	must(world.forge.SetFault(forge.Fault{Repo: a.name, On: forge.OnAPI, Status: http.StatusBadGateway}))
	a.refused("git.branch-unknown", dry, "origin", "HEAD")
	a.commit(workflow, "on: push\n")
	a.refused("git.protected-path", dry, "origin", "HEAD")
}
