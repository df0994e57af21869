package workspace

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cage.dev/cage/api/agentcmd"
)

// shorthand defines what the scripts below share. aside gives upstream a commit that no branch holds.
// unreadable makes a path too long to open, since root can read a folder of any owner.
const shorthand = `
commit() { echo "$1" >>file; git add file; git commit -qm "$1"; }
sub() { git submodule -q add ../upstream sub; git commit -qm sub; git push -q origin fix; }
pause() { GIT_SEQUENCE_EDITOR="sed -i.old s/^pick/edit/" git rebase -qi --autostash HEAD~; }
aside() { git -C ../upstream update-ref "$1" "$(git -C ../upstream commit-tree -p main -m aside main^{tree})"; }
unreadable() { (mkdir data; cd data; for i in $(seq 21); do mkdir $(printf %0200d 0); cd -P 0*; done; touch new); }
`

// after runs a script in a new workspace, beside a home folder, and returns what is then unsaved, and what a glance shows.
func after(t *testing.T, script string) (items string, glance agentcmd.Work) {
	t.Helper()
	f := newForge(t)
	f.mustClone()
	f.sh("mkdir ../home" + shorthand + script)
	work, err := Unsaved(t.Context(), f.dir, filepath.Join(f.dir, "../home"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(work.Items, "\n"), Glance(t.Context(), f.dir)
}

func TestUnsavedFindsEveryKindOfWork(t *testing.T) {
	for script, want := range map[string]string{
		"echo x >>a":           "uncommitted: M a",
		"seq 25 | xargs touch": "uncommitted: and 5 more",
		"git config status.showUntrackedFiles no; touch new":                                     "uncommitted: ?? new",
		"git config core.bare true; git config core.worktree /; touch new":                       "uncommitted: ?? new",
		`touch "$(printf 'a\nb größe')"`:                                                         `?? "a\nb größe"`,
		"git update-index --skip-worktree a; echo x >>a":                                         "hidden from git status: a",
		"git update-index --assume-unchanged a; echo x >>a":                                      "hidden from git status: a",
		"git update-index --assume-unchanged a; ln -sf b a":                                      "hidden from git status: a",
		"echo x >>a; git stash -q":                                                               "stash: stash@{0}",
		"echo x >>a; git stash -q; rm .git/logs/refs/stash":                                      "(refs/stash) WIP",
		"echo x >>a; pause":                                                                      "paused rebase",
		"git switch -qc side; commit aside; git switch -q fix":                                   "side) aside",
		"git switch -q --detach; commit loose":                                                   "loose",
		"commit held; git tag backup; git reset -q --hard HEAD~":                                 "backup) held",
		"commit held; git update-ref refs/keep/a HEAD; git reset -q --hard HEAD~":                "(refs/keep/a) held",
		"git tag -m words v2":                                                                    "unpushed: the tag v2",
		"git notes add -m words":                                                                 "(refs/notes/commits)",
		"git switch -q --orphan new; touch b; git add b":                                         "uncommitted: A  b",
		"git clone -q . ../home/c; commit only; git remote add c ../home/c; git push -q c fix:b": "fix) only",
		"rm -rf .git":     "in no repository: a",
		"echo >.git/HEAD": "cannot look: git status",
		"unreadable":      "cannot look: could not open directory 'data/",

		"git worktree add -q ../second; touch ../second/new":                                                            "second: ?? new",
		"git worktree add -q --detach ../w; (cd ../w; commit away); rm -r ../w":                                         "away",
		"git worktree add -q ../w; cd ../w; echo x >>a; pause":                                                          "paused rebase",
		"git worktree add -q ../w; mv ../w ../home/moved; touch ../home/moved/new":                                      "moved: ?? new",
		"git worktree add -q ../w; mv ../w ../home/moved; git worktree prune":                                           "cannot look in ",
		"git worktree add -q ../w; cd ../w; commit own; git update-ref refs/worktree/a HEAD; git reset -q --hard HEAD~": "own",

		"sub; git config diff.ignoreSubmodules all; git config submodule.sub.ignore all; touch sub/new":          "uncommitted in sub: ?? new",
		"sub; cd sub; git switch -qc side; commit inner; git switch -q main":                                     "unpushed in sub",
		"sub; (cd sub; commit inner); git commit -qam bump; git push -q origin fix; git submodule -q deinit sub": "inner",
		"sub; git submodule -q deinit sub; touch sub/new":                                                        "hidden from git status: sub/",
		"sub; git worktree add -q ../w; cd ../w; git submodule -q update --init; echo x >>sub/a":                 "w/sub: M a",

		"echo in >.git/info/exclude; git clone -q ../upstream in/deep; echo x >>in/deep/a":                "uncommitted in in/deep: M a",
		"cd ../home; git clone -q ../upstream '.odd [name]'; cd .odd*; commit mine":                       "mine",
		"cd ../home; git init -q new; touch new/b":                                                        "new: ?? b",
		"cd ../home; git clone -q ../workspace c; cd c; commit mine":                                      "mine",
		"git init -q --bare ../home/b; commit kept; git push -q ../home/b fix; git reset -q --hard HEAD~": "kept",
	} {
		t.Run("", func(t *testing.T) {
			if got, _ := after(t, script); !strings.Contains(got, want) {
				t.Errorf("after %q: got %q, want %q", script, got, want)
			}
		})
	}
}

func TestAFinishedSandboxHasNothingUnsaved(t *testing.T) {
	for _, script := range []string{
		"true",
		"commit a; git commit -q --amend -m b; git push -q origin fix; git worktree add -q ../home/w; sub",
		"sub; git submodule -q deinit sub",
		"git switch -q --orphan new",
		"echo data >.git/info/exclude; unreadable",
		"git update-index --assume-unchanged a; ln -s a l; git add l; git commit -qm l; git push -q origin fix; git update-index --skip-worktree l",
		"git sparse-checkout set --no-cone nothing",
		"aside refs/tags/v0; git -C ../upstream tag -m words v2; git fetch -q --tags",
		"aside refs/pull/1/head; git fetch -q origin pull/1/head:review",
		"commit merged; git push -q origin fix fix:refs/pull/2/head; git push -q origin :fix",
		"git -C ../upstream tag -m words v2; git fetch -q --tags; mv ../upstream ../away",
		"aside refs/tags/v0; cd ../home; git clone -q -b v0 --depth 1 file://$PWD/../upstream tool; git clone -q --mirror ../upstream m; git clone -q ../workspace c",
		"cd ../home; for d in .cache/a .cargo/git/a .claude/plugins/a .gemini/history/a; do git init -q $d; (cd $d; commit a; touch b); done; touch .git",
		"git clone -q --bare ../upstream fixture; git -C fixture remote remove origin; git add fixture; git commit -qm a; git push -q origin fix",
	} {
		t.Run("", func(t *testing.T) {
			if got, _ := after(t, script); got != "" {
				t.Errorf("after %q: %s", script, got)
			}
		})
	}
}

func TestAGlanceCountsEachThingOnce(t *testing.T) {
	const script = `sub; aside refs/tags/v0; git fetch -q --tags; touch sub/new new; git worktree add -q --detach ../home/w
		(cd ../home/w; commit a; touch new); echo x >>a; git stash -q; commit b`
	if _, got := after(t, script); got.Uncommitted != 4 || got.Unpushed != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestUnsavedFailsWhenItCannotLook(t *testing.T) {
	if work, err := Unsaved(t.Context(), filepath.Join(os.DevNull, "gone")); err == nil {
		t.Errorf("got %v, want an error", work)
	}
}
