// Package wording judges and completes the text that an agent posts.
package wording

import (
	"fmt"
	"regexp"
	"slices"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gateway/bots"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

// Rules are those of one sandbox.
type Rules struct {
	BotCommands, Signed bool
	// Issue is the number of the issue that a pull request must link, or 0.
	Issue int32
}

// Of returns the rules of a policy.
func Of(p policy.Dispatcher) Rules { return Rules{p.BotCommands, p.Sign, p.Issue} }

// Check refuses what a bot would obey.
func (r Rules) Check(what string, texts ...string) error {
	for _, text := range texts {
		if command := bots.Command(text); command != "" && !r.BotCommands {
			return rule.RefuseBotCommand(what, "post "+rule.Quote(command), "say it in other words")
		}
	}
	return nil
}

// Comment returns the body of a comment or a review as it is to be posted.
func (r Rules) Comment(body string) string {
	if r.Signed {
		return body + policy.Signature
	}
	return body
}

var links = regexp.MustCompile(`(?im)^(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#([0-9]+)\b`)

// Description returns the body of a pull request as it is to be posted.
func (r Rules) Description(body string) string {
	if r.Issue == 0 || slices.ContainsFunc(links.FindAllStringSubmatch(body, -1), func(link []string) bool { return link[1] == fmt.Sprint(r.Issue) }) {
		return body
	}
	return fmt.Sprintf("Closes #%d\n\n%s", r.Issue, body) // In front, where no open block of code can hide it.
}
