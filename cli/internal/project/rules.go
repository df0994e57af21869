package project

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/spec"
)

// readRule gives a rule the form that "cage allow" would, and a name if it has none.
func readRule(n *node) (*node, error) {
	written, err := decode[v1alpha1.Rule](n)
	if err != nil {
		return nil, err
	}
	host := n.fields["host"].at
	rule, err := spec.Rule(spec.RuleOptions{Target: written.Host})
	if err != nil && (errors.Is(err, spec.ErrRange) || strings.ContainsAny(written.Host, "@?")) { // It may hold a secret.
		return nil, host.errorf("%w", err)
	} else if err != nil {
		return nil, host.errorf("the host %s can never match: %s", quote(written.Host), suggestHost(written.Host, err))
	}
	switch {
	case len(rule.Ports) > 0 && len(written.Ports) > 0:
		return nil, host.errorf("the port is given twice, in host and in ports")
	case rule.PathPrefix != "" && written.PathPrefix != "":
		return nil, host.errorf("the path is given twice, in host and in pathPrefix")
	case rule.PathPrefix != "":
		if written.PathPrefix, err = readPathPrefix(strings.ReplaceAll(rule.PathPrefix, "%2A", "*")); err != nil {
			return nil, host.errorf("%w", err)
		}
	}
	written.Host, written.Ports = rule.Host, append(written.Ports, rule.Ports...)
	slices.Sort(written.Ports)
	slices.Sort(written.Methods)
	if written.RawTCP && (len(written.Ports) == 0 || len(written.Methods) > 0 || written.PathPrefix != "") {
		return nil, n.at.errorf("a rawTCP rule needs ports, and takes no methods or pathPrefix")
	}
	derived := written.Name == ""
	written.Name = cmp.Or(written.Name, spec.RuleName(written))
	if n, err = encode(written, n.at); err != nil {
		return nil, err
	}
	n.fields["name"].derived = derived
	return n, nil
}

// suggestHost offers the nearest host that can match, or else says what is wrong.
func suggestHost(host string, why error) string {
	if strings.Trim(host, "*. ") == "" {
		return "network.mode says what holds for every host"
	}
	guess := strings.NewReplacer(",", ".", "..", ".", " ", "").Replace(host)
	if i := strings.LastIndex(guess, "*"); i >= 0 || strings.HasPrefix(guess, ".") {
		suffix := guess[i+1:]
		if _, below, ok := strings.Cut(suffix, "."); ok && (i > 0 || suffix[0] == '.' || suffix[0] == '-') {
			suffix = below
		}
		guess = "*." + suffix
	}
	if _, err := spec.Rule(spec.RuleOptions{Target: guess}); err == nil {
		return "did you mean " + quote(guess) + "?"
	}
	return why.Error()
}

// readMethod lets through any method but a slip for a usual one.
func readMethod(text string) (string, error) {
	method := strings.ToUpper(text)
	near, distance := nearest(method, []string{
		http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions,
	})
	if distance > 0 && distance <= 2 {
		return "", fmt.Errorf("no request has the method %s: did you mean %q?", quote(text), near)
	}
	return method, nil
}

func readPathPrefix(text string) (string, error) {
	prefix := text[:strings.IndexAny(text+"*", "*?#")]
	if prefix != text {
		prefix = strings.TrimSuffix(prefix, "/")
	}
	if prefix = "/" + strings.TrimPrefix(prefix, "/"); prefix != text {
		return "", fmt.Errorf("the path %s can never match: did you mean %s, which covers all below it?", quote(text), quote(prefix))
	}
	return text, nil
}

// check looks at what no one value shows.
func (l *Layer) check() error {
	if packages := l.root.child("packages"); len(l.Packages) > 0 && l.Agent.Image != "" {
		return packages.at.errorf("packages go into the default image, and agent.image names another: choose one")
	}
	network := l.root.child("network")
	for i, rule := range l.Network.Deny {
		if rule.Private || rule.RawTCP {
			return network.child("deny").items[i].at.errorf("private and rawTCP belong in allow rules")
		}
	}
	for i, rule := range l.Network.Allow {
		if err := checkGrant(rule, l.Network.Deny); err != nil {
			return network.child("allow").items[i].at.errorf("this rule can never match: %w", err)
		}
	}
	if err := l.CheckAllowList(l.Network.Mode); err != nil {
		return err
	}
	return l.checkServices()
}

// CheckAllowList returns an error if l has an allow rule that would limit nothing under mode.
// Rules for private hosts, raw TCP and IP addresses are left alone: Open does not cover those.
func (l *Layer) CheckAllowList(mode v1alpha1.NetworkMode) error {
	for i, rule := range l.Network.Allow {
		if _, named := netip.ParseAddr(rule.Host); named != nil && mode == v1alpha1.NetworkOpen && !rule.Private && !rule.RawTCP {
			return l.root.child("network").child("allow").items[i].at.errorf(
				"this rule limits nothing, since the mode Open allows every public host: set network.mode to RestrictWrites or Allowlist, or remove the rule")
		}
	}
	return nil
}

func checkGrant(rule v1alpha1.Rule, denies []v1alpha1.Rule) error {
	if slices.ContainsFunc(denies, spec.SameMatch(rule)) {
		return fmt.Errorf("%s is also under deny, and deny beats allow", rule.Host)
	}
	lasting := slices.DeleteFunc(slices.Clone(denies), func(deny v1alpha1.Rule) bool { return deny.ExpiresAt != nil })
	return spec.CheckGrant(rule, repo.Repo{Host: repo.GitHub}, lasting)
}

func (l *Layer) checkServices() error {
	for i, service := range l.Services {
		if err := service.Check(l.Services[:i]); err != nil {
			return l.root.child("services").items[i].at.errorf("service %q: %w", service.Name, err)
		}
	}
	return nil
}
