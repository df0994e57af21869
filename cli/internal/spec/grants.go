package spec

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/publicsuffix"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

// timedSuffix ends the name of a timed rule that stands beside a lasting one for the same requests.
const timedSuffix = "-timed"

// Allow adds a grant. A lasting one lifts the same deny rule; a timed one only suspends it.
// It refuses a grant that could not take effect.
func Allow(network *v1alpha1.Network, own repo.Repo, rule v1alpha1.Rule) error {
	others := slices.DeleteFunc(slices.Clone(network.Deny), SameMatch(rule))
	if err := cmp.Or(CheckGrant(rule, own, others), checkWildcard(rule), checkForge(rule, own)); err != nil {
		return err
	}
	if rule.ExpiresAt == nil {
		network.Deny = others
	}
	for i := range network.Deny {
		if SameMatch(rule)(network.Deny[i]) {
			network.Deny[i].StartsAt = rule.ExpiresAt
		}
	}
	network.Allow = put(network.Allow, rule)
	return nil
}

// Deny adds a denial. One that lasts replaces the same allow rule; under one that expires, the grant waits.
func Deny(network *v1alpha1.Network, rule v1alpha1.Rule) {
	if rule.ExpiresAt == nil {
		network.Allow = slices.DeleteFunc(network.Allow, SameMatch(rule))
	}
	network.Deny = put(network.Deny, rule)
}

// put adds a rule in place of those for the same requests, except that a timed one leaves a lasting one.
func put(rules []v1alpha1.Rule, rule v1alpha1.Rule) []v1alpha1.Rule {
	same := SameMatch(rule)
	rules = slices.DeleteFunc(rules, func(r v1alpha1.Rule) bool { return same(r) && (rule.ExpiresAt == nil || r.ExpiresAt != nil) })
	if slices.ContainsFunc(rules, same) {
		rule.Name += timedSuffix
	}
	return append(rules, rule)
}

// Prune drops the rules that have expired, which would otherwise fill the lists, and the suspensions that have.
func Prune(network *v1alpha1.Network, now time.Time) {
	expired := func(r v1alpha1.Rule) bool { return r.ExpiresAt != nil && r.ExpiresAt.Time.Before(now) }
	network.Allow, network.Deny = slices.DeleteFunc(network.Allow, expired), slices.DeleteFunc(network.Deny, expired)
	for i, deny := range network.Deny {
		if deny.StartsAt != nil && deny.StartsAt.Time.Before(now) {
			network.Deny[i].StartsAt = nil
		}
	}
}

// CheckGrant returns an error if an allow rule could not take effect in a sandbox of own.
func CheckGrant(rule v1alpha1.Rule, own repo.Repo, denies []v1alpha1.Rule) error {
	if _, err := rule.CompileGrant(own); err != nil {
		return err
	}
	if policy.Blocklisted(policy.DefaultBlocklist(), rule.Host) != "" {
		return fmt.Errorf("%s is on the blocklist, which no rule overrides", rule.Host)
	}
	address, err := netip.ParseAddr(rule.Host)
	if !rule.Private && (policy.Denies("localhost", rule.Host) || err == nil && (address.IsPrivate() || !address.IsGlobalUnicast())) {
		return fmt.Errorf(`%s is not a public address: add "private: true" in a file, or --private`, rule.Host)
	}
	if strings.HasSuffix(rule.PathPrefix, "/git-receive-pack") {
		return errors.New("a sandbox pushes only to its own branch, whatever the rules say")
	}
	for _, deny := range denies {
		if deny.StartsAt == nil && deny.Blocks(rule) {
			return fmt.Errorf("%s is covered by the deny rule for %s, and deny beats allow", rule.Host, Describe(deny))
		}
	}
	return nil
}

// checkWildcard refuses to allow sending to every name under a suffix where anyone can get one.
func checkWildcard(rule v1alpha1.Rule) error {
	suffix, wild := strings.CutPrefix(rule.Host, "*.")
	if !wild || rule.ReadsOnly() {
		return nil
	}
	// The public suffix list names only what lies below these.
	clouds := strings.Fields(`amazonaws.com aws windows.net azure.com azure.net aliyuncs.com digitaloceanspaces.com oraclecloud.com backblazeb2.com wasabisys.com`)
	// A made-up top-level name, such as "internal", counts as a public suffix too.
	public, icann := publicsuffix.PublicSuffix("x." + suffix)
	if slices.Contains(clouds, suffix) || (len(public) >= len(suffix) && (icann || strings.Contains(public, "."))) {
		return fmt.Errorf("anyone can get a name under %s, and would receive what the agent sends: name your own host there", suffix)
	}
	return nil
}

// OnForge reports whether a rule is for a host that a sandbox of own reaches only through the dispatcher.
func OnForge(rule v1alpha1.Rule, own repo.Repo) bool {
	return policy.OnForge(policy.ForgeHosts(own), rule.Host)
}

// checkForge lets through a rule for the whole git host, and one that asks only for reads.
func checkForge(rule v1alpha1.Rule, own repo.Repo) error {
	if OnForge(rule, own) && !rule.ReadsOnly() && (len(rule.Methods) > 0 || rule.PathPrefix != "") {
		return errors.New(`on a git host, a rule gives only anonymous reads of what is public: say so with --method GET,HEAD; ` +
			`a private repository belongs in git.readRepos, which "cage allow BRANCH --read-repo URL" adds to`)
	}
	return nil
}
