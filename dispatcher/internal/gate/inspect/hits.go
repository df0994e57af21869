package inspect

import (
	"slices"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gate/wire"
	"cage.dev/cage/egress/scan"
)

// findings says what a hit adds. A value that one of the egress's rules knows
// has that rule's fingerprint, so that it has one in a push and in a request.
func (w *walk) findings(p piece, hit Hit, at int) (found []wire.Finding) {
	own := w.byOwnRules(hit.Text)
	if len(own) == 0 {
		own = w.byOwnRules(hit.Value)
	}
	if at >= 0 && (len(own) > 0 || w.labelled(p.data, at, at+len(hit.Text))) {
		return nil // Those rules have judged it where it stands.
	}
	for _, f := range own {
		found = append(found, p.finding(f.Rule, f.Fingerprint, at))
	}
	if len(own) > 0 {
		return found
	}
	f := p.finding(hit.Rule, policy.Fingerprint(hit.Rule, hit.Value), at)
	if f.Text = wire.Unprintable(strings.Join(hit.Secrets, "\n")); w.joins(f, hit.Secrets) {
		w.suspected++
		return nil
	}
	return []wire.Finding{f}
}

// byOwnRules leaves out the rules that go by a value alone. Those know nothing of a credential's other parts.
func (w *walk) byOwnRules(text []byte) []scan.Finding {
	return slices.DeleteFunc(w.scanner.Bytes(text), func(f scan.Finding) bool { return scan.ByValue(f.Rule) })
}

// labelled reports whether a rule finds data[start:end] with the help of what stands around it.
func (w *walk) labelled(data []byte, start, end int) bool {
	const reach = 128
	from := max(start-reach, 0)
	return slices.ContainsFunc(w.byOwnRules(data[from:min(end+reach, len(data))]), func(f scan.Finding) bool {
		shared := min(from+f.End, end) - max(from+f.Start, start)
		return f.Rule != scan.Unscannable && 2*shared > end-start && 2*shared > f.End-f.Start
	})
}

// joins makes f an alias of the findings that have its secrets already, and reports whether each of them has one.
// They take its rule's name where that tells more.
func (w *walk) joins(f wire.Finding, secrets []string) bool {
	const maxAliases = 64
	var holders []*wire.Finding
	for _, secret := range secrets {
		fingerprint := policy.Fingerprint(scan.AnyRule, []byte(secret))
		i := slices.IndexFunc(w.verdict.Findings, func(known wire.Finding) bool {
			return known.Fingerprint == fingerprint || known.Text == f.Text || isMostOf(secret, string(known.Text)) || isMostOf(string(known.Text), secret)
		})
		if i < 0 {
			return false
		}
		holders = append(holders, &w.verdict.Findings[i])
	}
	for _, known := range holders {
		if known.Fingerprint != f.Fingerprint && !slices.Contains(known.Aliases, f.Fingerprint) && len(known.Aliases) < maxAliases {
			if known.Aliases = append(known.Aliases, f.Fingerprint); scan.ByValue(known.Rule) {
				known.Rule = f.Rule
			}
		}
	}
	return len(holders) > 0
}

func isMostOf(part, whole string) bool {
	return 2*len(part) > len(whole) && strings.Contains(whole, part)
}
