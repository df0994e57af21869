package rules

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/policy"
)

// Request is what the rules need to know of an HTTP request.
type Request struct {
	Endpoint
	TLS    bool
	Method string
	// Overrides are methods that a header asks the origin to use instead.
	Overrides []string
	// Path is as it was sent, with its escapes.
	Path string
	// Query is as it was sent.
	Query string
	// Credentials names those whose placeholder it carries. SignsIn says that it has an Authorization header.
	Credentials []string
	SignsIn     bool
	// Sends says that it has a body or opens a WebSocket.
	Sends bool
	Git   GitOperation
}

// Decide judges a request by host, port, method and path.
func Decide(p *policy.Egress, r Request, now time.Time) Decision {
	forge, reached := policy.OnForge(p.ForgeHosts, r.Host), r.Endpoint
	if forge && !r.TLS && r.Port == DefaultPort(false) {
		reached.Port = DefaultPort(true) // The dispatcher always goes on over https.
	}
	for _, rule := range p.Deny {
		covers := denyCovers(rule, r.Endpoint, now) || reached != r.Endpoint && denyCovers(rule, reached, now)
		if covers && r.mayBe(rule.Methods) && MayBeUnder(r.Path, rule.PathPrefix) {
			return Decision{Rule: DenyRule, Name: rule.Name}
		}
	}
	if domain := policy.Blocklisted(p.Blocklist, r.Host); domain != "" {
		return Decision{Rule: Blocklist, Name: domain}
	}
	switch {
	case forge:
		return Decision{Allowed: true, Rule: Forge}
	case policy.CopilotHost(r.Host) && (MayBeUnder(r.Path, "/mcp") || MayBeUnder(r.Path, "/agents")):
		return Decision{Rule: ForgeMCP}
	case givesLogins(r.Host, func(path string) bool { return MayBeUnder(r.Path, path) }):
		return Decision{Rule: Login}
	case p.Engine && changesImages(r):
		return Decision{Rule: ImagePush}
	case r.Git == Push:
		return Decision{Rule: GitPush}
	default:
		return grant(p, r, now)
	}
}

// DecideAnonymous judges r, a request to the git host, as a read of any other public host.
// Which requests are reads is the dispatcher's to say.
func DecideAnonymous(p *policy.Egress, r Request, now time.Time) Decision {
	d := grant(p, r, now)
	switch {
	case d.Allowed:
		return d
	case p.Mode == policy.Open:
		return Decision{Allowed: true, Rule: OpenMode}
	case p.Mode == policy.RestrictWrites:
		return Decision{Allowed: true, Rule: Read}
	default:
		return d
	}
}

func grant(p *policy.Egress, r Request, now time.Time) Decision {
	allowed := bestAllow(p, r.Endpoint, now, func(rule policy.Rule) bool {
		return r.within(rule.Methods) && Under(r.Path, rule.PathPrefix)
	})
	api, isModel := ModelOf(p, r)
	_, notIP := netip.ParseAddr(r.Host)
	switch {
	case allowed.Allowed:
		allowed.Private = allowed.Private || api.Private
		return allowed
	case isModel:
		return Decision{Allowed: true, Rule: ModelAPI, Private: api.Private}
	case notIP == nil:
		return Decision{Rule: BareIP}
	case p.Mode == policy.Open:
		return Decision{Allowed: true, Rule: OpenMode}
	case p.Mode != policy.RestrictWrites:
		return Decision{Rule: NotAllowed}
	case onCredentialRoute(p, r):
		return Decision{Allowed: true, Rule: CredentialRoute}
	case toRegistry(p, r):
		return Decision{Allowed: true, Rule: Registry}
	case r.reads():
		return Decision{Allowed: true, Rule: Read}
	default:
		return Decision{Rule: WriteRefused}
	}
}

// DecideRaw judges a connection whose bytes nobody will read. A deny rule with
// methods or a path refuses it too, since neither could be checked.
func DecideRaw(p *policy.Egress, to Endpoint, now time.Time) Decision {
	for _, rule := range p.Deny {
		if denyCovers(rule, to, now) {
			return Decision{Rule: DenyRule, Name: rule.Name}
		}
	}
	if domain := policy.Blocklisted(p.Blocklist, to.Host); domain != "" {
		return Decision{Rule: Blocklist, Name: domain}
	}
	if policy.CopilotHost(to.Host) {
		return Decision{Rule: ForgeMCP}
	}
	if givesLogins(to.Host, func(string) bool { return true }) {
		return Decision{Rule: Login}
	}
	allowed := bestAllow(p, to, now, func(rule policy.Rule) bool {
		return rule.RawTCP && len(rule.Ports) > 0 && len(rule.Methods) == 0 && rule.PathPrefix == ""
	})
	if !allowed.Allowed || policy.OnForge(p.ForgeHosts, to.Host) {
		return Decision{Rule: RawTCP}
	}
	allowed.Rule = RawGrant
	return allowed
}

// bestAllow prefers a private rule, so that the rules' order does not matter.
func bestAllow(p *policy.Egress, to Endpoint, now time.Time, fits func(policy.Rule) bool) Decision {
	var best Decision
	for _, rule := range p.Allow {
		port := slices.Contains(rule.Ports, int32(to.Port)) || len(rule.Ports) == 0 && (to.Port == 80 || to.Port == 443)
		better := !best.Allowed || rule.Private && !best.Private
		if better && port && policy.MatchHost(rule.Host, to.Host) && inForce(rule, now) && fits(rule) {
			best = Decision{Allowed: true, Rule: AllowRule, Name: rule.Name, Private: rule.Private}
		}
	}
	return best
}

func denyCovers(rule policy.Rule, to Endpoint, now time.Time) bool {
	return policy.Denies(rule.Host, to.Host) && inForce(rule, now) &&
		(len(rule.Ports) == 0 || slices.Contains(rule.Ports, int32(to.Port)))
}

func inForce(rule policy.Rule, now time.Time) bool {
	return !now.Before(rule.StartsAt) && !expired(rule.ExpiresAt, now)
}

func expired(at, now time.Time) bool {
	return !at.IsZero() && !now.Before(at)
}

// methods lists all that an origin could take r for. Whatever sends data counts as a POST too.
func (r Request) methods() []string {
	methods := append([]string{r.Method}, r.Overrides...)
	if r.Sends && listed([]string{"GET", "HEAD"}, r.Method) {
		methods = append(methods, "POST")
	}
	return methods
}

func (r Request) reads() bool { return r.within([]string{"GET", "HEAD"}) }

// within reports whether a list of methods, where empty means all, covers all that r could be.
func (r Request) within(list []string) bool {
	if len(list) == 0 || r.Git == Fetch && len(r.Overrides) == 0 && listed(list, "GET") {
		return true
	}
	return !slices.ContainsFunc(r.methods(), func(m string) bool { return !listed(list, m) })
}

// mayBe reports whether such a list covers anything that r could be.
func (r Request) mayBe(list []string) bool {
	return len(list) == 0 || slices.ContainsFunc(r.methods(), func(m string) bool { return listed(list, m) })
}

func listed(list []string, word string) bool {
	return slices.ContainsFunc(list, func(entry string) bool { return strings.EqualFold(entry, word) })
}
