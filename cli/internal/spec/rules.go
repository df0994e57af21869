package spec

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

var (
	httpMethod = regexp.MustCompile(`^[A-Z]{1,20}$`)
	// addressRange matches 10.0.0.0/8, 10/8, 10.0.0.0/255.0.0.0, fd00::/8, 10.0.0.1-10.0.0.9 and 10.0.0.*, and no URL.
	addressRange = regexp.MustCompile(`^(([0-9.]+|\[?[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*\]?)/[0-9.]+(:[0-9]+)?|[0-9]+(\.[0-9]+){3} ?- ?[0-9.]+|([0-9]+\.){1,3}\*[.*]*)$`)
	pathPrefix   = regexp.MustCompile(`^/[^\s?#]*$`)
)

// ErrRange means that a rule names a range of addresses.
var ErrRange = errors.New("a rule cannot name a range of addresses: name each host or address, or allow only what is needed in the mode Allowlist")

// RuleOptions are the arguments of "cage allow" and "cage deny".
type RuleOptions struct {
	// Target is HOST, *.SUFFIX, either with :PORT, or a URL.
	Target       string
	Methods      []string
	Path         string
	Private, TCP bool
	// Until is zero for a rule that lasts.
	Until time.Time
}

// Rule returns the rule that o describes. Its name depends only on what it
// matches, so that saying it again replaces it.
func Rule(o RuleOptions) (v1alpha1.Rule, error) {
	rule, err := parseTarget(o.Target)
	if err != nil {
		return rule, err
	}
	if o.Path != "" {
		if rule.PathPrefix != "" {
			return rule, errors.New("the path is given twice, in the URL and by --path")
		}
		rule.PathPrefix = o.Path
	}
	if rule.PathPrefix != "" && !pathPrefix.MatchString(rule.PathPrefix) {
		return rule, fmt.Errorf("invalid path %q: it starts with / and has no space, ? or #", rule.PathPrefix)
	}
	for _, method := range o.Methods {
		if method = strings.ToUpper(strings.TrimSpace(method)); !httpMethod.MatchString(method) {
			return rule, fmt.Errorf("invalid method %q", method)
		}
		rule.Methods = append(rule.Methods, method)
	}
	slices.Sort(rule.Methods)
	rule.Methods = slices.Compact(rule.Methods)
	rule.Private, rule.RawTCP = o.Private, o.TCP
	if o.TCP && (len(rule.Ports) == 0 || len(rule.Methods) > 0 || rule.PathPrefix != "") {
		return rule, errors.New("--tcp takes HOST:PORT, and no method or path")
	}
	if !o.Until.IsZero() {
		// The API stores whole seconds; rounding down could end a short grant before it began.
		rule.ExpiresAt = new(metav1.NewTime(o.Until.Add(time.Second - 1).Truncate(time.Second)))
	}
	rule.Name = RuleName(rule)
	return rule, nil
}

// RuleName is a name that depends only on what the rule matches.
func RuleName(rule v1alpha1.Rule) string {
	return repo.Slug(rule.Host, fmt.Sprint(rule.Host, rule.Ports, rule.Methods, rule.PathPrefix))
}

func parseTarget(target string) (v1alpha1.Rule, error) {
	var rule v1alpha1.Rule
	host, port := strings.TrimSpace(target), ""
	if addressRange.MatchString(host) {
		return rule, fmt.Errorf("%s: %w", host, ErrRange)
	}
	if _, err := netip.ParseAddr(host); err != nil { // A bare IPv6 address is no URL.
		if !strings.Contains(host, "://") {
			host = "//" + host
		}
		u, err := url.Parse(host)
		if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" {
			return rule, errors.New("expected HOST, HOST:PORT, *.SUFFIX, or a URL with no password or query")
		}
		host, port, rule.PathPrefix = u.Hostname(), u.Port(), strings.TrimSuffix(u.EscapedPath(), "/")
	}
	var err error
	if rule.Host, err = policy.CanonicalPattern(host); err != nil {
		return rule, err
	}
	if port != "" {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return rule, fmt.Errorf("invalid port %q", port)
		}
		rule.Ports = []int32{int32(number)}
	}
	return rule, nil
}

// Describe formats what a rule matches, and until when.
func Describe(rule v1alpha1.Rule) string {
	text := rule.Host
	if len(rule.Ports) == 1 {
		text = net.JoinHostPort(text, strconv.Itoa(int(rule.Ports[0])))
	}
	text = strings.TrimSpace(strings.Join(rule.Methods, ",") + " " + text + rule.PathPrefix)
	if rule.RawTCP {
		text += " (raw TCP, unscanned)"
	}
	if rule.ExpiresAt != nil {
		text += " until " + rule.ExpiresAt.Format(time.DateTime+" MST")
	}
	return text
}

// SameMatch returns a test for the rules that stand for the same requests as rule, whatever a file has named them.
func SameMatch(rule v1alpha1.Rule) func(v1alpha1.Rule) bool {
	name := RuleName(rule)
	return func(other v1alpha1.Rule) bool {
		return strings.TrimSuffix(other.Name, timedSuffix) == name || RuleName(other) == name
	}
}

// hostPatterns reads hosts as people type them, where a rule's port and path have no place.
func hostPatterns(texts []string) ([]string, error) {
	var hosts []string
	for _, text := range texts {
		target, err := parseTarget(text)
		if err != nil {
			return nil, err
		}
		if len(target.Ports) > 0 || target.PathPrefix != "" {
			return nil, fmt.Errorf("%s takes no port or path here", target.Host)
		}
		if !slices.Contains(hosts, target.Host) {
			hosts = append(hosts, target.Host)
		}
	}
	return hosts, nil
}
