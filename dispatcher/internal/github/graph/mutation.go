package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

// Limits on a list of IDs or logins, and on each of its items.
const (
	maxItems = 100
	maxName  = 256
)

// shape is the JSON form of an input's value.
type shape int

const (
	text shape = iota + 1
	flag
	list
)

// input is one key that a mutation's input may have.
type input struct {
	shape shape
	// need is what must be shown of the node IDs in the value, if it holds any.
	need Need
}

type write struct {
	// target is the key of the node that it changes, and need what that must be.
	target string
	need   Need
	inputs map[string]input
}

func writes() map[string]write {
	words, yesNo, logins := input{shape: text}, input{shape: flag}, input{shape: list}
	labels, milestone := input{list, Label}, input{text, Milestone}
	return map[string]write{
		"createPullRequest": {"repositoryId", Repository, map[string]input{
			"headRepositoryId": {text, Repository}, "headRefName": words, "baseRefName": words,
			"title": words, "body": words, "draft": yesNo, "maintainerCanModify": yesNo,
		}},
		"updatePullRequest": {"pullRequestId", OwnPullRequest, map[string]input{
			"title": words, "body": words, "baseRefName": words, "maintainerCanModify": yesNo,
			"labelIds": labels, "milestoneId": milestone,
		}},
		"closePullRequest":              {"pullRequestId", OwnPullRequest, nil},
		"reopenPullRequest":             {"pullRequestId", IdlePullRequest, nil},
		"markPullRequestReadyForReview": {"pullRequestId", IdlePullRequest, nil},
		"convertPullRequestToDraft":     {"pullRequestId", OwnPullRequest, nil},
		"addLabelsToLabelable":          {"labelableId", OwnPullRequest, map[string]input{"labelIds": labels}},
		"removeLabelsFromLabelable":     {"labelableId", OwnPullRequest, map[string]input{"labelIds": {list, LabelToRemove}}},
		"replaceActorsForAssignable":    {"assignableId", OwnPullRequest, map[string]input{"actorLogins": logins}},
		"requestReviewsByLogin": {"pullRequestId", OwnPullRequest, map[string]input{
			"userLogins": logins, "botLogins": logins, "teamSlugs": logins, "union": yesNo,
		}},
		"addPullRequestReview":            {"pullRequestId", OwnPullRequest, map[string]input{"body": words, "event": words}},
		"addPullRequestReviewThreadReply": {"pullRequestReviewThreadId", OwnThread, map[string]input{"body": words}},
		"addComment":                      {"subjectId", Commentable, map[string]input{"body": words}},
		"updateIssueComment":              {"id", OwnComment, map[string]input{"body": words}},
		"createIssue": {"repositoryId", Repository, map[string]input{
			"title": words, "body": words, "issueTemplate": words, "labelIds": labels, "milestoneId": milestone,
		}},
	}
}

// mutation judges a listed mutation's input, and returns the arguments of its copy.
func (w *walker) mutation(f *ast.Field) (ast.ArgumentList, error) {
	what := "the mutation " + f.Name
	spec, listed := writes()[f.Name]
	switch {
	case !listed:
		return nil, refuseMutation(f.Name)
	case !w.scope.Write:
		return nil, rule.RefuseReadOnly(what)
	case len(w.roots) > 1: // An earlier one could undo what was checked for a later one.
		return nil, rule.RefuseUnlisted("more than one mutation in a request")
	case len(f.Arguments) != 1 || f.Arguments[0].Name != "input":
		return nil, rule.RefuseMalformed(what + " takes one argument, input")
	}
	given, _ := w.resolve(f.Arguments[0].Value).(map[string]any)
	target, _ := given[spec.target].(string)
	if err := w.claim(Claim{ID: target, Need: spec.need}); err != nil {
		return nil, err
	}
	judged := map[string]any{spec.target: target}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		value := given[key]
		allowed, known := spec.inputs[key]
		items, isList := value.([]any)
		switch {
		case key == spec.target, key == "clientMutationId":
			continue
		case !known && (value == nil || isList && len(items) == 0): // gh sends keys that it has no value for.
			continue
		case !known:
			return nil, rule.RefuseUnlisted(fmt.Sprintf("the input %s of %s", rule.Quote(key), f.Name))
		}
		if err := w.checkInput(key, allowed, value); err != nil {
			return nil, err
		}
		judged[key] = value
	}
	if err := w.checkMeaning(f.Name, target, judged); err != nil {
		return nil, err
	}
	return ast.ArgumentList{w.bind("input", inputType(f.Name), judged)}, nil
}

