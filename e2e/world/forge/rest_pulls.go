package forge

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

type bodyInput struct{ Body string }

func pullRoutes() routes {
	return routes{
		"GET R/pulls": (*call).listPulls,
		"POST R/pulls": with(func(c *call, n NewPull) (any, error) {
			p, err := c.pullFrom(c.repo, n)
			if err != nil {
				return nil, err
			}
			return c.restPull(p), nil
		}),
		"GET R/pulls/{n}": on(pullInPath, func(c *call, p *pullRequest) (any, error) {
			if c.accepts("diff") || c.accepts("patch") {
				return p.diff()
			}
			o := c.restPull(p)
			o["merged"], o["mergeable"], o["mergeable_state"] = p.Merged(), p.Mergeable() == "MERGEABLE", strings.ToLower(p.MergeStateStatus())
			return o, nil
		}),
		"PATCH R/pulls/{n}": onWith(pullInPath, func(c *call, p *pullRequest, in struct {
			edit
			Base *string
		}) (any, error) {
			err := errors.Join(p.retarget(in.Base), p.edit(in.edit))
			return c.restPull(p), err
		}),
		"PUT R/pulls/{n}/merge": onWith(pullInPath, func(c *call, p *pullRequest, in struct {
			Method string `json:"merge_method"`
		}) (any, error) {
			return object{"merged": true}, p.merge(c.viewer, in.Method)
		}),
		"PUT R/pulls/{n}/update-branch": on(pullInPath, func(_ *call, p *pullRequest) (any, error) { return object{}, p.updateBranch() }),
		"GET R/pulls/{n}/files": on(pullInPath, func(_ *call, p *pullRequest) (any, error) {
			return each(p.Files(), func(f changedFile) object {
				return object{"filename": f.Path, "additions": f.Additions, "deletions": f.Deletions}
			}), nil
		}),
		"GET R/pulls/{n}/commits": on(pullInPath, func(_ *call, p *pullRequest) (any, error) {
			commits, err := p.Commits()
			return each(commits, func(m pullRequestCommit) object { return m.Commit.rest() }), err
		}),
		"GET R/pulls/{n}/reviews": on(pullInPath, func(_ *call, p *pullRequest) (any, error) {
			return each(p.Reviews, (*pullRequestReview).rest), nil
		}),
		"POST R/pulls/{n}/reviews": onWith(pullInPath, func(c *call, p *pullRequest, n newReview) (any, error) {
			return p.addReview(c.viewer, n).rest(), nil
		}),
		"POST R/pulls/{n}/reviews/{id}/events": onWith(numbered[*pullRequestReview], func(_ *call, r *pullRequestReview, n newReview) (any, error) {
			r.submit(n.Event)
			return r.rest(), nil
		}),
		"GET R/pulls/{n}/comments": on(pullInPath, func(_ *call, p *pullRequest) (any, error) {
			comments := []object{}
			for _, t := range p.ReviewThreads {
				comments = append(comments, each(t.Comments, (*pullRequestReviewComment).rest)...)
			}
			return comments, nil
		}),
		"POST R/pulls/{n}/comments": onWith(pullInPath, func(c *call, p *pullRequest, in lineComment) (any, error) {
			return p.addThread(c.viewer, in).Comments[0].rest(), nil
		}),
		"POST R/pulls/{n}/comments/{id}/replies": onWith(numbered[*pullRequestReviewComment], func(c *call, to *pullRequestReviewComment, in bodyInput) (any, error) {
			if to.PullRequest.Number != c.number("n") {
				return nil, notFound("Not Found")
			}
			return to.thread.reply(c.viewer, in.Body).rest(), nil
		}),

		"GET R/issues": func(c *call) (any, error) {
			return each(filter(c.repo.topics(), func(d discussed) bool { return c.wantsState(d.core()) }), restIssue), nil
		},
		"POST R/issues": with(func(c *call, in struct{ Title, Body string }) (any, error) {
			return restIssue(c.repo.openIssue(c.viewer, in.Title, in.Body)), nil
		}),
		"GET R/issues/{n}": on(issueInPath, func(_ *call, d discussed) (any, error) { return restIssue(d), nil }),
		"PATCH R/issues/{n}": onWith(issueInPath, func(_ *call, d discussed, e edit) (any, error) {
			err := d.core().edit(e)
			return restIssue(d), err
		}),
		"GET R/issues/{n}/comments": on(issueInPath, func(_ *call, d discussed) (any, error) {
			return each(d.core().Comments, (*issueComment).rest), nil
		}),
		"POST R/issues/{n}/comments": onWith(issueInPath, func(c *call, d discussed, in bodyInput) (any, error) {
			return d.core().addComment(c.viewer, in.Body).rest(), nil
		}),
		"PATCH R/issues/comments/{id}": onWith(numbered[*issueComment], func(_ *call, comment *issueComment, in bodyInput) (any, error) {
			comment.Body = in.Body
			return comment.rest(), nil
		}),
		"DELETE R/issues/comments/{id}": on(numbered[*issueComment], func(_ *call, comment *issueComment) (any, error) { return nil, comment.remove() }),
	}
}

