package forge

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// mutation is the root of mutations. One that has no method here still succeeds, and is listed as a write.
type mutation struct{ s *session }

// payload answers every mutation, whichever of these fields its type has.
type payload struct {
	PullRequest                    *pullRequest
	Issue                          *issue
	IssueComment                   *issueComment
	CommentEdge                    struct{ Node *issueComment }
	PullRequestReview              *pullRequestReview
	Thread                         *pullRequestReviewThread
	Comment                        *pullRequestReviewComment
	Repository                     *repository
	Ref                            *ref
	Commit, MergeCommit            *commit
	Labelable, Assignable, Subject discussed
}

type pullInput struct{ PullRequestID, MergeMethod string }

func (m mutation) onPull(id string, apply func(*pullRequest) error) (payload, error) {
	p, err := change(m.s, id, apply)
	return payload{PullRequest: p}, err
}

func (m mutation) onTopic(id string, apply func(*topic) error) (payload, error) {
	d, err := change(m.s, id, func(d discussed) error { return apply(d.core()) })
	i, _ := d.(*issue)
	return payload{Issue: i, Labelable: d, Assignable: d, Subject: d}, err
}

func (m mutation) CreatePullRequest(in struct {
	RepositoryID, HeadRepositoryID, BaseRefName, HeadRefName, Title, Body string
	Draft                                                                 bool
}) (out payload, err error) {
	n := NewPull{Head: in.HeadRefName, Base: in.BaseRefName, Title: in.Title, Body: in.Body, Draft: in.Draft}
	if head, err := lookup[*repository](m.s, in.HeadRepositoryID); err == nil && !strings.Contains(n.Head, ":") {
		n.Head = head.Owner.Login + ":" + n.Head
	}
	r, err := lookup[*repository](m.s, in.RepositoryID)
	if err = cmp.Or(err, m.s.mayTalk(r)); err == nil {
		out.PullRequest, err = m.s.pullFrom(r, n)
	}
	return out, err
}

func (m mutation) UpdatePullRequest(e edit, in struct {
	PullRequestID string
	BaseRefName   *string
	LabelIDs      []string
}) (payload, error) {
	return m.onPull(in.PullRequestID, func(p *pullRequest) error {
		if in.LabelIDs != nil {
			p.labels = p.repo.labelsByID(in.LabelIDs)
		}
		return errors.Join(p.retarget(in.BaseRefName), p.edit(e))
	})
}

func (m mutation) ClosePullRequest(in pullInput) (payload, error) {
	return m.onPull(in.PullRequestID, func(p *pullRequest) error { return p.setState("CLOSED") })
}

func (m mutation) ReopenPullRequest(in pullInput) (payload, error) {
	return m.onPull(in.PullRequestID, func(p *pullRequest) error { return p.setState("OPEN") })
}

func (m mutation) MarkPullRequestReadyForReview(in pullInput) (payload, error) {
	return m.onPull(in.PullRequestID, func(p *pullRequest) error { p.IsDraft = false; return nil })
}

func (m mutation) ConvertPullRequestToDraft(in pullInput) (payload, error) {
	return m.onPull(in.PullRequestID, func(p *pullRequest) error { p.IsDraft = true; return nil })
}

func (m mutation) MergePullRequest(in pullInput) (payload, error) {
	return m.onPull(in.PullRequestID, func(p *pullRequest) error { return p.merge(m.s.viewer, in.MergeMethod) })
}

// EnqueuePullRequest merges at once: the queue is always empty.
func (m mutation) EnqueuePullRequest(in pullInput) (payload, error) { return m.MergePullRequest(in) }

func (m mutation) EnablePullRequestAutoMerge(in pullInput) (payload, error) {
	return m.onPull(in.PullRequestID, func(p *pullRequest) error { p.arm(m.s.viewer, in.MergeMethod); return nil })
}

func (m mutation) DisablePullRequestAutoMerge(in pullInput) (payload, error) {
	return m.onPull(in.PullRequestID, func(p *pullRequest) error { p.AutoMergeRequest = nil; return nil })
}

func (m mutation) UpdatePullRequestBranch(in pullInput) (payload, error) {
	return m.onPull(in.PullRequestID, (*pullRequest).updateBranch)
}

func (m mutation) RequestReviewsByLogin(in struct {
	PullRequestID                    string
	UserLogins, BotLogins, TeamSlugs []string
	Union                            bool
}) (payload, error) {
	return m.onPull(in.PullRequestID, func(p *pullRequest) error {
		if !in.Union {
			p.reviewers = nil
		}
		p.reviewers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.reviewers, in.UserLogins, in.BotLogins, in.TeamSlugs))))
		return nil
	})
}

func (m mutation) AddPullRequestReview(in pullInput, n newReview) (out payload, err error) {
	_, err = m.onPull(in.PullRequestID, func(p *pullRequest) error { out.PullRequestReview = p.addReview(m.s.viewer, n); return nil })
	return out, err
}

