package rules

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/policy"
)

// What a rule can hold, less what a command would read as a pattern or a list.
var (
	ruleMethod = regexp.MustCompile(`^[A-Z]{1,20}$`)
	rulePath   = regexp.MustCompile(`^/[^\x00-\x20\x7f-\x{10ffff}*?#]{0,400}$`)
)

// Need returns the narrowest allow rule that lets r through, or nil if none does: a read
// needs its host for reading, and a write its own method and path.
func Need(p *policy.Egress, r Request, private bool, now time.Time) *audit.Need {
	need := audit.Need{Methods: []string{"GET", "HEAD"}, Private: private}
	if !r.reads() {
		need.Methods, need.PathPrefix = nil, r.Path
		for _, method := range r.methods() {
			need.Methods = append(need.Methods, strings.ToUpper(method))
		}
		need.Methods = slices.Compact(slices.Sorted(slices.Values(need.Methods)))
		const mostMethods = 4
		if len(need.Methods) > mostMethods || !rulePath.MatchString(r.Path) || !Under(r.Path, r.Path) ||
			slices.ContainsFunc(need.Methods, func(m string) bool { return !ruleMethod.MatchString(m) }) {
			return nil
		}
	}
	if !Decide(with(p, r.Endpoint, need), r, now).Allowed {
		return nil
	}
	return &need
}

// NeedRaw is Need for a connection whose bytes nobody can read.
func NeedRaw(p *policy.Egress, to Endpoint, private bool, now time.Time) *audit.Need {
	need := audit.Need{RawTCP: true, Private: private}
	if !DecideRaw(with(p, to, need), to, now).Allowed {
		return nil
	}
	return &need
}

// with returns p with need as its one allow rule.
func with(p *policy.Egress, to Endpoint, need audit.Need) *policy.Egress {
	granted := *p
	granted.Allow = []policy.Rule{{
		Host: to.Host, Ports: []int32{int32(to.Port)},
		Methods: need.Methods, PathPrefix: need.PathPrefix, Private: need.Private, RawTCP: need.RawTCP,
	}}
	return &granted
}
