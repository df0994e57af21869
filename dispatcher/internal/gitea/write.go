package gitea

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/gateway"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/dispatcher/internal/gateway/wording"
)

// maxBody holds the longest comment that is of use, with every character escaped.
const maxBody = 1 << 20

// input is all that a write can carry. The agent's body is read into it, and it is encoded
// afresh, so Gitea finds nothing there that was not judged. A key that is not here is dropped.
type input struct {
	Head          string   `json:"head,omitempty"`
	Base          string   `json:"base,omitempty"`
	Title         string   `json:"title,omitempty"`
	Body          *string  `json:"body,omitempty"`
	State         string   `json:"state,omitempty"`
	Event         string   `json:"event,omitempty"`
	Labels        []int64  `json:"labels,omitempty"`
	Milestone     int64    `json:"milestone,omitempty"`
	Assignees     []string `json:"assignees,omitempty"`
	Reviewers     []string `json:"reviewers,omitempty"`
	TeamReviewers []string `json:"team_reviewers,omitempty"`
}

func (in input) text() string { return *cmp.Or(in.Body, new("")) }

// write is one request that is being judged.
type write struct {
	Gateway
	// repo is the name of the sandbox's repository, or of its upstream, and numbers are those in the rest of the path.
	repo    string
	numbers []int
	what    string
	in      input
	// saw is given the answer.
	saw func([]byte)
}

// writes are the listed ones. Each judges its input, and returns what to send of it.
var writes = map[string]func(*write, context.Context) (input, error){
	"POST /pulls":                       (*write).openPull,
	"PATCH /pulls/N":                    (*write).editPull,
	"PATCH /issues/N":                   (*write).editPull,
	"POST /pulls/N/reviews":             (*write).review,
	"POST /pulls/N/requested_reviewers": (*write).requestReview,
	"POST /issues":                      (*write).openIssue,
	"POST /issues/N/comments":           (*write).comment,
	"PATCH /issues/comments/N":          (*write).editComment,
	"POST /issues/N/labels":             (*write).addLabels,
	"DELETE /issues/N/labels/N":         (*write).removeLabel,
}

var number = regexp.MustCompile(`/[1-9][0-9]{0,14}\b`)

func (g Gateway) serveWrite(x *gateway.Exchange, path gateway.Path, what string, placeholder bool) error {
	name := g.Granted(path.Repo)
	judge := writes[x.R.Method+" "+number.ReplaceAllLiteralString(path.Rest, "/N")]
	switch {
	case mergeWrites.MatchString(path.Rest):
		return rule.RefuseMerge(what)
	case judge == nil && x.R.Method == http.MethodDelete:
		return rule.RefuseDeletion(what)
	case reviewWrites.MatchString(path.Rest):
		return rule.RefuseApproval(what)
	case judge == nil || !placeholder || strings.Contains(path.Rest, "N"):
		return rule.RefuseUnlisted(what)
	case !g.IsHome(name):
		return rule.RefuseOtherRepository(what, g.Policy.Repo.Path)
	case !g.Policy.Push:
		return rule.RefuseReadOnly(what)
	}
	if err := g.CheckToken(); err != nil {
		return err
	}
	w := &write{Gateway: g, repo: name, what: what}
	for _, digits := range number.FindAllString(path.Rest, -1) {
		n, _ := strconv.Atoi(digits[1:]) // The pattern has checked it.
		w.numbers = append(w.numbers, n)
	}
	err := json.NewDecoder(io.LimitReader(x.R.Body, maxBody)).Decode(&w.in)
	if err != nil && x.R.Method != http.MethodDelete {
		return rule.RefuseMalformed("its body is not a JSON object of at most 1 MiB, with labels by their IDs")
	}
	if err := wording.Of(g.Policy).Check(what, w.in.Title, w.in.text()); err != nil {
		return err
	}
	out, err := judge(w, x.R.Context())
	if _, refused := errors.AsType[*refusal.Error](err); refused {
		return err
	} else if err != nil {
		return rule.RefuseUnverified(what, err)
	}
	if err := g.Allow(x, rule.Write); err != nil {
		return err
	}
	body, _ := json.Marshal(out) // It holds only text and numbers.
	return g.Forward(x, "/repos/"+name+path.Rest, "", body, w.saw)
}
