package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/hint"
)

// maxApprovals is the schema's bound.
const maxApprovals = 256

// Answer is the user's to a request.
type Answer struct {
	Deny bool
	// Until is zero for an answer that lasts.
	Until time.Time
	// Project makes it hold for every sandbox of the repository, now and later.
	Project bool
}

// Requested returns the grants whose IDs start with ids, among the sandbox's requests and the answers that hold for it.
func (s Sandbox) Requested(ctx context.Context, ids []string) (grants []approval.Grant, err error) {
	ofRepo, err := s.svc.Cluster.RepoApprovals(ctx, s.Repo)
	if err != nil {
		return nil, err
	}
	known := map[string]approval.Grant{}
	for _, a := range slices.Concat(s.Spec.Approvals, ofRepo) {
		known[a.ID()] = a.Grant
	}
	for _, r := range s.Status.Requests {
		known[r.Grant.ID()] = r.Grant
	}
	for _, start := range ids {
		var matches []approval.Grant
		for id, g := range known {
			if len(start) >= len(approval.ShortID(id)) && strings.HasPrefix(id, strings.ToLower(start)) {
				matches = append(matches, g)
			}
		}
		if len(matches) != 1 {
			return nil, hint.With(fmt.Errorf("%q is not the ID of one request of sandbox %q", start, s.Branch()),
				"see them, with their whole IDs, with: %s", s.cage("approvals", "--json"))
		}
		grants = append(grants, matches[0])
	}
	return grants, nil
}

// Answer records the user's answer to requests, and returns when it is in force.
func (s Sandbox) Answer(ctx context.Context, grants []approval.Grant, answer Answer) (Change, error) {
	var given []v1alpha1.Approval
	for _, g := range grants {
		impossible := func(r v1alpha1.Request) bool { return r.ID == g.ID() && r.State == approval.Impossible }
		switch {
		case !answer.Deny && slices.ContainsFunc(s.Status.Requests, impossible):
			return Change{}, hint.With(errors.New("the administrator's minimum policy, or the scope of the git token, rules that out"), "nothing was changed")
		case answer.Project && g.ForcePushOver != "":
			return Change{}, hint.With(errors.New("a force push is allowed for one sandbox, and not for a project"), "nothing was changed")
		}
		a := v1alpha1.Approval{Grant: g, Denied: answer.Deny, AnsweredAt: new(metav1.Now().Rfc3339Copy())}
		if !answer.Until.IsZero() {
			a.ExpiresAt = new(metav1.NewTime(answer.Until.Add(time.Second - 1)).Rfc3339Copy())
		}
		given = append(given, a)
	}
	change, err := s.replaceAnswers(ctx, grants, given, answer.Project)
	if err != nil || answer.Deny || !s.Asleep() {
		return change, err
	}
	return Change{s.Sandbox, true}, s.Start(ctx) // So that its agent hears of it.
}

// Revoke takes back the answers to requests, the project's too.
func (s Sandbox) Revoke(ctx context.Context, grants []approval.Grant) (Change, error) {
	return s.replaceAnswers(ctx, grants, nil, true)
}

func (s Sandbox) replaceAnswers(ctx context.Context, grants []approval.Grant, given []v1alpha1.Approval, project bool) (Change, error) {
	replace := func(has []v1alpha1.Approval) []v1alpha1.Approval {
		full := len(has)+len(given) > maxApprovals // Until then, those that have ended stay for the report.
		return append(slices.DeleteFunc(has, func(a v1alpha1.Approval) bool {
			return (full && !a.Holds(time.Now())) || slices.ContainsFunc(grants, func(g approval.Grant) bool { return g.ID() == a.ID() })
		}), given...)
	}
	if !project {
		return s.enforce(ctx, func(sb *v1alpha1.AgentSandboxSpec) error {
			sb.Approvals = replace(sb.Approvals)
			return nil
		})
	}
	if err := s.svc.Cluster.EditRepoApprovals(ctx, s.Repo, replace); err != nil {
		return Change{}, err
	}
	// The sandbox keeps no copy, which would outlast the project's. Only a change of its spec shows when it has the answer.
	given = nil
	return s.enforce(ctx, func(sb *v1alpha1.AgentSandboxSpec) error {
		if sb.Approvals = replace(sb.Approvals); !s.Asleep() {
			sb.Wake++
		}
		return nil
	})
}
