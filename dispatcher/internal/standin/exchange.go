package standin

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/dispatcher/internal/git"
	"cage.dev/cage/dispatcher/internal/wire"
	"cage.dev/cage/internal/stored"
)

// History returns the refs. There are none before the first Receive.
func (u Upstream) History(ctx context.Context) (agentcmd.History, error) {
	history := agentcmd.History{Refs: map[string]string{}}
	if !u.seeded() {
		return history, nil
	}
	head, headErr := u.repo.Output(ctx, nil, "symbolic-ref", "HEAD")
	refs, err := u.repo.Output(ctx, nil, "for-each-ref", "--format=%(refname) %(objectname)")
	for line := range strings.Lines(refs) {
		name, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		history.Refs[name] = id
	}
	history.Head = strings.TrimPrefix(strings.TrimSpace(head), wire.Heads)
	return history, cmp.Or(headErr, err)
}

// Receive takes history from the user's checkout. The first time it makes the repository, and a kill leaves nothing half-made.
// The sandbox's own branch only moves forwards: what the agent has pushed may exist nowhere else.
func (u Upstream) Receive(ctx context.Context, own string, input io.Reader) error {
	pack := bufio.NewReader(input)
	line, _ := pack.ReadBytes('\n') // What is cut short is no JSON, or has no pack after it.
	var history agentcmd.History
	if err := json.Unmarshal(line, &history); err != nil {
		return fmt.Errorf("read the list of refs: %w", err)
	}
	if u.seeded() {
		return u.update(ctx, own, history, pack)
	}
	fresh := u
	fresh.repo.Dir += ".new"
	if err := errors.Join(repo.CheckBranch(history.Head), os.RemoveAll(fresh.Dir()), os.Mkdir(fresh.Dir(), 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(fresh.Dir())
	if _, err := fresh.repo.Output(ctx, nil, "init", "--quiet", "--bare", "--template=", "--initial-branch="+history.Head); err != nil {
		return err
	}
	if err := fresh.update(ctx, own, history, pack); err != nil {
		return err
	}
	if _, err := fresh.repo.Output(ctx, nil, "rev-parse", "--verify", "HEAD"); err != nil {
		return err
	}
	return os.Rename(fresh.Dir(), u.Dir())
}

func (u Upstream) update(ctx context.Context, own string, history agentcmd.History, pack io.Reader) error {
	for _, id := range slices.Concat(slices.Collect(maps.Values(history.Refs)), history.Shallow) {
		if _, err := wire.ParseID(id); err != nil {
			return err
		}
	}
	if _, err := u.repo.Output(ctx, pack, "index-pack", "--stdin", "--fix-thin"); err != nil {
		return err
	}
	if err := u.markShallow(ctx, history.Shallow); err != nil {
		return err
	}
	has, err := u.History(ctx)
	if err != nil {
		return err
	}
	var held error
	for name, id := range history.Refs {
		old := has.Refs[name]
		if name == wire.Heads+own && old != "" && !u.reaches(ctx, id, old) {
			if !u.reaches(ctx, old, id) {
				held = fmt.Errorf("your branch %q lacks commits that the sandbox has pushed: pull and merge those first", own)
			}
			continue
		}
		if _, err := u.repo.Output(ctx, nil, "rev-list", "--quiet", "--objects", id, "--not", "--all"); err != nil {
			return err
		}
		if _, err := u.repo.Output(ctx, nil, "update-ref", "--end-of-options", name, id, old); err != nil {
			return err
		}
	}
	return held
}

func (u Upstream) reaches(ctx context.Context, tip, commit string) bool {
	_, err := u.repo.Output(ctx, nil, "merge-base", "--is-ancestor", commit, tip)
	return err == nil
}

// markShallow tells git where the history ends, for those of the commits that have come without their parents.
func (u Upstream) markShallow(ctx context.Context, commits []string) error {
	path := filepath.Join(u.Dir(), "shallow")
	marked, _ := os.ReadFile(path) // A whole history has none.
	for _, commit := range commits {
		_, absent := u.repo.Output(ctx, nil, "cat-file", "-e", commit)
		_, cut := u.repo.Output(ctx, nil, "rev-list", "--quiet", commit)
		if absent == nil && cut != nil {
			marked = append(marked, commit+"\n"...)
		}
	}
	if len(marked) == 0 {
		return nil
	}
	return stored.WriteFile(path, marked)
}

// Export writes a git bundle of one branch, or nothing if there is no such branch. known lists commits that the reader has.
func (u Upstream) Export(ctx context.Context, branch string, known io.Reader, w io.Writer) error {
	ref := wire.Heads + branch
	if _, err := u.repo.Output(ctx, nil, "show-ref", "--quiet", "--verify", ref); git.ExitedWith(err, 1) {
		return nil
	}
	revisions := ref + "\n"
	for lines := bufio.NewScanner(known); lines.Scan(); {
		id, err := wire.ParseID(lines.Text())
		if err != nil {
			return err
		}
		if u.reaches(ctx, string(id), ref) { // git makes no empty bundle, so this one has the tip alone.
			revisions = ref + "^!\n" + ref + "\n"
			break
		}
		revisions += "^" + string(id) + "\n"
	}
	return u.repo.Stream(ctx, strings.NewReader(revisions), func(bundle io.Reader) error {
		_, err := io.Copy(w, bundle)
		return err
	}, "bundle", "create", "--quiet", "-", "--ignore-missing", "--stdin")
}
