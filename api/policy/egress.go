package policy

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"cage.dev/cage/api/spend"
)

// Mode says which hosts need an allow rule.
type Mode string

// The modes.
const (
	// Open reads from and writes to any public host.
	Open Mode = "Open"
	// RestrictWrites reads from any public host, and writes to allowed hosts.
	RestrictWrites Mode = "RestrictWrites"
	// Allowlist reads from and writes to allowed hosts.
	Allowlist Mode = "Allowlist"
)

// DefaultReadAllowance is the ReadAllowance of a policy that sets none: a day of reading documentation, and half as much again.
const DefaultReadAllowance = 48 << 10

// GKEServices is GKE's default range for Services. It looks public, and is not routed on the internet.
const GKEServices = "34.118.224.0/20"

type Egress struct {
	Header
	Mode  Mode   `json:"mode"`
	Allow []Rule `json:"allow,omitempty"`
	Deny  []Rule `json:"deny,omitempty"`
	// ReadAllowance is how many bytes reads of unlisted hosts may send in RestrictWrites mode, over the
	// life of the workspace. Zero means DefaultReadAllowance.
	ReadAllowance int64 `json:"readAllowance,omitempty"`
	// Blocklist holds domains that are refused, with their subdomains, whatever the rules say.
	Blocklist []string `json:"blocklist,omitempty"`
	// ForgeHosts are host patterns whose requests go to the dispatcher, on any port.
	ForgeHosts []string `json:"forgeHosts"`
	// ModelAPIs are where a secret is masked instead of refused.
	ModelAPIs []ModelAPI `json:"modelAPIs,omitempty"`
	// Budget limits the calls to them, at cage's prices and these.
	Budget spend.Budget `json:"budget,omitzero"`
	Prices spend.Prices `json:"prices,omitempty"`
	// Engine refuses pushes of images, and keeps outside the tokens that registries give for a credential.
	Engine bool `json:"engine,omitempty"`
	// ToolLimits hold MCP servers to some of their tools.
	ToolLimits  []ToolLimit  `json:"toolLimits,omitempty"`
	Credentials []Credential `json:"credentials,omitempty"`
	Secrets     Secrets      `json:"secrets,omitzero"`
	Uplink      Uplink       `json:"uplink,omitzero"`
	CA          KeyPair      `json:"ca"`
	// StatusToken authenticates the operator on the status port.
	StatusToken string `json:"statusToken"`
}

// Rule matches requests. Its host and path prefix are in canonical form.
type Rule struct {
	Name string `json:"name"`
	// Host is a name, an IP address, or "*.suffix", which in an allow rule does not match the bare suffix.
	// A deny rule covers the name and all below it.
	Host string `json:"host"`
	// Ports, when empty, means 80 and 443 in an allow rule and every port in a deny rule.
	Ports []int32 `json:"ports,omitempty"`
	// Methods, when empty, means all.
	Methods []string `json:"methods,omitempty"`
	// PathPrefix matches whole segments: "/a" matches "/a" and "/a/b", not "/ab".
	PathPrefix string `json:"pathPrefix,omitempty"`
	// Private lets the host resolve to a private address.
	Private bool `json:"private,omitempty"`
	// RawTCP passes bytes to Ports unscanned.
	RawTCP bool `json:"rawTCP,omitempty"`
	// StartsAt is when a deny rule that is suspended applies again.
	StartsAt  time.Time `json:"startsAt,omitzero"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// Credential is a secret that the egress puts in place of a placeholder.
type Credential struct {
	Name        string `json:"name"`
	Placeholder string `json:"placeholder"`
	Value       string `json:"value"`
	// Header is the only header in which the placeholder is swapped.
	Header string `json:"header"`
	// Hosts are host patterns. Any other key sent to one of them is refused.
	Hosts []string `json:"hosts"`
	// Routes, when not empty, are the only requests that get the value.
	Routes    []Route   `json:"routes,omitempty"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// Login is the same for all the values of a credential that is renewed. A new one of those ends no request.
	Login string `json:"login,omitempty"`
	// AWS, if set, makes Value the secret key with which a request is signed.
	AWS *AWSKey `json:"aws,omitempty"`
	// ForModel marks the key of a model API that is not its maker's own, and PlainHTTP one that is no secret.
	ForModel  bool `json:"forModel,omitempty"`
	PlainHTTP bool `json:"plainHTTP,omitempty"`
}

// AWSKey is the rest of what Signature Version 4 takes.
type AWSKey struct {
	ID           string `json:"id"`
	SessionToken string `json:"sessionToken,omitempty"`
	Region       string `json:"region"`
}

// ToolLimit names the only tools that may be called at an MCP server.
type ToolLimit struct {
	Host       string   `json:"host"`
	PathPrefix string   `json:"pathPrefix,omitempty"`
	Tools      []string `json:"tools"`
}

// Route is a kind of request. An empty field matches all.
type Route struct {
	Methods []string `json:"methods,omitempty"`
	// PathPrefix matches whole segments, as in Rule.
	PathPrefix string `json:"pathPrefix,omitempty"`
}

// KeyPair is a PEM certificate and its PKCS #8 PEM key.
type KeyPair struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

func DecodeEgress(document []byte) (Egress, error) {
	p, err := Decode[Egress](document, Version)
	if err == nil {
		err = p.check()
	}
	if err != nil {
		return Egress{}, fmt.Errorf("read egress policy: %w", err)
	}
	return p, nil
}

func (p Egress) check() error {
	switch {
	case !slices.Contains([]Mode{Open, RestrictWrites, Allowlist}, p.Mode):
		return fmt.Errorf("unknown mode %q", p.Mode)
	case len(p.ForgeHosts) == 0:
		return errors.New("it names no git host")
	case p.CA.Cert == "" || p.CA.Key == "":
		return errors.New("it has no CA")
	case p.ReadAllowance < 0:
		return errors.New("its read allowance is below zero")
	case p.StatusToken == "":
		return errors.New("it has no status token")
	}
	for _, rule := range slices.Concat(p.Allow, p.Deny) {
		if host, err := CanonicalPattern(rule.Host); err != nil || host != rule.Host {
			return fmt.Errorf("rule %q has a host that is not in canonical form", rule.Name)
		}
	}
	for _, api := range p.ModelAPIs {
		if !api.Provider.Known() {
			return fmt.Errorf("unknown model provider %q", api.Provider)
		}
	}
	for _, c := range p.Credentials {
		if c.Placeholder == "" || c.Value == "" || c.Header == "" || len(c.Hosts) == 0 {
			return fmt.Errorf("credential %q is incomplete", c.Name)
		}
	}
	return nil
}

// AnonymousReadsAsk is the value of AnonymousReadsHeader while anonymous reads spend the allowance. The
// dispatcher serves the sandbox's own repositories as ever. To a request that would go out anonymously it
// answers with the rule NoAnonymousReads, and records nothing: the egress charges it, and sends it again.
const AnonymousReadsAsk = "ask"

// NoAnonymousReads is the dispatcher's rule for an anonymous read that the egress has not allowed.
const NoAnonymousReads = "forge.no-anonymous-reads"

// IsModelKey reports whether the credential is for a model API.
func (c Credential) IsModelKey() bool { return c.ForModel || Provider(c.Name).Known() }