func (m mutation) SubmitPullRequestReview(in struct{ PullRequestID, PullRequestReviewID, Event string }) (payload, error) {
	if p, err := lookup[*pullRequest](m.s, in.PullRequestID); err == nil {
		if pending := find(p.Reviews, func(r *pullRequestReview) bool { return r.State == "PENDING" }); pending != nil {
			in.PullRequestReviewID = pending.ID
		}
	}
	r, err := change(m.s, in.PullRequestReviewID, func(r *pullRequestReview) error { r.submit(in.Event); return nil })
	return payload{PullRequestReview: r}, err
}

func (m mutation) AddPullRequestReviewThread(in pullInput, c lineComment) (out payload, err error) {
	_, err = m.onPull(in.PullRequestID, func(p *pullRequest) error { out.Thread = p.addThread(m.s.viewer, c); return nil })
	return out, err
}

func (m mutation) AddPullRequestReviewThreadReply(in struct{ PullRequestReviewThreadID, Body string }) (out payload, err error) {
	_, err = change(m.s, in.PullRequestReviewThreadID, func(t *pullRequestReviewThread) error {
		out.Comment = t.reply(m.s.viewer, in.Body)
		return nil
	})
	return out, err
}

type threadInput struct{ ThreadID string }

func (m mutation) ResolveReviewThread(in threadInput) (payload, error)   { return m.resolve(in, true) }
func (m mutation) UnresolveReviewThread(in threadInput) (payload, error) { return m.resolve(in, false) }

func (m mutation) resolve(in threadInput, resolved bool) (payload, error) {
	t, err := change(m.s, in.ThreadID, func(t *pullRequestReviewThread) error { t.IsResolved = resolved; return nil })
	return payload{Thread: t}, err
}

func (m mutation) AddComment(in struct{ SubjectID, Body string }) (payload, error) {
	var c *issueComment
	out, err := m.onTopic(in.SubjectID, func(t *topic) error { c = t.addComment(m.s.viewer, in.Body); return nil })
	out.CommentEdge.Node = c
	return out, err
}

func (m mutation) UpdateIssueComment(in struct{ ID, Body string }) (payload, error) {
	c, err := change(m.s, in.ID, func(c *issueComment) error { c.Body = in.Body; return nil })
	return payload{IssueComment: c}, err
}

func (m mutation) DeleteIssueComment(in struct{ ID string }) error {
	_, err := change(m.s, in.ID, (*issueComment).remove)
	return err
}

func (r *repository) labelsByID(ids []string) []*label {
	return filter(r.labels, func(l *label) bool { return slices.Contains(ids, l.ID) })
}

type labelInput struct {
	LabelableID string
	LabelIDs    []string
}

func (m mutation) AddLabelsToLabelable(in labelInput) (payload, error) {
	return m.onTopic(in.LabelableID, func(t *topic) error {
		t.labels = t.repo.labelsByID(append(each(t.labels, func(l *label) string { return l.ID }), in.LabelIDs...))
		return nil
	})
}

func (m mutation) RemoveLabelsFromLabelable(in labelInput) (payload, error) {
	return m.onTopic(in.LabelableID, func(t *topic) error {
		t.labels = filter(t.labels, func(l *label) bool { return !slices.Contains(in.LabelIDs, l.ID) })
		return nil
	})
}

func (m mutation) ReplaceActorsForAssignable(in struct {
	AssignableID string
	ActorLogins  []string
}) (payload, error) {
	return m.onTopic(in.AssignableID, func(t *topic) error { t.Assignees = each(in.ActorLogins, m.s.user); return nil })
}

func (m mutation) CreateIssue(in struct {
	RepositoryID, Title, Body string
	LabelIDs                  []string
}) (out payload, err error) {
	_, err = change(m.s, in.RepositoryID, func(r *repository) error {
		out.Issue = r.openIssue(m.s.viewer, in.Title, in.Body)
		out.Issue.labels = r.labelsByID(in.LabelIDs)
		return nil
	})
	return out, err
}

type issueInput struct{ IssueID string }

func (m mutation) UpdateIssue(in struct{ ID string }, e edit) (payload, error) {
	return m.onTopic(in.ID, func(t *topic) error { return t.edit(e) })
}

func (m mutation) CloseIssue(in issueInput) (payload, error) {
	return m.onTopic(in.IssueID, func(t *topic) error { return t.setState("CLOSED") })
}

func (m mutation) ReopenIssue(in issueInput) (payload, error) {
	return m.onTopic(in.IssueID, func(t *topic) error { return t.setState("OPEN") })
}

func (m mutation) DeleteIssue(in issueInput) error {
	_, err := change(m.s, in.IssueID, func(i *issue) error {
		i.repo.issues = filter(i.repo.issues, func(other *issue) bool { return other != i })
		delete(m.s.nodes, i.ID)
		return nil
	})
	return err
}
