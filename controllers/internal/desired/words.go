package desired

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/spend"
)

// maxListed bounds each list in the words, which must fit the status and the agent's attention.
const maxListed = 40

// inWords says what the compiled policies let the agent do, for the agent and for people.
func (s Sandbox) inWords(p Policies) []string {
	var words []string
	say := func(when bool, format string, args ...any) {
		if when {
			words = append(words, plain.Line(fmt.Sprintf(format, args...)))
		}
	}
	d, e := p.Dispatcher, p.Egress

	say(true, "The agent holds no credential, only placeholders.")
	say(!d.Push, "It can read %s, and change nothing there.", d.Repo)
	say(d.Push, "It can push to branch %q of %s, and to no other branch, tag or repository.", d.Branch, d.Repo)
	say(d.Push && d.ForcePush == policy.ForceOwn, "A force push can discard only commits that this sandbox pushed.")
	say(d.Push && d.ForcePush == policy.ForceNever, "It cannot force-push.")
	say(d.Push && d.ForcePush == policy.ForceAlways, "A force push can discard any commit of that branch.")
	say(d.Push && len(d.ForcePushOver) > 0, "It can force-push while the branch is at %s.", list(d.ForcePushOver, func(tip string) string { return fmt.Sprintf("%.12s", tip) }))
	git, asIs := s.Object.Spec.Git, func(text string) string { return text }
	say(d.Push, "A push cannot change the settings of CI (such as .github/workflows), merge bots, agents, editors or git hooks, or .cage.yaml.")
	say(d.Push && len(git.ProtectedPaths) > 0, "Nor can it change %s.", list(git.ProtectedPaths, asIs))
	say(d.Push && len(d.UnprotectedPaths) > 0, "It can change %s all the same.", list(git.UnprotectedPaths, asIs))
	say(len(d.ReadRepos) > 0, "It can also fetch %s.", list(d.ReadRepos, repo.Repo.String))
	hasAPI := d.Host().Kind != githost.Plain
	say(d.Push && hasAPI && d.Home() == d.Repo, "It can open and discuss its own pull request.")
	say(d.Push && hasAPI && d.Home() != d.Repo, "It can open and discuss its own pull request, in %s.", d.Upstream)
	say(d.Push && d.WriteIssues && hasAPI, "It can open and comment on the repository's issues.")
	say(d.Push && !d.BotCommands && hasAPI, "It cannot set the labels, or write the commands, that merge and deploy bots obey.")
	say(d.Push && d.BotCommands && hasAPI, "It can set the labels, and write the commands, that merge and deploy bots obey.")
	say(true, "It cannot merge, approve or delete anything, change settings, or make raw API calls.")

	say(e.Mode == policy.Open, "It can read from and send to any public host (network mode Open).")
	say(e.Mode == policy.RestrictWrites, "It can read from any public host, and send only to allowed ones (network mode RestrictWrites). "+
		"The addresses and headers of its reads can carry %d KiB to unlisted hosts in all; the usual package registries do not count.",
		cmp.Or(e.ReadAllowance, policy.DefaultReadAllowance)>>10)
	say(e.Mode == policy.Allowlist, "It can reach only its repository and allowed hosts (network mode Allowlist).")
	say(len(e.ModelAPIs) > 0, "It can call its model at %s.", list(e.ModelAPIs, func(api policy.ModelAPI) string { return api.Host }))
	say(e.Budget != spend.Budget{}, "Its budget for model calls is %s.", e.Budget)
	say(len(e.ToolLimits) > 0, "Of MCP servers' tools it can call only: %s.", list(e.ToolLimits, func(l policy.ToolLimit) string {
		return strings.Join(l.Tools, " and ") + " at " + l.Host
	}))
	say(len(p.Session.Denied) > 0, "It is not to run: %s.", list(p.Session.Denied, asIs))
	say(e.Engine, "It has docker and docker compose, on a rootless Podman. Containers are under the same rules, "+
		"their published ports are on localhost, and no image can be pushed.")
	say(len(e.Allow) > 0, "Allowed: %s.", list(e.Allow, ruleInWords))
	say(len(e.Deny) > 0, "Denied, with the names below them: %s.", list(e.Deny, ruleInWords))
	say(true, "Paste sites, file drops and tunnels are refused, and so are private addresses that no rule names.")
	credentials := slices.CompactFunc(slices.Clone(e.Credentials), func(a, b policy.Credential) bool { return a.Name == b.Name })
	say(len(credentials) > 0, "cage adds these credentials on the way out: %s.", list(credentials, func(c policy.Credential) string {
		return c.Name + " for " + strings.Join(c.Hosts, " and ") + map[bool]string{true: until(c.ExpiresAt)}[c.Login == ""]
	}))

	say(true, "Requests and pushes are scanned for secrets. One that holds a secret is refused; on the way to the model, the secret is masked.")
	say(d.Push, "In what the model reads, \"[cage masked ...]\" stands for such a secret, and the file still has the real value. "+
		"Edit around it, and never write that marker into a file: a push that adds it is refused.")
	say(len(e.Secrets.Patterns) > 0, "The scan also looks for %s.", list(e.Secrets.Patterns, func(p policy.Pattern) string { return p.Name }))
	say(len(e.Secrets.Waivers) > 0, "The user has allowed these findings: %s.", list(e.Secrets.Waivers, func(f string) string { return f }))
	return words
}

func ruleInWords(r policy.Rule) string {
	text := strings.TrimSpace(strings.Join(r.Methods, "/") + " " + r.Host + r.PathPrefix)
	if len(r.Ports) > 0 {
		text += " on port " + strings.Trim(fmt.Sprint(r.Ports), "[]")
	}
	if r.Private {
		text += " (private)"
	}
	if r.RawTCP {
		text += " (raw TCP, not scanned)"
	}
	if !r.StartsAt.IsZero() {
		text += " from " + r.StartsAt.UTC().Format(time.DateTime) + " UTC"
	}
	return text + until(r.ExpiresAt)
}

func until(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return " until " + t.UTC().Format(time.DateTime) + " UTC"
}

// list never leaves an item out in silence.
func list[T any](items []T, spell func(T) string) string {
	var texts []string
	for _, item := range items[:min(len(items), maxListed)] {
		texts = append(texts, plain.Clip(spell(item), 200))
	}
	if more := len(items) - len(texts); more > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(texts, ", ")
}
