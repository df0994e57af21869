package push

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/gate"
	"cage.dev/cage/dispatcher/internal/mirror"
	"cage.dev/cage/dispatcher/internal/rules"
	"cage.dev/cage/dispatcher/internal/wire"
	"cage.dev/cage/egress/scan"
)

const (
	// maxFindings is how many findings one refusal lists, which is as many as a sandbox can allow.
	maxFindings = 256
	// maxWhere bounds a finding's place in the audit record.
	maxWhere = 160
)

// problem is one finding in one place.
type problem struct {
	audit.Finding
	// refusedBy is the rule, and text the reason.
	refusedBy, text string
	commit          wire.ID
}

// problems lists the findings in flagged, up to one more than maxFindings.
func (a *attempt) problems(ctx context.Context, flagged []suspect) (list []problem) {
	seen := map[string]bool{} // The same secret in a later version of the file is no news.
	for _, s := range flagged {
		var place string
		add := func(f gate.Finding, refusedBy string, words func(where string) string) {
			if seen[f.Fingerprint+s.Path] || len(list) > maxFindings {
				return
			}
			if seen[f.Fingerprint+s.Path] = true; place == "" {
				place = a.place(ctx, s.Object)
			}
			where := place + within(s.Type, f)
			list = append(list, problem{audit.Finding{Fingerprint: f.Fingerprint, Rule: f.Rule, Where: plain.Clip(where, maxWhere)}, refusedBy, words(where), s.Commit})
		}
		for _, f := range s.findings {
			refusedBy, what := rules.SecretFound, "a secret"
			if f.Rule == markerRule {
				refusedBy, what = rules.MaskMarker, "cage's marker for a masked secret"
			}
			add(f, refusedBy, func(where string) string {
				return fmt.Sprintf("%s (%s, fingerprint %s) is in %s", what, f.Rule, f.Fingerprint, where)
			})
		}
		if u := s.unscannable; u != nil {
			add(gate.Finding{Rule: scan.Unscannable, Fingerprint: u.Fingerprint}, rules.Unscannable, func(where string) string {
				return fmt.Sprintf("%s (fingerprint %s) cannot be scanned: %v", where, u.Fingerprint, u)
			})
		}
	}
	return list
}

// refuseFindings gives the first problem as the reason, and lists the others before it.
// whole says that every object was read.
func (a *attempt) refuseFindings(ctx context.Context, flagged []suspect, whole bool) error {
	list := a.problems(ctx, flagged)
	if len(list) > maxFindings {
		list, whole = list[:maxFindings], false
	}
	isMarker := func(p problem) bool { return p.refusedBy == rules.MaskMarker }
	chief := max(slices.IndexFunc(list, func(p problem) bool { return !isMarker(p) }), 0)
	refused := &refusal.Error{Rule: list[chief].refusedBy, Why: list[chief].text}
	var fingerprints []string
	for i, p := range list {
		if i != chief {
			a.said += "cage: also: " + plain.Line(p.text) + "\n"
		}
		if p.Fingerprint != "" && !slices.Contains(fingerprints, p.Fingerprint) {
			fingerprints, refused.Findings = append(fingerprints, p.Fingerprint), append(refused.Findings, p.Finding)
		}
	}
	if !whole {
		refused.Why += fmt.Sprintf("; the push may hold more than the %d findings that are listed", len(list))
	}
	var hints []string
	if slices.ContainsFunc(list, isMarker) {
		hints = append(hints, `cage shows you "[cage masked ...]" in place of a secret, and the file had the real value: `+
			"bring that line back with git, and edit around it without writing the whole file")
	}
	rewrite := "take it out of that commit with git commit --amend"
	if first := list[0].commit; first != a.update.New {
		rewrite = fmt.Sprintf("a later commit cannot undo it, so take it out of that commit: git rebase -i %s^, mark it edit, then git commit --amend", first.Short())
	}
	if hints = append(hints, rewrite); len(fingerprints) > 0 {
		hints = append(hints, "if it is harmless, ask the user to run: "+plain.Command(append([]string{"cage", "allow-secret", a.Policy.Branch}, fingerprints...)...))
	}
	refused.Hint = strings.Join(hints, "; ")
	return refused
}

// within says where in an object a finding is.
func within(kind mirror.Type, f gate.Finding) string {
	var where string
	if f.Path != "" {
		where = fmt.Sprintf(", entry %q", f.Path)
	}
	if f.Line > 0 && kind != mirror.Tree {
		where += fmt.Sprintf(", line %d", f.Line)
	}
	return where
}
