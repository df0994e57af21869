package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

// MaxDeniedHosts keeps the minimum policy small beside the rest of a sandbox's policy and status.
const MaxDeniedHosts = 256

// floorRule names the minimum policy's deny rules in refusals and audit lines. No rule of a spec can have a colon.
const floorRule = "floor:"

// Floor is the administrator's limit, which a sandbox may only tighten. The zero Floor limits nothing.
type Floor v1alpha1.Floor

// FloorOf returns the minimum policy that the operator last held sb to.
func FloorOf(sb *v1alpha1.AgentSandbox) Floor { return Floor(sb.Status.Floor) }

// Check returns an error that names the first value the operator could not enforce.
func (f Floor) Check() error {
	if f.LoosestMode != "" && f.LoosestMode.Strictness() < 0 {
		return fmt.Errorf("the minimum policy has the unknown mode %q", f.LoosestMode)
	}
	if len(f.DeniedHosts) > MaxDeniedHosts {
		return fmt.Errorf("the minimum policy denies %d hosts, and the most is %d", len(f.DeniedHosts), MaxDeniedHosts)
	}
	for _, pattern := range f.DeniedHosts {
		if canonical, err := policy.CanonicalPattern(pattern); err != nil || canonical != pattern {
			return fmt.Errorf("the minimum policy's denied host %q is not a host or *.suffix in lower case", pattern)
		}
	}
	return nil
}

// String formats the minimum policy for a user.
func (f Floor) String() string {
	var parts []string
	for _, part := range []struct {
		set  bool
		text string
	}{
		{f.LoosestMode.Strictness() > 0, fmt.Sprintf("%s or stricter", f.LoosestMode)},
		{len(f.DeniedHosts) > 0, "denies " + strings.Join(f.DeniedHosts, ", ")},
		{f.NoPrivate, "no private hosts"}, {f.NoRawTCP, "no raw TCP"}, {f.NoWaivers, "no exceptions"},
	} {
		if part.set {
			parts = append(parts, part.text)
		}
	}
	return cmp.Or(strings.Join(parts, "; "), "none")
}

// Mode returns the mode that a sandbox gets when it asks for wanted.
func (f Floor) Mode(wanted v1alpha1.NetworkMode) v1alpha1.NetworkMode {
	return v1alpha1.Stricter(wanted, f.LoosestMode)
}

// DenyRules returns the denied hosts as rules for every port, method and path.
func (f Floor) DenyRules() []policy.Rule {
	var rules []policy.Rule
	for _, host := range f.DeniedHosts {
		rules = append(rules, DenyRule(host))
	}
	return rules
}

// DenyRule is the rule by which the minimum policy denies a canonical pattern.
func DenyRule(host string) policy.Rule { return policy.Rule{Name: floorRule + host, Host: host} }

// CheckGrant returns an error if an allow rule goes past the minimum policy. A wildcard
// that covers more than the denied hosts does not: deny beats allow.
func (f Floor) CheckGrant(rule policy.Rule) error {
	switch {
	case rule.RawTCP && f.NoRawTCP:
		return errors.New("the administrator's minimum policy allows no raw TCP")
	case rule.Private && f.NoPrivate:
		return errors.New("the administrator's minimum policy allows no private hosts")
	}
	return f.checkHost(rule.Host)
}

// CheckWaivers returns an error if the minimum policy lets no finding through.
func (f Floor) CheckWaivers() error {
	if f.NoWaivers {
		return errors.New("the administrator's minimum policy allows no exceptions")
	}
	return nil
}

// CheckRepo returns an error if a sandbox may not work on r. The dispatcher reaches
// its git host at any address, so without private hosts the git host must be a known one:
// GitHub, or one that a stored token vouches for.
func (f Floor) CheckRepo(r repo.Repo, hasToken bool) error {
	if f.NoPrivate && !r.OnGitHub() && !r.IsLocal() && !hasToken {
		return fmt.Errorf("the administrator's minimum policy allows no private hosts, so a repository on %s needs a stored token", r.Host)
	}
	return f.checkHost(r.Hostname())
}

func (f Floor) checkHost(host string) error {
	if slices.ContainsFunc(f.DeniedHosts, func(denied string) bool { return policy.Denies(denied, host) }) {
		return fmt.Errorf("the administrator's minimum policy denies %s", host)
	}
	return nil
}
