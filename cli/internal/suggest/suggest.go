// Package suggest turns a sandbox's refusals into the commands and rules that would lift them.
// It reads only the fields that the sidecars filled in, never a record's text, which may be the agent's.
package suggest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/canary"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/api/waiver"
	"cage.dev/cage/cli/internal/scaffold"
	"cage.dev/cage/cli/internal/spec"
)

// Group is the refusals that one change of the rules would have let through.
type Group struct {
	What  string
	Count int
	Last  audit.Record
	// Need is the allow rule that would, if one would and cage may propose it.
	Need *v1alpha1.Rule
	// Findings are those that the user may allow.
	Findings []audit.Finding
}

// Groups keeps the order in which each kind of refusal first came.
func Groups(own repo.Repo, records []audit.Record) []Group {
	var groups []Group
	places, probes := map[string]int{}, probeFindings(records)
	for _, r := range records {
		if r.Verdict != audit.Refused {
			continue
		}
		g := Group{What: r.Action + " " + r.Target}
		key := []string{r.Rule}
		if need, ok := needOf(own, r); ok {
			g.Need, key = &need, append(key, r.AllowCommand("")...)
		}
		if strings.HasPrefix(r.Rule, "network.") {
			g.What, _, _ = strings.Cut(r.Target, "/")
		}
		for _, finding := range r.Findings {
			if waiver.IsFingerprint(finding.Fingerprint) && !probes[finding.Fingerprint] && !slices.Contains(key, finding.Fingerprint) {
				g.Findings, key = append(g.Findings, finding), append(key, finding.Fingerprint)
			}
		}
		id := fmt.Sprintf("%q", append(key, g.What))
		if _, seen := places[id]; !seen {
			places[id], groups = len(groups), append(groups, g)
		}
		groups[places[id]].Count++
		groups[places[id]].Last = r
	}
	return groups
}

// probeFindings are the fingerprints of what "cage verify" sent and pushed. An exception for
// one would blind the check. An agent that imitates it only loses a suggestion.
func probeFindings(records []audit.Record) map[string]bool {
	probes := map[string]bool{}
	for _, r := range records {
		for _, finding := range r.Findings {
			if r.Target == report.InsideHost+report.ScanPath || strings.Contains(finding.Where, `"cage-verify.txt"`) {
				probes[finding.Fingerprint] = true
			}
		}
	}
	return probes
}

// needOf returns the rule that r needs, if "cage allow" would take it and it is not one that only the user should think of.
func needOf(own repo.Repo, r audit.Record) (v1alpha1.Rule, bool) {
	command := r.AllowCommand("")
	if command == nil || r.Verdict != audit.Refused {
		return v1alpha1.Rule{}, false
	}
	rule, err := spec.Rule(spec.RuleOptions{Target: command[2], Methods: r.Needs.Methods, Path: r.Needs.PathPrefix, Private: r.Needs.Private, TCP: r.Needs.RawTCP})
	if err != nil || rule.Host != r.Host || strings.Contains(rule.Host, "*") {
		return rule, false
	}
	probe := r.Port == canary.Port || policy.Denies(report.InsideHost, r.Host) // Of "cage verify".
	return rule, !probe && cmp.Or(rule.CheckProposal(), spec.Allow(&v1alpha1.Network{}, own, rule)) == nil
}

// Rules are the narrowest rules that would have let the refused requests through.
// A host that met the blocklist, a deny rule or the secret scan gets none.
func Rules(own repo.Repo, records []audit.Record) []scaffold.Rule {
	barred := map[string]bool{}
	for _, r := range records {
		if r.Verdict == audit.Refused && r.Component == audit.Egress &&
			(strings.HasPrefix(r.Rule, "secret.") || r.Rule == "network.blocklist" || r.Rule == "network.deny") {
			barred[r.Host] = true
		}
	}
	var rules []scaffold.Rule
	for _, r := range records {
		rule, ok := needOf(own, r)
		if !ok || barred[rule.Host] {
			continue
		}
		i := slices.IndexFunc(rules, func(have scaffold.Rule) bool {
			return have.Host == rule.Host && slices.Equal(have.Ports, rule.Ports) && have.RawTCP == rule.RawTCP && have.PathPrefix == rule.PathPrefix
		})
		if i < 0 {
			i, rules = len(rules), append(rules, scaffold.Rule{Rule: rule})
		}
		rules[i].Methods = slices.Compact(slices.Sorted(slices.Values(slices.Concat(rules[i].Methods, rule.Methods))))
		rules[i].Private = rules[i].Private || rule.Private
		if rules[i].Source = plain.Clip("for "+r.Action+" "+r.Target, 100); rule.RawTCP {
			rules[i].Source += "; raw TCP is not scanned for secrets"
		}
	}
	return rules
}
