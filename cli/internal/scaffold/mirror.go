package scaffold

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"cage.dev/cage/cli/internal/spec"
)

// plainSegment is a part of a path made of words and short numbers. Any other could be a token.
var plainSegment = regexp.MustCompile(`^[_+]?(([a-z]{1,12}|[A-Z][a-z]{1,11})[0-9]{0,2}|[0-9]{1,9})([._-]([a-z]{1,12}[0-9]{0,2}|[0-9]{1,2})){0,3}$`)

// origin says whose word an address rests on.
type origin int

const (
	// public is a tool's default, or the word of a file that the agent can edit.
	public origin = iota
	// chosen is a mirror that the user set up on their machine.
	chosen
)

// mirror is a registry's address, without what may be secret in it.
type mirror struct {
	// host may have a port.
	host string
	// address is "" if its path or query may hold a token.
	address string
	login   bool
}

// parseMirror's errors do not repeat the address.
func parseMirror(text string) (mirror, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	scheme = strings.ToLower(scheme[strings.LastIndex(scheme, "+")+1:]) // As in sparse+https.
	if scheme != "https" && scheme != "http" {
		return mirror{}, errors.New("it is not an http or https address")
	}
	var m mirror
	authority, tail := rest, ""
	if i := strings.IndexAny(rest, "/?#"); i >= 0 {
		authority, tail = rest[:i], rest[i:]
	}
	at := strings.LastIndex(authority, "@")
	u, err := url.Parse(scheme + "://" + authority[at+1:])
	// After a password with a bare slash in it, what looks like the host is part of the password.
	if err != nil || u.Hostname() == "" || strings.Contains(u.Host, "*") || strings.Count(tail, "@") > strings.Count(tail, "/@") {
		return mirror{}, errors.New("its address is malformed")
	}
	m.login, m.host = at >= 0, strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[scheme])
	segments := strings.FieldsFunc(tail, func(r rune) bool { return r == '/' })
	if !slices.ContainsFunc(segments, func(s string) bool { return !plainSegment.MatchString(s) }) {
		m.address = scheme + "://" + m.host + tail
	}
	return m, nil
}

// reading is the methods of a host that is only read from. They cover a git fetch too.
func reading() []string { return []string{http.MethodGet, http.MethodHead} }

// hostRule returns a rule that can match target. It does not resolve the name, so the rule is private
// where the name shows that, and for a chosen mirror: if that is public after all, it matches the same.
func hostRule(source, target string, methods []string, from origin) (Rule, error) {
	rule, err := spec.Rule(spec.RuleOptions{Target: target, Methods: methods})
	if err != nil {
		return Rule{}, errors.New("it names no valid host")
	}
	address, err := netip.ParseAddr(rule.Host)
	last := rule.Host[strings.LastIndex(rule.Host, ".")+1:]
	internalName := last == rule.Host || slices.Contains([]string{"internal", "local", "localdomain", "lan", "corp", "home", "intranet", "arpa"}, last)
	rule.Private = address.IsPrivate() || (err != nil && internalName)
	if err := rule.CheckProposal(); err != nil {
		return Rule{}, err
	}
	rule.Private = rule.Private || from == chosen
	return Rule{rule, source}, nil
}

// allowMirror lets the sandbox read from a registry.
func (d *drafter) allowMirror(source, address string, from origin) (mirror, bool) {
	m, err := parseMirror(address)
	var rule Rule
	if err == nil {
		rule, err = hostRule(source, m.host, reading(), from)
	}
	if err != nil {
		d.leave("%s: %v", source, err)
		return mirror{}, false
	}
	if m.login {
		d.leave("%s: the login for %s; store it with: cage auth set NAME --host %[2]s", source, rule.Host)
	}
	return m, d.addRule(false, rule)
}

// useMirrors allows the user's own registries, and points the sandbox's tool at them by a variable.
func (d *drafter) useMirrors(source, variable, separator string, addresses []string, from origin) {
	var usable []string
	for _, address := range addresses {
		switch m, ok := d.allowMirror(source, address, from); {
		case !ok:
		case m.address == "":
			d.leave("%s: the path on %s may hold a token, so %s does not name it; add it yourself if it holds none", source, m.host, variable)
		default:
			usable = append(usable, m.address)
		}
	}
	if len(usable) > 0 {
		d.setEnv(variable, strings.Join(usable, separator))
	}
}

// splitAddresses splits a list, and refuses one in which a separator may be part of a password.
func (d *drafter) splitAddresses(source, list, separators string) []string {
	addresses := strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(separators, r) })
	for i, address := range addresses {
		if i > 0 && strings.Contains(address, "@") && !strings.Contains(address, "://") {
			d.leave("%s: its address is malformed", source)
			return nil
		}
	}
	return addresses
}

// allowNamedIn allows the addresses that pattern's first group finds in some files of the repository.
func (d *drafter) allowNamedIn(ecosystem string, pattern *regexp.Regexp, files []string) {
	for _, file := range files {
		var hosts []string
		for _, match := range pattern.FindAllStringSubmatch(d.read(file, maxLockfile), -1) {
			if m, _ := parseMirror(match[1]); !slices.Contains(hosts, m.host) {
				if hosts = append(hosts, m.host); len(hosts) > maxAlike {
					d.leave("%s: the hosts after the first %d", file, maxAlike)
					break
				}
				d.allowMirror(ecosystem+", from "+file, match[1], public)
			}
		}
	}
}
