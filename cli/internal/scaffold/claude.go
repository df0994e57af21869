package scaffold

import (
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"cage.dev/cage/cli/internal/spec"
)

const (
	claudeFile = ".claude/settings.json"
	// anyFetch is about that tool alone, while a rule with a domain holds for commands too.
	anyFetch = "WebFetch"
	// maxEntries is what a list of rules can hold.
	maxEntries = 256
)

var errPattern = errors.New("a rule's host is a name or *.suffix")

// claudeSettings is the part of Claude Code's settings that is about the network and commands.
type claudeSettings struct {
	Permissions struct{ Allow, Ask, Deny []string }
	Sandbox     struct {
		Network struct {
			AllowedDomains, DeniedDomains, AllowUnixSockets []string
		}
	}
}

// fetchDomains returns the domains of the WebFetch rules among permissions, and counts the other rules.
func fetchDomains(permissions []string) (domains []string, others int) {
	for _, permission := range permissions {
		domain, isFetch := strings.CutPrefix(strings.TrimSpace(permission), "WebFetch(domain:")
		switch {
		case permission == anyFetch:
			domains = append(domains, "*")
		case isFetch:
			domains = append(domains, strings.TrimSpace(strings.TrimSuffix(domain, ")")))
		default:
			others++
		}
	}
	return domains, others
}

func (d *drafter) importClaude() {
	if d.repo.has(".claude/settings.local.json") {
		d.leave(".claude/settings.local.json: it is yours alone, and this file is shared")
	}
	text := d.read(claudeFile, maxSettings)
	if strings.TrimSpace(text) == "" {
		return
	}
	var settings claudeSettings
	document, _ := hujson.Standardize([]byte(text)) // People leave comments and last commas. On an error it changes nothing.
	if err := json.Unmarshal(document, &settings); err != nil {
		d.leave("%s: it cannot be read: %v", claudeFile, err)
		return
	}
	d.found(claudeFile)
	settings.Permissions.Deny = slices.DeleteFunc(settings.Permissions.Deny, func(permission string) bool {
		command := bashRule.FindStringSubmatch(permission)
		return command != nil && d.denyCommand(claudeFile, command[1])
	})
	network := settings.Sandbox.Network
	fetches, otherAllows := fetchDomains(settings.Permissions.Allow)
	asked, otherAsks := fetchDomains(settings.Permissions.Ask)
	unfetched, otherDenials := fetchDomains(slices.DeleteFunc(slices.Clone(settings.Permissions.Deny), func(p string) bool { return p == anyFetch }))
	denied := slices.Concat(unfetched, network.DeniedDomains)
	if max(len(denied)+len(asked), len(fetches)+len(network.AllowedDomains)) > maxEntries {
		d.leave("%s: it allows or denies more than %d domains", claudeFile, maxEntries)
		return
	}

	// What has no rule here must not come in under an allow rule that it was the exception to.
	var exceptions []string
	for _, domain := range denied {
		rule, err := spec.Rule(spec.RuleOptions{Target: domain})
		if err != nil && domain != "*" {
			d.leave("%s: denying %q: %v", claudeFile, domain, errPattern)
		}
		if err != nil || !d.addRule(true, Rule{rule, "from " + claudeFile}) {
			exceptions = append(exceptions, domain)
		}
	}
	for _, domain := range network.AllowedDomains {
		d.allowDomain("sandbox.network", domain, nil, exceptions)
	}
	for _, domain := range asked {
		d.leave("%s: asking before %q: nobody is there to ask", claudeFile, domain)
	}
	if exceptions = append(exceptions, asked...); slices.Contains(settings.Permissions.Deny, anyFetch) {
		exceptions = append(exceptions, "*")
	}
	for _, domain := range fetches {
		d.allowDomain("WebFetch", domain, reading(), exceptions)
	}
	if others := otherAllows + otherAsks + otherDenials; others > 0 {
		d.leave("%s: the other rules for commands, files and tools (%d)", claudeFile, others)
	}
	if len(network.AllowUnixSockets) > 0 {
		d.leave("%s: allowUnixSockets: a sandbox reaches no socket of this machine", claudeFile)
	}
}

func (d *drafter) allowDomain(section, domain string, methods, exceptions []string) {
	rule, err := hostRule(section+", from "+claudeFile, domain, methods, public)
	switch i := slices.IndexFunc(exceptions, func(pattern string) bool { return overlap(pattern, rule.Host) }); {
	case domain == "*":
		err = errors.New("network.mode says what holds for every host")
	case strings.Contains(strings.TrimPrefix(domain, "*."), "*"):
		err = errPattern
	case err == nil && i >= 0:
		err = errors.New("the entry for " + exceptions[i] + " makes an exception to it")
	}
	if err != nil {
		d.leave("%s: allowing %q: %v", claudeFile, domain, err)
		return
	}
	d.addRule(false, rule)
}

// overlap reports whether a pattern of Claude Code's, in which * stands for part of one label or for
// all the leading ones, may cover a name that a rule's host covers.
func overlap(pattern, host string) bool {
	pattern, _, _ = strings.Cut(strings.ToLower(pattern), ":")
	theirs, ours := strings.Split(strings.TrimSuffix(pattern, "."), "."), strings.Split(host, ".")
	for ; len(theirs) > 0 && len(ours) > 0; theirs, ours = theirs[:len(theirs)-1], ours[:len(ours)-1] {
		their, our := theirs[len(theirs)-1], ours[len(ours)-1]
		if our == "*" || (their == "*" && len(theirs) == 1) {
			return true
		}
		if matches, err := path.Match(their, our); err == nil && !matches {
			return false
		}
	}
	return len(theirs) == len(ours)
}
