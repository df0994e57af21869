package rules

import (
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/policy"
)

// Field is a header's or a query parameter's name and one value.
type Field struct{ Name, Value string }

// Swap is a header with a credential's value in place of its placeholder.
type Swap struct {
	Field
	Credential policy.Credential
}

// Bound returns the credentials that are bound to host.
func Bound(p *policy.Egress, host string) []policy.Credential {
	var bound []policy.Credential
	for _, c := range p.Credentials {
		if policy.MatchAny(c.Hosts, host) {
			bound = append(bound, c)
		}
	}
	return bound
}

// Guarded reports whether host takes no key but the sandbox's own. A model API
// is allowed in every mode, so it is guarded even while it has no credential.
func Guarded(p *policy.Egress, host string) bool {
	return len(Bound(p, host)) > 0 || slices.ContainsFunc(p.ModelAPIs, func(api policy.ModelAPI) bool { return api.Host == host })
}

// DecideKeys judges the keys in a request to a guarded host, and returns the headers to replace.
func DecideKeys(p *policy.Egress, r Request, headers []Field, query string, now time.Time) ([]Swap, Decision) {
	bound := Bound(p, r.Host)
	isPlaceholder := func(key string) bool {
		return key == "" || slices.ContainsFunc(bound, func(c policy.Credential) bool { _, ok := swapped(key, c); return ok })
	}
	for parameter := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
		if name, value, _ := strings.Cut(parameter, "="); isKeyParameter(unescape(name)) && !isPlaceholder(unescape(value)) {
			return nil, Decision{Rule: ForeignKey}
		}
	}
	var swaps []Swap
	for _, h := range headers {
		carries := isKeyHeader(h.Name)
		for _, c := range bound {
			if !strings.EqualFold(c.Header, h.Name) {
				continue
			}
			carries = true
			if value, ok := swapped(h.Value, c); ok {
				if d := DecideUse(p, c, r, now); !d.Allowed {
					return nil, d
				}
				swaps = append(swaps, Swap{Field{h.Name, value}, c})
			}
		}
		if carries && !isPlaceholder(h.Value) {
			return nil, Decision{Rule: ForeignKey}
		}
	}
	return swaps, Decision{Allowed: true}
}

// DecideUse says whether r may carry the value of used, which may come from an earlier policy.
func DecideUse(p *policy.Egress, used policy.Credential, r Request, now time.Time) Decision {
	i := slices.IndexFunc(p.Credentials, func(c policy.Credential) bool {
		return c.Name == used.Name && (c.Value == used.Value || c.Login != "" && c.Login == used.Login)
	})
	if i < 0 || expired(p.Credentials[i].ExpiresAt, now) {
		return Decision{Rule: CredentialExpired, Name: used.Name}
	}
	c := p.Credentials[i]
	if !inScope(c, r) {
		return Decision{Rule: CredentialScope, Name: c.Name}
	}
	return Decision{Allowed: true}
}

// inScope takes a registry's audit for a read, since npm sends its token with one.
func inScope(c policy.Credential, r Request) bool {
	routed := len(c.Routes) == 0 || slices.ContainsFunc(c.Routes, func(route policy.Route) bool {
		return (r.within(route.Methods) || listed(route.Methods, "GET") && isAudit(r)) && Under(r.Path, route.PathPrefix)
	})
	return (r.TLS || c.PlainHTTP) && routed && policy.MatchAny(c.Hosts, r.Host)
}

// onCredentialRoute reports whether r goes to the user's own account, as a token of theirs may.
// A model's key does not count: only a call to a listed model API is checked and counted.
func onCredentialRoute(p *policy.Egress, r Request) bool {
	return r.Port == DefaultPort(true) && slices.ContainsFunc(p.Credentials, func(c policy.Credential) bool {
		return slices.Contains(r.Credentials, c.Name) && !c.IsModelKey() && inScope(c, r)
	})
}

// Keys returns the Credentials and SignsIn of a request to host.
func Keys(p *policy.Egress, host string, headers map[string][]string) (credentials []string, signsIn bool) {
	bound := Bound(p, host)
	for name, values := range headers {
		signsIn = signsIn || name == "Authorization"
		for _, c := range bound {
			if strings.EqualFold(c.Header, name) && slices.ContainsFunc(values, func(v string) bool { _, ok := swapped(v, c); return ok }) {
				credentials = append(credentials, c.Name)
			}
		}
	}
	return credentials, signsIn
}

// swapped accepts the placeholder alone, after a known scheme, or as
// either half of Basic authentication. Nothing else may ride along with it.
func swapped(header string, c policy.Credential) (string, bool) {
	if header == c.Placeholder {
		return c.Value, true
	}
	scheme, key, _ := strings.Cut(header, " ")
	key = strings.TrimSpace(key)
	if key == c.Placeholder && listed([]string{"bearer", "token", "basic", "bot", "key", "apikey", "apitoken", "oauth", "ssws"}, strings.ReplaceAll(scheme, "-", "")) {
		return scheme + " " + c.Value, true
	}
	pair, err := base64.StdEncoding.DecodeString(key)
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return "", false
	}
	switch user, password, _ := strings.Cut(string(pair), ":"); {
	case password == c.Placeholder:
		pair = []byte(user + ":" + c.Value)
	case user == c.Placeholder && password == "":
		pair = []byte(c.Value + ":")
	default:
		return "", false
	}
	return scheme + " " + base64.StdEncoding.EncodeToString(pair), true
}

// isKeyHeader goes by the name's ending, which covers X-Api-Key, X-Goog-Api-Key,
// Private-Token and their kind, and not Idempotency-Key.
func isKeyHeader(name string) bool {
	name = squash(name)
	endings := []string{"authorization", "apikey", "accesskey", "apitoken", "authtoken", "accesstoken", "privatetoken", "jobtoken", "deploytoken"}
	return name != "proxyauthorization" && slices.ContainsFunc(endings, func(end string) bool { return strings.HasSuffix(name, end) })
}

func isKeyParameter(name string) bool {
	return isKeyHeader(name) || slices.Contains([]string{"key", "oauthtoken", "bearertoken"}, squash(name))
}

// squash keeps a name's letters, in lower case.
func squash(name string) string {
	return strings.Map(func(r rune) rune {
		if r < 'a' || r > 'z' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}