func pullInPath(c *call) (*pullRequest, error) {
	return c.repo.PullRequest(numberArgument{c.number("n")})
}

func issueInPath(c *call) (discussed, error) {
	return c.repo.IssueOrPullRequest(numberArgument{c.number("n")})
}

func (t *topic) restState() string {
	if t.Closed() {
		return "closed"
	}
	return "open"
}

func (c *call) wantsState(t *topic) bool {
	state := cmp.Or(c.param("state"), "open")
	return state == "all" || state == t.restState()
}

// listPulls ignores a head that names no owner, as GitHub does.
func (c *call) listPulls() (any, error) {
	owner, branch, narrowed := strings.Cut(c.param("head"), ":")
	a := listArguments{HeadRefName: branch, BaseRefName: c.param("base")}
	a.OrderBy.Direction = strings.ToUpper(cmp.Or(c.param("direction"), "desc"))
	return each(filter(c.repo.PullRequests(a), func(p *pullRequest) bool {
		return c.wantsState(p.core()) && (!narrowed || strings.EqualFold(owner, p.HeadRepository.Owner.Login))
	}), c.restPull), nil
}

func (r *remark) rest() object {
	return object{
		"id": r.DatabaseID, "node_id": r.ID, "user": r.Author.rest(), "body": r.Body, "html_url": r.URL,
		"created_at": r.CreatedAt, "updated_at": r.UpdatedAt, "author_association": r.AuthorAssociation(),
	}
}

func (r *pullRequestReview) rest() object {
	o := r.remark.rest()
	o["state"], o["submitted_at"] = r.State, r.SubmittedAt
	delete(o, "created_at")
	delete(o, "updated_at")
	return o
}

func (c *pullRequestReviewComment) rest() object {
	o := c.remark.rest()
	o["path"], o["line"], o["pull_request_url"] = c.Path, c.Line, fmt.Sprintf("%s/pulls/%d", c.repo.apiURL(), c.PullRequest.Number)
	if c.ReplyTo != nil {
		o["in_reply_to_id"] = c.ReplyTo.DatabaseID
	}
	return o
}

func restIssue(d discussed) object {
	t := d.core()
	o := t.rest()
	o["number"], o["title"], o["state"] = t.Number, t.Title, t.restState()
	o["labels"], o["repository_url"] = each(t.labels, (*label).rest), t.repo.apiURL()
	if _, ok := d.(*pullRequest); ok {
		o["pull_request"] = object{"html_url": t.URL}
	}
	return o
}

func (c *call) restPull(p *pullRequest) object {
	end := func(r *repository, branch, oid string) object {
		return object{"ref": branch, "sha": oid, "label": r.Owner.Login + ":" + branch, "repo": r.restInFull(c.session)}
	}
	o := restIssue(p)
	delete(o, "pull_request")
	delete(o, "repository_url")
	o["head"], o["base"] = end(p.HeadRepository, p.HeadRefName, p.HeadRefOid), end(p.repo, p.BaseRefName, p.BaseRefOid)
	o["draft"], o["merged_at"], o["auto_merge"] = p.IsDraft, p.MergedAt, nil
	if a := p.AutoMergeRequest; a != nil {
		o["auto_merge"] = object{"enabled_by": a.EnabledBy.rest(), "merge_method": strings.ToLower(a.MergeMethod)}
	}
	return o
}
