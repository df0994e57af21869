package scan

import (
	"bytes"
	"cmp"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"

	betterleaks "github.com/betterleaks/betterleaks/config"
	"github.com/pelletier/go-toml/v2"
)

// ImportedPrefix and an ID make the name of a rule from Betterleaks' set.
const ImportedPrefix = "betterleaks."

// importedRule is what cage takes of one: its expression and its keywords. Its filters are left
// out, since they drop up to one random key in six, and so is its need for an account's ID nearby.
type importedRule struct {
	ID, Regex, Path, Confidence string
	Keywords                    []string
	SecretGroup                 int
	SkipReport                  bool
}

// notImported matches the rules for what is no secret, for tokens that clients are issued as they work,
// and for formats whose exceptions, such as signed URLs, cage's own rules know.
var notImported = regexp.MustCompile(`-id$|-pub(lic)?-|^(posthog-project|mapbox|devcycle-(client|mobile)|new-relic-browser|configcat)|` +
	`^(jwt|curl-|generic-)|^(github-|aws-access-token|private-key$|mongodb-connection|aws-amazon-bedrock-api-key-short)`)

// ruleSet returns the rules that can stand alone, under IDs without their revisions.
func ruleSet() []importedRule {
	var set struct{ Rules []importedRule }
	if err := toml.Unmarshal([]byte(betterleaks.DefaultConfig), &set); err != nil {
		panic(err)
	}
	for i := range set.Rules {
		set.Rules[i].ID, _, _ = strings.Cut(set.Rules[i].ID, ".")
	}
	return slices.DeleteFunc(set.Rules, func(r importedRule) bool {
		return r.SkipReport || r.Path != "" || r.Confidence == "low" || notImported.MatchString(r.ID)
	})
}

func importedRules() (all []*compiledRule) {
	for _, r := range ruleSet() {
		parts, _ := r.parts()
		// Few are ever tried, and an idle sandbox should not hold the others.
		whole := sync.OnceValue(r.shape)
		all = append(all, &compiledRule{ImportedPrefix + r.ID, anchorsOf(parts), fromPrefix, func(t *trial, data []byte, at, _ int) ([]byte, int, int) {
			if at > 0 && inWord(data, at) {
				return nil, at, at
			}
			from, to := t.run(whole(), data[at:min(at+longestKey, len(data))], 0)
			if to < shortestKey {
				return nil, at, at
			}
			start, end := at+from, at+to
			labelled, isHex := at < start, len(bytes.TrimLeft(data[start:end], hexDigits)) == 0 // A prefix of hex digits starts many a checksum.
			if t.steps += judgingCost + to; !labelled && isHex || !isSecret(data, start, end) || !r.hasKeywordNear(data, at, end) || labelled && namesNoSecret(data, start) {
				return nil, at, at
			}
			return data[start:end], start, end
		}})
	}
	return all
}

// parts returns the sequence that the expression matches, and the number of the value's group or 0. It leaves out what
// stands for the edges of a word. Those are written for source code, and would miss a key in a URL or a form.
func (r importedRule) parts() (parts []*syntax.Regexp, group int) {
	tree := mustParse(r.Regex)
	if parts = []*syntax.Regexp{tree}; tree.Op == syntax.OpConcat {
		parts = tree.Sub
	}
	if isEdge(parts[0]) {
		parts = parts[1:]
	}
	if last := len(parts) - 1; isEdge(parts[last]) {
		parts = parts[:last]
	}
	if group = cmp.Or(r.SecretGroup, 1); !slices.ContainsFunc(parts, func(p *syntax.Regexp) bool { return p.Cap == group }) {
		group = 0
	}
	return parts, group
}

func isEdge(tree *syntax.Regexp) bool {
	return tree.Op == syntax.OpWordBoundary || tree.Op == syntax.OpBeginText || tree.Op == syntax.OpEndText ||
		tree.Op == syntax.OpAlternate && slices.ContainsFunc(tree.Sub, isEdge)
}

func (r importedRule) shape() shape {
	parts, group := r.parts()
	return then(&syntax.Regexp{Op: syntax.OpConcat, Sub: parts}, group, func(t *trial, at int) int {
		if glued(t.text[at:min(at+2, len(t.text))], letters+"_-") {
			return -1
		}
		return at
	})
}

// shortestAnchor is the length below which a start is so common that its rule must do without it.
const shortestAnchor = 3

// anchorsOf returns the ways in which a match can start, in small letters, none of them the start of another.
func anchorsOf(parts []*syntax.Regexp) []string {
	all := slices.DeleteFunc(starts("", parts), func(start string) bool { return len(start) < shortestAnchor })
	slices.Sort(all)
	var kept []string
	for _, start := range all {
		if len(kept) == 0 || !strings.HasPrefix(start, kept[len(kept)-1]) {
			kept = append(kept, start)
		}
	}
	return kept
}

// starts lengthens text by the sequence that follows it, for as long as the choices are few.
func starts(text string, parts []*syntax.Regexp) (all []string) {
	const longest, fewLetters, manyLetters = 8, 4, 22
	if len(parts) == 0 || len(text) >= longest {
		return []string{text[:min(len(text), longest)]}
	}
	next, rest := parts[0], parts[1:]
	with := func(more ...*syntax.Regexp) []string { return starts(text, slices.Concat(more, rest)) }
	switch next.Op {
	case syntax.OpLiteral:
		return starts(text+strings.ToLower(string(next.Rune)), rest)
	case syntax.OpConcat, syntax.OpCapture, syntax.OpEmptyMatch, syntax.OpWordBoundary:
		return with(next.Sub...)
	case syntax.OpAlternate:
		for _, choice := range next.Sub {
			all = append(all, with(choice)...)
		}
		return all
	case syntax.OpQuest:
		if len(text) < longest-2 {
			return append(with(), with(next.Sub[0])...)
		}
	case syntax.OpRepeat:
		if next.Min > 0 && len(text) < shortestAnchor {
			return starts(text, next.Sub)
		}
	case syntax.OpCharClass:
		for b, in := range classOf(next) {
			if in {
				all = append(all, text+strings.ToLower(string(rune(b))))
			}
		}
		if len(all) <= fewLetters {
			var longer []string
			for _, start := range all {
				longer = append(longer, starts(start, rest)...)
			}
			return longer
		}
		if len(all) <= manyLetters && len(text) < shortestAnchor {
			return all
		}
	}
	return []string{text}
}

// hasKeywordNear looks in and around data[start:end]. For most rules the keyword is the anchor, but a format as plain as Twilio's needs its vendor's name.
func (r importedRule) hasKeywordNear(data []byte, start, end int) bool {
	const reach = 96
	from := max(start-reach, 0)
	from += bytes.LastIndexAny(data[from:start], barriers) + 1
	near := bytes.ToLower(data[from:barrierFrom(data[:min(end+reach, len(data))], end)])
	return slices.ContainsFunc(r.Keywords, func(keyword string) bool { return bytes.Contains(near, []byte(keyword)) })
}

// inWord reports whether data[at] goes on from two letters or digits, and starts no word in camel case.
func inWord(data []byte, at int) bool {
	camel := isCapital(data[at]) && isSmall(data[at-1]) && isSmall(data[at+1])
	return !camel && glued(data[max(at-2, 0):at], letters)
}
