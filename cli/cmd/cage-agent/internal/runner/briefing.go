//go:build linux

package runner

import (
	"fmt"
	"strings"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/session"
)

const (
	briefingStart = "<!-- cage writes this section anew at each start -->\n"
	briefingEnd   = "<!-- end of cage's section -->\n"

	refusals = `
A refusal starts with "cage: refused", names a rule, says why, and gives a hint. It is deliberate.
Do not retry it or look for a way round it. Follow the hint, or say in your answer what you need and why.
Where it names a cage-ask command, that gives the user your reason, and waits a while for their answer.
Your credentials are placeholders, which cage replaces on the way out. Use them as they are.
`
	onGitHub = "Commit and push your work, then open a pull request with `gh pr create`. A person reviews and merges it.\n" +
		"`gh pr threads` lists a review's line comments, and `gh pr threads reply ID --body TEXT` answers one.\n"
	onGitea = "Commit and push your work, then open a pull request with `tea pulls create --title TITLE --description TEXT`. A person reviews and merges it.\n" +
		"`tea issues`, `tea pulls` and `tea comment` work too, and gh does not.\n"
	elsewhere = "Commit and push your work. There is no pull request API here: a person collects the branch.\n"
)

// withBriefing returns the agent's instructions with cage's section brought up to date, and the rest untouched.
func withBriefing(instructions string, s session.Session) string {
	before, rest, _ := strings.Cut(instructions, briefingStart)
	_, after, _ := strings.Cut(rest, briefingEnd)
	if before != "" && !strings.HasSuffix(before, "\n") {
		before += "\n"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s%s# Your sandbox\n\nYou work in /workspace, on branch %q of %s. Stay on that branch.\n", before, briefingStart, s.Branch, s.Repo.URL())
	b.WriteString(map[githost.Kind]string{githost.GitHub: onGitHub, githost.Gitea: onGitea, githost.Plain: elsewhere}[s.Host().Kind])
	if s.Home() != s.Repo {
		owner, _, _ := strings.Cut(s.Repo.Path, "/")
		fmt.Fprintf(&b, "That is a fork. Push to origin. The issues and your pull request are in the remote upstream: `--repo %s --head %s`.\n",
			s.Upstream.Path, plain.Command(owner+":"+s.Branch))
	}
	b.WriteString("You are not root. /workspace and your home folder are kept; npm, pip and go install into the latter.\n")
	b.WriteString("In cage's own image, `mise use --global TOOL@VERSION` installs a language or a tool.\n\n")
	for _, rule := range s.Rules {
		fmt.Fprintf(&b, "- %s\n", rule)
	}
	return b.String() + refusals + briefingEnd + after
}
