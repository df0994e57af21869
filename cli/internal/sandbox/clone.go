package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/dialog"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/project"
)

// errNewBaseFile means that the user has just accepted the base's .cage.yaml, which the new sandbox does not have.
var errNewBaseFile = errors.New("the base has a new " + project.FileName)

// agentEmail is the address of a sandbox's commits when the user has none.
const agentEmail = "agent@cage.invalid"

// cloneScript prints, of the branch $1 and the base $2 as the git host has them, a line each:
// the default branch; the base's commit; the branch's, if it exists; the authors of its tip and of
// its own commits. The base's .cage.yaml follows. It uses only sh and git, as an image need have no more.
const cloneScript = `o=refs/remotes/origin
commit() { git rev-parse -q --verify --end-of-options "$1^{commit}"; }
base=$(commit "refs/remotes/upstream/${2:-HEAD}" || commit "$o/${2:-HEAD}" || commit "$2") tip=$(commit "$o/$1")
printf '%s\n' "$(git symbolic-ref -q $o/HEAD)" "$base" "$tip"
[ -z "$tip" ] || { git log -z -1 --format=%ae "$tip" -- && git log -z -5000 --format=%ae "$tip" --not $(commit $o/HEAD) $base --; }
echo
[ -z "$base" ] || printf '%s\n' "$base:.cage.yaml" | git cat-file --batch= --follow-symlinks 2>/dev/null`

// clone is what a new sandbox found on the git host, before any agent has run in it.
type clone struct {
	defaultBranch, base, tip string
	authors                  []string
	projectFile              []byte
}

func (s Sandbox) inspectClone(ctx context.Context) (clone, error) {
	out, err := s.svc.Cluster.Output(ctx, s.Sandbox, "sh", "-c", cloneScript, "-", s.Branch(), string(s.Spec.Base))
	lines := strings.SplitN(out, "\n", 6)
	if err != nil || len(lines) < 5 {
		return clone{}, fmt.Errorf("look at the new sandbox's clone: %w", cmp.Or(err, io.ErrUnexpectedEOF))
	}
	found := clone{
		defaultBranch: strings.TrimPrefix(lines[0], "refs/remotes/origin/"), base: lines[1], tip: lines[2],
		authors: slices.Compact(slices.Sorted(strings.FieldsFuncSeq(lines[3], func(r rune) bool { return r == 0 }))),
	}
	switch header := lines[4]; { // git's line before the content, empty for a file that it has.
	case len(lines) < 6 || strings.HasSuffix(header, " missing"):
	case header == "":
		found.projectFile = []byte(strings.TrimSuffix(lines[5], "\n"))
	default:
		return found, fmt.Errorf("the base's %s is a link to no file of the repository", project.FileName)
	}
	return found, nil
}

// checkClone returns an error unless the new sandbox starts from what the user meant.
func (c *creation) checkClone(ctx context.Context) error {
	found, err := c.inspectClone(ctx)
	if err != nil {
		return err
	}
	accepted, err := c.svc.CheckBase(ctx, c.plan, found.projectFile)
	if accepted {
		return errNewBaseFile
	}
	if err != nil || c.reused {
		return err
	}
	if err := c.checkBranch(ctx, found); err != nil {
		return err
	}
	return c.checkPushed(ctx, found)
}

// checkBranch guards a branch that the git host has already: the agent would push straight to it.
func (c *creation) checkBranch(ctx context.Context, found clone) error {
	if found.tip == "" {
		return nil
	}
	if c.insistsOnBase() && found.tip != found.base {
		return hint.With(fmt.Errorf("--base cannot apply: branch %q exists already, at %.12s", c.Branch(), found.tip),
			"choose a new branch, or add --adopt to go on from there, with %s as the base of its pull request", c.Spec.Base)
	}
	_, email := c.svc.Place.Identity(ctx)
	others := slices.DeleteFunc(found.authors, func(author string) bool { return author == agentEmail || strings.EqualFold(author, email) })
	if len(others) == 0 || c.Repo.IsLocal() {
		c.svc.User.Say("Branch %q exists already, and the sandbox goes on from %.12s.", c.Branch(), found.tip)
		return nil
	}
	c.svc.User.Say("Branch %q of %s exists already, with commits by %s. The agent would push to it, and could change its pull request.",
		c.Branch(), c.Repo, plain.Clip(strings.Join(others, ", "), 200))
	if c.Adopt {
		return nil
	}
	if err := c.svc.User.Confirm(ctx, "Give that branch to the agent?"); err != nil {
		return hint.With(fmt.Errorf("the branch is someone else's, and %w", err), "start a new branch from it with --base %s, or add --adopt", plain.Command(c.Branch()))
	}
	return nil
}

// checkPushed guards against a start without the user's commits on the branch, or on what it starts from.
func (c *creation) checkPushed(ctx context.Context, found clone) error {
	if c.svc.Place.Repo != c.Repo {
		return nil
	}
	branches := []string{c.Branch()}
	if base := cmp.Or(string(c.Spec.Base), found.defaultBranch); found.tip == "" && base != "" {
		branches = append(branches, base)
	}
	if c.Spec.Upstream != "" { // It starts from there, whatever the user's copy of the base has.
		branches = branches[:1]
	}
	for _, branch := range branches {
		count, err := c.svc.Place.Unpushed(ctx, "refs/heads/"+branch)
		if err != nil {
			return err
		}
		if count == 0 {
			continue
		}
		c.svc.User.Say("Your branch %q has %s that origin lacks, and that the sandbox would start without.", branch, dialog.Count(count, "unpushed commit"))
		if err := c.svc.User.Confirm(ctx, "Start all the same?"); err != nil {
			return hint.With(fmt.Errorf("your commits would be left behind, and %w", err), "push them with %q, or add --yes", plain.Command("git", "push", "origin", branch))
		}
	}
	return nil
}

// sayLeftBehind names what else the checkout has, and the sandbox does not.
func (c *creation) sayLeftBehind(ctx context.Context) {
	here := c.svc.Place
	if !here.Is(c.Repo) {
		return
	}
	if count, err := here.Unpushed(ctx, "HEAD"); err == nil && count > 0 && here.Repo == c.Repo {
		c.svc.User.Say("This checkout has %d unpushed commit(s), which the sandbox does not see.", count)
	}
	if count := here.Uncommitted(ctx); count > 0 {
		c.svc.User.Say("This checkout has %s, which the sandbox does not see.", dialog.Count(count, "uncommitted change"))
	}
}
