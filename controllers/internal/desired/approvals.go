package desired

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/protected"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
)

// expiryGrace is how long the operator has to take an ended approval out of the policies.
const expiryGrace = time.Minute

// answers returns the approvals that hold now, of the sandbox and of its repository.
func (s Sandbox) answers(stored Stored) []v1alpha1.Approval {
	return slices.DeleteFunc(slices.Concat(s.Object.Spec.Approvals, stored.Approvals), func(a v1alpha1.Approval) bool { return !a.Holds(stored.Now) })
}

// Turns returns the times at which a lease, a rule or an approval begins or ends.
func (s Sandbox) Turns(stored Stored) (turns []time.Time) {
	add := func(t *metav1.Time) {
		if t != nil {
			turns = append(turns, t.Time)
		}
	}
	for _, a := range s.answers(stored) {
		add(a.ExpiresAt)
	}
	for _, rule := range slices.Concat(s.Object.Spec.Network.Allow, s.Object.Spec.Network.Deny) {
		add(rule.StartsAt)
		add(rule.ExpiresAt)
	}
	for _, lease := range s.Object.Spec.Leases {
		add(&lease.ExpiresAt)
	}
	return turns
}

func denies(answers []v1alpha1.Approval, g approval.Grant) bool {
	return slices.ContainsFunc(answers, func(a v1alpha1.Approval) bool { return a.Denied && a.ID() == g.ID() })
}

// approved is a sandbox whose spec also has what its approvals allow.
type approved struct {
	Sandbox
	forcePushOver []string
	// validUntil is zero unless an approval ends that the sidecars cannot time themselves.
	validUntil time.Time
	leftOut    []error
}

func (s Sandbox) withApprovals(stored Stored) approved {
	with, answers := approved{Sandbox: s}, s.answers(stored)
	if len(answers) > 0 {
		with.Object = s.Object.DeepCopy()
	}
	for _, a := range answers {
		if denies(answers, a.Grant) {
			continue
		}
		if err := s.checkGrant(a.Grant, stored); err != nil {
			with.leftOut = append(with.leftOut, fmt.Errorf("approval %s: %w", approval.ShortID(a.ID()), err))
			continue
		}
		switch spec := &with.Object.Spec; {
		case a.Host != "":
			rule := v1alpha1.RuleFor(a.Grant)
			rule.ExpiresAt = a.ExpiresAt
			spec.Network.Allow = append(spec.Network.Allow, rule)
			continue
		case a.ReadRepo != "":
			spec.Git.ReadRepos = append(spec.Git.ReadRepos, a.ReadRepo)
		case a.Path != "":
			spec.Git.UnprotectedPaths = append(spec.Git.UnprotectedPaths, literalPath(a.Path))
		case a.ForcePushOver != "":
			with.forcePushOver = append(with.forcePushOver, a.ForcePushOver)
		default:
			spec.Secrets.Waivers = append(spec.Secrets.Waivers, v1alpha1.Waiver{Fingerprint: a.Finding})
		}
		if a.ExpiresAt != nil && (with.validUntil.IsZero() || a.ExpiresAt.Add(expiryGrace).Before(with.validUntil)) {
			with.validUntil = a.ExpiresAt.Add(expiryGrace).UTC()
		}
	}
	return with
}

// literalPath is the pattern that matches only path.
func literalPath(path string) string {
	return "/" + strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, " ", `\ `).Replace(path)
}

// checkGrant returns an error if no approval can allow g.
func (s Sandbox) checkGrant(g approval.Grant, stored Stored) error {
	switch {
	case g.Host != "":
		rule := v1alpha1.RuleFor(g)
		compiled, err := rule.CompileGrant(s.Repo)
		if err == nil && (compiled.Host != g.Host || strings.Contains(g.Host, "*") || (g.RawTCP && g.Port == 0)) {
			err = errors.New("it must name one host, in lower case, and with rawTCP a port")
		}
		return errors.Join(err, rule.CheckProposal(), s.Settings.Floor.CheckGrant(compiled))
	case g.ReadRepo != "":
		_, err := s.readable(g.ReadRepo, s.forgeToken(stored))
		return err
	case g.Path != "":
		return policy.CheckPathPattern(literalPath(g.Path))
	case g.Finding != "":
		return s.Settings.Floor.CheckWaivers()
	case g.ForcePushOver == "":
		return errors.New("it allows nothing")
	}
	return nil
}

// Judge returns the function that says what the policies and the answers make of a grant. It never gives Expired.
func (s Sandbox) Judge(stored Stored) func(approval.Grant) approval.State {
	with, answers := s.withApprovals(stored), s.answers(stored)
	return func(g approval.Grant) approval.State {
		switch {
		case s.checkGrant(g, stored) != nil:
			return approval.Impossible
		case with.allows(g, stored):
			return approval.Allowed
		case denies(answers, g), g.Host != "" && s.Object.Spec.Network.Denies(v1alpha1.RuleFor(g), stored.Now):
			return approval.Denied
		}
		return approval.Pending
	}
}

func (s approved) allows(g approval.Grant, stored Stored) bool {
	switch spec := s.Object.Spec; {
	case g.Host != "":
		return spec.Network.Allows(s.Settings.Floor.Mode(spec.Network.Mode), v1alpha1.RuleFor(g), stored.Now)
	case g.ReadRepo != "":
		return slices.ContainsFunc(spec.Git.ReadRepos, func(address string) bool {
			r, _ := repo.Parse(address) // One that is malformed allows nothing.
			return r.URL() == g.ReadRepo
		})
	case g.Path != "":
		paths, err := protected.Of([]string{literalPath(g.Path)}, spec.Git.UnprotectedPaths)
		return err == nil && len(spec.Git.UnprotectedPaths) > 0 && !paths.Covers(g.Path, false)
	case g.ForcePushOver != "":
		return spec.Git.ForcePush == v1alpha1.ForcePushAlways || slices.Contains(s.forcePushOver, g.ForcePushOver)
	default:
		return slices.Contains(stored.Waivers, g.Finding) || slices.Contains(spec.Secrets.Waivers, v1alpha1.Waiver{Fingerprint: g.Finding})
	}
}

// requests tells the agent what the status says, where a request is Allowed only once that is in force.
func (s Sandbox) requests(stored Stored) (list []session.Request) {
	answers := s.answers(stored)
	for _, r := range s.Object.Status.Requests {
		told := session.Request{ID: r.ID, What: r.Grant.String(), State: r.State}
		if (r.State == approval.Allowed || r.State == approval.Denied) && slices.ContainsFunc(answers, func(a v1alpha1.Approval) bool { return a.ID() == r.ID }) {
			told.Answered = r.Since.UTC()
		}
		list = append(list, told)
	}
	slices.SortFunc(list, func(a, b session.Request) int { return strings.Compare(a.ID, b.ID) }) // Asking again changes no document.
	return list
}
