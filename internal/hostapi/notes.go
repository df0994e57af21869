package hostapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
)

// Note is a review, a comment on a line, or a comment on the pull request as a whole.
type Note struct {
	// Key is the same at every reading.
	Key string `json:"-"`

	ID   int64
	User User
	Body string
	// Association is GitHub's word for what the author is to the repository.
	Association string    `json:"author_association"`
	Created     time.Time `json:"created_at"`

	// These are a review's. Gitea counts its line comments.
	State     string
	Dismissed bool
	Submitted time.Time `json:"submitted_at"`
	Comments  int       `json:"comments_count"`

	// These are a line comment's. Gitea calls the line its position.
	Path           string
	Line, Position int
}

// Verdict is a review's, or "".
func (n Note) Verdict() report.Verdict {
	switch {
	case n.Dismissed:
	case n.State == "APPROVED":
		return report.Approved
	case n.State == "CHANGES_REQUESTED" || n.State == "REQUEST_CHANGES":
		return report.ChangesRequested
	}
	return ""
}

// Time is when others could first read it.
func (n Note) Time() time.Time { return cmp.Or(n.Submitted, n.Created) }

// AsksForWork reports whether it may give an agent something to do. What an agent wrote never does, nor the words of an approval.
func (n Note) AsksForWork() bool {
	body := strings.TrimSpace(strings.ReplaceAll(n.Body, "\r\n", "\n"))
	signed := strings.HasSuffix("\n\n"+body, policy.Signature)
	return n.Verdict() == report.ChangesRequested || body != "" && !signed && !n.Dismissed && n.State != "APPROVED" && n.State != "DISMISSED"
}

// Notes lists those of a pull request, the oldest first. A review that is still a draft is left out.
func (c *Client) Notes(ctx context.Context, name string, number int) (notes []Note, err error) {
	add := func(kind, route string) (added []Note) {
		if err == nil {
			added, err = List[Note](ctx, c, "/repos/"+name+route, "")
		}
		added = slices.DeleteFunc(added, func(n Note) bool { return n.State == "PENDING" || n.State == "REQUEST_REVIEW" })
		for _, n := range added {
			n.Key = fmt.Sprint(kind, n.ID)
			notes = append(notes, n)
		}
		return added
	}
	pull := fmt.Sprint("/pulls/", number)
	for _, review := range add("review-", pull+"/reviews") {
		if review.Comments > 0 {
			add("line-", fmt.Sprintf("%s/reviews/%d/comments", pull, review.ID))
		}
	}
	if c.Host.Kind == githost.GitHub {
		add("line-", pull+"/comments")
	}
	add("comment-", fmt.Sprintf("/issues/%d/comments", number))
	slices.SortStableFunc(notes, func(a, b Note) int { return a.Time().Compare(b.Time()) })
	return notes, err
}

// Writes reports whether a note's author has write access to a repository. GitHub tells only those who have it too, and
// Gitea only administrators. Others must make do with who belongs to the repository, or to its organization.
func (c *Client) Writes(ctx context.Context, name string, n Note) (bool, error) {
	if n.User.Login == "" || n.User.Type == "Bot" {
		return false, nil
	}
	access, err := Get[struct{ Permission string }](ctx, c, "/repos/"+name+"/collaborators/"+url.PathEscape(n.User.Login)+"/permission")
	switch {
	case Answered(err, http.StatusNotFound):
		return false, nil
	case !Answered(err, http.StatusForbidden):
		return slices.Contains([]string{"write", "admin", "owner"}, access.Permission), err
	case c.Host.Kind == githost.GitHub:
		return slices.Contains([]string{"OWNER", "MEMBER", "COLLABORATOR"}, n.Association), nil
	}
	members, err := Get[[]User](ctx, c, "/repos/"+name+"/assignees")
	return slices.ContainsFunc(members, func(u User) bool { return u.Login == n.User.Login }), err
}
