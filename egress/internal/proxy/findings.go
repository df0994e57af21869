package proxy

import (
	"fmt"
	"slices"
	"strings"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/egress/internal/rules"
	"cage.dev/cage/egress/scan"
)

// listed returns the findings in one part of a request as the audit record has them, each once.
func listed(where string, findings []scan.Finding) (list []audit.Finding) {
	for _, f := range findings {
		entry := audit.Finding{Fingerprint: f.Fingerprint, Rule: f.Rule, Where: where}
		if len(list) < scan.DefaultMaxFindings && !slices.Contains(list, entry) {
			list = append(list, entry)
		}
	}
	return list
}

func found(where string, findings []scan.Finding) *denial { return refuseFor(listed(where, findings)) }

// refuseFor takes at least one finding.
func refuseFor(findings []audit.Finding) *denial {
	first := findings[0]
	if first.Rule == scan.Unscannable {
		return &denial{rule: rules.Unscannable, detail: first.Where + " expands or nests too far", findings: findings}
	}
	where := first.Where
	if last := findings[len(findings)-1].Where; last != where {
		where += " and " + last
	}
	return &denial{rule: rules.SecretFound, detail: describe(findings) + " in " + where, findings: findings}
}

func describe(findings []audit.Finding) string {
	const most = 6
	var parts []string
	for _, f := range findings[:min(len(findings), most)] {
		parts = append(parts, fmt.Sprintf("%s (fingerprint %s)", f.Rule, f.Fingerprint))
	}
	if len(findings) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(findings)-most))
	}
	return strings.Join(parts, ", ")
}

func fingerprints(findings []audit.Finding) (list []string) {
	for _, f := range findings {
		if !slices.Contains(list, f.Fingerprint) {
			list = append(list, f.Fingerprint)
		}
	}
	return list
}
