package gitea

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/gateway/bots"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/dispatcher/internal/gateway/wording"
	"cage.dev/cage/internal/hostapi"
)

func (w *write) openPull(ctx context.Context) (input, error) {
	in, own := w.in, w.Policy.Repo.Path
	owner, _, _ := strings.Cut(own, "/")
	if prefix, branch, ok := strings.Cut(in.Head, ":"); ok && strings.EqualFold(prefix, owner) {
		in.Head = branch
	}
	if in.Head != w.Policy.Branch {
		return in, rule.RefuseOtherPullRequest("a pull request from "+rule.Quote(in.Head), w.Policy.Branch)
	}
	if w.repo != own {
		if in.Head = owner + ":" + in.Head; strings.HasPrefix(strings.ToLower(w.repo), strings.ToLower(owner)+"/") { // Gitea would take the upstream's branch.
			return in, rule.RefuseOtherPullRequest("a pull request from a fork that has its upstream's owner", w.Policy.Branch)
		}
	}
	in.Body = new(wording.Of(w.Policy).Description(in.text()))
	w.saw = func(answer []byte) {
		var p hostapi.Pull
		_ = json.Unmarshal(answer, &p) // The next push finds it too.
		w.Opened(p.Number, p.URL)
	}
	return in, w.checkLabels(ctx, in.Labels, bots.Obeyed, "set")
}

// ownPull returns the pull request in the path, if it comes from the sandbox's branch.
func (w *write) ownPull(ctx context.Context) (hostapi.Pull, error) {
	own, ownErr := w.Client.Repository(ctx, w.Policy.Repo.Path)
	p, err := w.Client.Pull(ctx, w.repo, w.numbers[0])
	switch {
	case hostapi.Answered(err, http.StatusNotFound):
		return p, rule.RefuseIssueWrite(w.what)
	case ownErr != nil || err != nil:
		return p, cmp.Or(ownErr, err)
	case !p.From(own, w.Policy.Branch):
		return p, rule.RefuseOtherPullRequest(w.what, w.Policy.Branch)
	}
	return p, nil
}

func (w *write) editPull(ctx context.Context) (input, error) {
	in := input{Title: w.in.Title, Body: w.in.Body, Base: w.in.Base, State: w.in.State, Milestone: w.in.Milestone, Assignees: w.in.Assignees}
	p, err := w.ownPull(ctx)
	if err != nil {
		return in, err
	}
	if len(w.in.Labels) > 0 {
		return in, rule.RefuseUnlisted("replacing all of a pull request's labels")
	}
	if in.Body != nil {
		in.Body = new(wording.Of(w.Policy).Description(*in.Body))
	}
	w.saw = func([]byte) { _, _ = w.AskAboutBranch(ctx) }      // Only for the report.
	if in.Title == "" && in.Base == "" && in.State != "open" { // A title says whether it is a draft.
		return in, nil
	}
	if label := w.MergingLabel(p); label != "" {
		return in, rule.RefuseBotCommand(w.what, "put forward a pull request that has the label "+rule.Quote(label), "leave that to the user")
	}
	armed, err := w.armed(ctx, p)
	if armed {
		return in, rule.RefuseArmed(w.what)
	}
	return in, err
}

func (w *write) review(ctx context.Context) (input, error) {
	if w.in.Event != "COMMENT" {
		return input{}, rule.RefuseApproval("a review that is not a comment")
	}
	_, err := w.ownPull(ctx)
	return input{Event: w.in.Event, Body: new(wording.Of(w.Policy).Comment(w.in.text()))}, err
}

func (w *write) requestReview(ctx context.Context) (input, error) {
	_, err := w.ownPull(ctx)
	return input{Reviewers: w.in.Reviewers, TeamReviewers: w.in.TeamReviewers}, err
}

func (w *write) openIssue(ctx context.Context) (input, error) {
	if !w.Policy.WriteIssues {
		return input{}, rule.RefuseIssueWrite("opening an issue")
	}
	return input{Title: w.in.Title, Body: w.in.Body, Labels: w.in.Labels, Milestone: w.in.Milestone}, w.checkLabels(ctx, w.in.Labels, bots.Obeyed, "set")
}

func (w *write) comment(ctx context.Context) (input, error) {
	_, err := w.ownPull(ctx)
	if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Rule == rule.IssuesReadOnly && w.Policy.WriteIssues {
		var issue hostapi.Issue // A token that may not read pull requests finds none under any number.
		if issue, err = w.Client.Issue(ctx, w.repo, w.numbers[0]); issue.PullRequest != nil {
			err = rule.RefuseOtherPullRequest(w.what, w.Policy.Branch)
		}
	}
	w.saw = func(answer []byte) {
		var added struct{ ID int }
		if json.Unmarshal(answer, &added) == nil {
			w.Memory.Add(fmt.Sprint("comment-", added.ID))
		}
	}
	return input{Body: new(wording.Of(w.Policy).Comment(w.in.text()))}, err
}

func (w *write) editComment(context.Context) (input, error) {
	if !w.Memory.Has(fmt.Sprint("comment-", w.numbers[0])) {
		return input{}, rule.RefuseOtherAuthor(w.what)
	}
	return input{Body: new(wording.Of(w.Policy).Comment(w.in.text()))}, nil
}

func (w *write) addLabels(ctx context.Context) (input, error) {
	if _, err := w.ownPull(ctx); err != nil {
		return input{}, err
	}
	return input{Labels: w.in.Labels}, w.checkLabels(ctx, w.in.Labels, bots.Obeyed, "set")
}

func (w *write) removeLabel(ctx context.Context) (input, error) {
	if _, err := w.ownPull(ctx); err != nil {
		return input{}, err
	}
	return input{}, w.checkLabels(ctx, []int64{int64(w.numbers[1])}, bots.Holds, "remove")
}

// checkLabels refuses the labels that a bot would act on, and those whose names are unknown.
// Setting a scoped label, such as "status/ready", removes the others of its scope.
func (w *write) checkLabels(ctx context.Context, ids []int64, obeyed func(string) bool, verb string) error {
	if len(ids) == 0 || w.Policy.BotCommands {
		return nil
	}
	labels, err := hostapi.List[hostapi.Label](ctx, w.Client, "/repos/"+w.repo+"/labels", "")
	if err != nil {
		return err
	}
	for _, id := range ids {
		i := slices.IndexFunc(labels, func(l hostapi.Label) bool { return l.ID == id })
		if i < 0 {
			return rule.RefuseUnlisted("a label that is not the repository's own")
		}
		name := labels[i].Name
		scope := name[:strings.LastIndexByte(name, '/')+1]
		displaces := func(l hostapi.Label) bool {
			return l.ID != id && strings.HasPrefix(l.Name, scope) && bots.Holds(l.Name)
		}
		if obeyed(name) || verb == "set" && scope != "" && slices.ContainsFunc(labels, displaces) {
			return rule.RefuseBotCommand(w.what, verb+" the label "+rule.Quote(name), "leave that to the user")
		}
	}
	return nil
}
