// Package bots knows the labels and the comments that the common merge and deploy
// bots obey. They act with their own rights, on the word of the token's owner.
package bots

import (
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// verbs ask for a merge, an approval or a deployment, or lift what holds one back.
const verbs = `(?:auto-?)?(?:merge|squash|approve|deploy|land)|automerge|lgtm|(?:en|re)?queue|ship(?:-?it)?|integrate|sponsor|fast-?forward|ff|` +
	`apply|destroy|redeploy|release|publish|promote|roll-?back|revert|backport|cherry-?pick|unhold|unlock|override|ok-to-test`

// names are the bots that take commands when they are mentioned.
const names = `[\w-]*bot|bors[\w-]*|homu|mergify(?:io)?|kodiak(?:hq)?|rultor|atlantis|aviator(?:-app)?|trunk(?:-io)?|graphite(?:-app)?|` +
	`claude|codex|copilot|cursor|gemini(?:-cli)?`

// bors is what bors and homu take for an approval, or for a run of CI with its rights.
const bors = `r[+=]|d[+=]|delegate|try\b|retry\b`

// The bots read no Markdown, so a command counts in a block of code too.
var command = regexp.MustCompile(`(?m)` + strings.Join([]string{
	// Prow, IssueOps and workflows: "/lgtm", ".deploy to production", "/trunk merge", "/deploy-staging".
	`^\s*[/.!](?:[\w-]+ +)?(?:[\w-]*-)?(?:` + verbs + `)(?:[-:=][\w-]*)?(?:[ !]|\.?$)`,
	`^\s*(?:/hold +cancel|/remove-(?:hold|label)|/label|\.noop)\b`,
	// "@mergifyio queue", "@dependabot squash and merge", "@bors r+".
	`@(?:` + names + `)\b.*?[ :,](?:(?:` + verbs + `)\b|` + bors + `)`,
	`^\s*bors\b.*?[ :](?:merge|` + bors + `)`,
	// Terraform's bots. Their plans run the branch's code with their credentials.
	`^\s*(?:atlantis|digger|terrateam|stategraph) +(?:apply|plan|import|state|destroy|unlock|approve_policies)`,
	`\A\s*run +(?:apply|plan|import|state|unlock|approve_policies)(?: +-.*)?\s*\z`,
	// Bulldozer, tags in a title, and the comments that approval bots count as a review.
	`==[a-z_]*merge_when_ready==|\[(?:auto[- ]?merge|merge|deploy)\]|#auto-?merge\b`,
	`\A\s*(?:lgtm|r\+|:shipit:|:\+1:|👍)[\s.!]*\z`,
}, "|"))

// Command returns the first thing in text that a bot would obey, or "".
func Command(text string) string { return strings.TrimSpace(command.FindString(plainly(text))) }

// plainly drops the differences that a bot may ignore.
func plainly(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\r' || r == '\u2028' || r == '\u2029':
			return '\n'
		case unicode.IsSpace(r):
			return ' '
		case unicode.Is(unicode.Cf, r):
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(text))
}

// These match a label's words, each between spaces.
var (
	holds  = regexp.MustCompile(` (?:(?:do not|don t|dont|no|not|never) (?:\w+ ){0,2}?(?:auto ?)?(?:merge|deploy|land)|donotmerge|nomerge|dnm|hold|blocked|wip|work in progress|needs ok to test) `)
	merges = regexp.MustCompile(` (?:auto ?(?:merge|squash|land|submit)|merge (?:when|on|after|it|me|now|queue|ready|pending)|mergequeue|commit queue|` +
		`(?:ready|ok|okay|good|safe|squash|rebase|queue) (?:to |for |and )?(?:merge|land|ship)|ship ?it|(?:pr|please|action|status) merge) |^ (?:merge|land|ship|queue|rtm|mergify) $`)
	acts = regexp.MustCompile(` (?:merge|lgtm|approved?|autoapprove|(?:auto|re)?deploy|(?:ok|safe) to test|promote|backport|auto (?:apply|release)) |` +
		`^ (?:hotfix|release|publish|apply|preview|staging|production) $`)
	harmless = regexp.MustCompile(` (?:conflicts?|area|kind|component|topic) `)
)

func words(label string) string {
	parts := strings.FieldsFunc(plainly(label), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return " " + strings.Join(parts, " ") + " "
}

// Holds reports whether a label keeps a bot from merging, so that removing it could set one off.
func Holds(label string) bool { return holds.MatchString(words(label)) }

// Merges reports whether a bot merges a pull request that has this label, with whatever is pushed to it.
func Merges(label string) bool { return merges.MatchString(words(label)) && !Holds(label) }

// Obeyed reports whether setting a label could make a bot merge, approve or deploy.
func Obeyed(label string) bool {
	return Merges(label) || acts.MatchString(words(label)) && !Holds(label) && !harmless.MatchString(words(label))
}
