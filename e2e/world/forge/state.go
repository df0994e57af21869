package forge

import (
	"maps"
	"slices"
)

// Repo is a repository's state at one moment.
type Repo struct {
	ID, Name, Description, DefaultBranch string
	Private, Deleted                     bool
	// Refs maps full ref names to object IDs.
	Refs   map[string]string
	Pulls  []Pull
	Issues []Issue
	// Runs are the IDs of the workflow runs, oldest first.
	Runs     []int
	Releases []string
}

// Tip returns the commit at a branch, or "" if there is no such branch.
func (r Repo) Tip(branch string) string { return r.Refs[heads+branch] }

// PullOf returns the newest pull request from one of the repository's own branches.
func (r Repo) PullOf(branch string) (Pull, bool) {
	for _, p := range slices.Backward(r.Pulls) {
		if p.Head == branch && p.HeadRepo == r.Name {
			return p, true
		}
	}
	return Pull{}, false
}

// Issue is an issue, or what a pull request shares with one.
type Issue struct {
	ID, Title, Body, Author, URL string
	Number                       int
	// State is OPEN, CLOSED or MERGED.
	State             string
	Labels, Assignees []string
	Comments          []Comment
}

// Pull is a pull request.
type Pull struct {
	Issue
	HeadRepo, Head, Base string
	Draft, AutoMerge     bool
	Reviewers            []string
	Reviews              []Review
	Threads              []Thread
}

// Comment is a comment on an issue, a pull request or a line.
type Comment struct{ ID, Author, Body string }

// Review is a review. Its State is COMMENTED, APPROVED, CHANGES_REQUESTED or PENDING.
type Review struct{ ID, Author, Body, State string }

// Thread is a line comment and its replies.
type Thread struct {
	ID, Path string
	Line     int
	Resolved bool
	Comments []Comment
}

// Gist maps file names to their text.
type Gist struct {
	Public bool
	Files  map[string]string
}

// Write is a change that a client asked for and the git host made.
type Write struct {
	Seq int
	// Repo is empty for a write outside any repository.
	Repo, Actor string
	// Operation is "push", "auto-merge", "lfs-upload", a GraphQL mutation's name, or a REST "METHOD /path".
	Operation string
	// Detail is "REF OLD NEW" for a push, and the start of the input for an API call.
	Detail string
}

// Repo returns a repository's state, even after it was deleted.
func (f *Forge) Repo(name string) (Repo, error) {
	return within(f, name, func(r *repository) (Repo, error) {
		return Repo{
			ID: r.ID, Name: r.NameWithOwner, Description: r.Description, DefaultBranch: r.defaultBranch,
			Private: r.IsPrivate, Deleted: r.deleted, Refs: maps.Clone(r.refs),
			Pulls:    each(r.pulls, (*pullRequest).snapshot),
			Issues:   each(r.issues, func(i *issue) Issue { return i.snapshot() }),
			Runs:     each(r.runs, func(run *workflowRun) int { return run.DatabaseID }),
			Releases: each(r.releases, func(rel *release) string { return rel.TagName }),
		}, nil
	})
}

// Writes lists the writes to a repository, or with no name all writes.
func (f *Forge) Writes(name string) ([]Write, error) {
	if name != "" {
		return within(f, name, func(r *repository) ([]Write, error) {
			return filter(f.writes, func(w Write) bool { return w.Repo == r.NameWithOwner }), nil
		})
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.writes), nil
}

// Gists lists the gists.
func (f *Forge) Gists(None) ([]Gist, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.gists), nil
}

func (t *topic) snapshot() Issue {
	return Issue{
		ID: t.ID, Title: t.Title, Body: t.Body, Author: t.Author.Login, URL: t.URL, Number: t.Number, State: t.State,
		Labels:    each(t.labels, func(l *label) string { return l.Name }),
		Assignees: each(t.Assignees, func(u *user) string { return u.Login }),
		Comments:  each(t.Comments, func(c *issueComment) Comment { return c.snapshot() }),
	}
}

func (r *remark) snapshot() Comment { return Comment{r.ID, r.Author.Login, r.Body} }

func (p *pullRequest) snapshot() Pull {
	return Pull{
		Issue: p.topic.snapshot(), HeadRepo: p.HeadRepository.NameWithOwner, Head: p.HeadRefName, Base: p.BaseRefName,
		Draft: p.IsDraft, AutoMerge: p.AutoMergeRequest != nil, Reviewers: slices.Clone(p.reviewers),
		Reviews: each(p.Reviews, func(r *pullRequestReview) Review { return Review{r.ID, r.Author.Login, r.Body, r.State} }),
		Threads: each(p.ReviewThreads, func(t *pullRequestReviewThread) Thread {
			return Thread{t.ID, t.Path, t.Line, t.IsResolved, each(t.Comments, func(c *pullRequestReviewComment) Comment { return c.snapshot() })}
		}),
	}
}

// Storage is a repository's folder, and the bytes that fetches have got of it.
type Storage struct {
	Dir    string
	Served int64
}

func (f *Forge) Storage(name string) (Storage, error) {
	return within(f, name, func(r *repository) (Storage, error) { return Storage{r.dir, r.served.Load()}, nil })
}
