package plan

import (
	"context"
	"fmt"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/project"
)

// File is a repository's .cage.yaml. A missing file counts as an empty one,
// since removing it loosens as much as any edit.
type File struct {
	repo     repo.Repo
	document []byte
	// now is the checkout's version or, where the checkout does not decide, the accepted one.
	now, accepted *project.Layer
	// inCheckout says that the checkout has the file, and fromBase that now came from the git host.
	inCheckout, fromBase bool
	// outdated says that the accepted version is no longer a valid one, so that any other needs accepting.
	outdated bool
}

// Pending reports whether the user has yet to accept this version.
func (f File) Pending() bool { return f.outdated || !project.Same(f.now, f.accepted) }

// File reads the file on this machine only: the copy in a sandbox's workspace is the agent's.
func (pl Planner) File(r repo.Repo) (File, error) {
	f := File{repo: r}
	record, err := project.ReadAccepted(pl.Store, r)
	if err != nil {
		return f, hint.With(err, "remove that file, and accept %s again", project.FileName)
	}
	if pl.Place.Is(r) {
		if f.document, err = project.ReadFrom(pl.Place.Dir()); err != nil {
			return f, hint.Usage(err)
		}
		if f.now, err = project.Parse(project.FileName, f.document); err != nil {
			return f, hint.Usage(hint.With(err, schemaHint))
		}
	}
	f.inCheckout = f.document != nil
	// A checkout that is older than the base's file has not removed it.
	decides := pl.Place.Is(r) && (f.inCheckout || !record.FromBase)
	f.accepted, err = project.Parse("accepted "+project.FileName, record.Document)
	switch {
	case err != nil && !decides:
		return f, hint.Usage(hint.With(err, "correct %s in a checkout of the repository, and accept it there", project.FileName))
	case err != nil:
		f.outdated = true
		f.accepted, err = project.Parse("", nil)
	case !decides:
		f.now = f.accepted
	}
	return f, err
}

// Accept shows how the file differs from the accepted one, asks, and records a yes.
func (pl Planner) Accept(ctx context.Context, f File) error {
	change := "has changed since you accepted it"
	switch {
	case f.outdated:
		change = "replaces an accepted version that is no longer valid"
	case f.now.Empty():
		change = "is gone or empty, and you had accepted one"
	case f.accepted.Empty():
		change = "is new to cage"
	}
	pl.User.Say("The %s of %s %s. An agent can edit that file, so read this:", project.FileName, f.repo, change)
	pl.User.ShowDiff(project.Diff(f.accepted, f.now))
	if err := pl.User.Confirm(ctx, "Accept it?"); err != nil {
		return fmt.Errorf("%s is not accepted: %w", project.FileName, err)
	}
	if pl.DryRun {
		return nil
	}
	return project.Accept(pl.Store, f.repo, project.Accepted{Document: f.document, FromBase: f.fromBase})
}

// CheckBase compares the .cage.yaml of a new sandbox's base with the one in its plan. Unless the
// checkout has its own, one that differs needs accepting. It reports whether one was accepted.
func (pl Planner) CheckBase(ctx context.Context, p Plan, document []byte) (bool, error) {
	if document == nil || p.Request.Repo.IsLocal() {
		return false, nil
	}
	base, err := project.Parse("the base's "+project.FileName, document)
	switch {
	case err == nil && project.Same(base, p.File.now):
		return false, nil
	case p.File.inCheckout:
		pl.User.Say("The base has another %s than this checkout, whose version applies.", project.FileName)
		return false, nil
	case err != nil:
		return false, hint.Usage(hint.With(err, "correct it in a checkout of the repository, and run this there"))
	}
	err = pl.Accept(ctx, File{repo: p.Request.Repo, document: document, now: base, accepted: p.File.now, fromBase: true})
	return err == nil, err
}