func inputType(mutation string) string {
	return strings.ToUpper(mutation[:1]) + mutation[1:] + "Input"
}

// checkInput checks a value's shape, and claims the node IDs in it.
func (w *walker) checkInput(key string, allowed input, value any) error {
	var got shape
	var texts []string
	switch v := value.(type) {
	case nil:
		return nil
	case bool:
		got = flag
	case string:
		got, texts = text, []string{v}
	case []any:
		if len(v) > maxItems {
			return rule.RefuseTooLarge(fmt.Sprintf("its input %s has more than %d items", key, maxItems))
		}
		got = list
		for _, item := range v {
			s, ok := item.(string)
			if !ok || len(s) > maxName {
				return rule.RefuseMalformed(fmt.Sprintf("an item of its input %s is not a name or an ID", key))
			}
			texts = append(texts, s)
		}
	}
	if got != allowed.shape {
		return rule.RefuseMalformed(fmt.Sprintf("its input %s has the wrong type", key))
	}
	if allowed.need == 0 {
		return nil
	}
	for _, id := range texts {
		if err := w.claim(Claim{ID: id, Need: allowed.need}); err != nil {
			return err
		}
	}
	return nil
}

// checkMeaning holds the rules about particular values.
func (w *walker) checkMeaning(mutation, target string, judged map[string]any) error {
	title, _ := judged["title"].(string)
	body, hasBody := judged["body"].(string)
	if err := w.scope.Check("the mutation "+mutation, title, body); err != nil {
		return err
	}
	switch {
	case mutation == "createPullRequest", mutation == "updatePullRequest" && hasBody:
		judged["body"] = w.scope.Description(body)
	case hasBody && mutation != "createIssue":
		judged["body"] = w.scope.Comment(body)
	}
	switch mutation {
	case "createPullRequest":
		head, _ := judged["headRefName"].(string)
		owner, _, _ := strings.Cut(w.scope.Repo, "/")
		if prefix, branch, ok := strings.Cut(head, ":"); ok && strings.EqualFold(prefix, owner) {
			head = branch
		}
		if head != w.scope.Branch {
			return rule.RefuseOtherPullRequest("a pull request from "+rule.Quote(head), w.scope.Branch)
		}
		judged["headRefName"] = head // Without the owner, who may also own a fork.
		if w.scope.Upstream != "" {
			judged["headRefName"], w.fromFork = owner+":"+head, judged
		}
	case "updatePullRequest":
		if judged["labelIds"] != nil {
			if err := w.claim(Claim{ID: target, Need: RelabelledPullRequest}); err != nil {
				return err
			}
		}
		if base, ok := judged["baseRefName"].(string); ok {
			return w.claim(Claim{ID: target, Need: IdlePullRequest, UnlessBase: base})
		}
	case "addPullRequestReview":
		if judged["event"] != "COMMENT" {
			return rule.RefuseApproval("a review that is not a comment")
		}
	case "createIssue":
		if !w.scope.WriteIssues {
			return rule.RefuseIssueWrite("opening an issue")
		}
	}
	return nil
}

// refuseMutation picks the words for a mutation that is not listed.
func refuseMutation(name string) error {
	what := "the mutation " + rule.Quote(name)
	switch name {
	case "mergePullRequest", "mergeBranch", "enablePullRequestAutoMerge", "enqueuePullRequest", "updatePullRequestBranch":
		return rule.RefuseMerge(what)
	case "submitPullRequestReview", "dismissPullRequestReview":
		return rule.RefuseApproval(what)
	}
	if strings.HasPrefix(name, "delete") {
		return rule.RefuseDeletion(what)
	}
	return rule.RefuseUnlisted(what)
}
